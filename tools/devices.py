"""List the cards, simulators and mock devices that can run a binary."""

import argparse
import json
import os
import shlex
from typing import Any

from ttc.hardware.targets import TARGETS, Target, target_named
from ttc.hardware.wording import size_text, table_lines
from ttc.runtime.devices import default_device_name, find_card
from ttc.runtime.devices.cards import find_system, find_ttsim, list_cards
from ttc.runtime.devices.ttnn.mock import find_ttnn, script_environment

_HEADINGS = ("device", "kind", "target", "arch", "chips", "mesh", "grid", "L1 a core", "DRAM a chip", "clock", "where")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print JSON instead of a table")
    output.add_argument(
        "--mock-env",
        metavar="TARGET",
        help="print the shell commands after which a ttnn script, such as that of --emit python, opens the mock device",
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.mock_env:
        for name, value in script_environment(target_named(arguments.mock_env)).items():
            print(f"export {name}={shlex.quote(value)}")
        return 0
    devices = _devices()
    if arguments.json:
        print(json.dumps(devices, indent=2))
        return 0
    print(*table_lines([_HEADINGS, *map(_row, devices)]), "* the default", sep="\n")
    if not any(device["device"] == "mock" for device in devices):
        print("There is no mock device without the ttnn library: run `make ttnn`, or set TTC_TTNN_PYTHON.")
    return 0


def _devices() -> list[dict[str, Any]]:
    ttsim, library = find_ttsim(), find_ttnn()
    found = [_describe("ttnn", "ttsim", ttsim.target, str(ttsim.path))] if ttsim else []
    cards = list_cards()
    if system := find_system(cards):
        found.append(_describe("ttnn", "system", system, f"{len(cards)} device files"))
    found += [_describe("ttnn", "card", card.target, str(card.path)) for card in cards]
    found += [_describe("sim", "simulated", target, "") for target in TARGETS.values()]
    found += [_describe("mock", "no values", target, library) for target in TARGETS.values() if library]
    name, card = default_device_name(), find_card()
    target = card.name if card and name == "ttnn" else os.environ.get("TTC_TARGET") or next(iter(TARGETS))
    chosen = next((device for device in found if (device["device"], device["target"]) == (name, target)), None)
    return [device | {"default": device is chosen} for device in found]


def _describe(device: str, kind: str, target: Target, where: str) -> dict[str, Any]:
    chip = target.chip
    return {
        "device": device,
        "kind": kind,
        "target": target.name,
        "arch": chip.arch,
        "chips": target.chips,
        "mesh": list(target.mesh),
        "grid": list(chip.grid),
        "l1_bytes": chip.l1_bytes,
        "dram_bytes": chip.dram_bytes,
        "clock_ghz": chip.clock_ghz,
        "where": where,
    }


def _row(device: dict[str, Any]) -> tuple[str, ...]:
    return (
        device["device"] + ("*" if device["default"] else ""),
        *(str(device[key]) for key in ("kind", "target", "arch", "chips")),
        *("x".join(map(str, device[key])) for key in ("mesh", "grid")),
        size_text(device["l1_bytes"], "KiB"),
        size_text(device["dram_bytes"], "GiB"),
        f"{device['clock_ghz']:.2f} GHz",
        device["where"],
    )
