"""Show what a .ttnn binary does and needs. Times are estimates."""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ttc.hardware.targets import target_named
from ttc.hardware.wording import size_text, time_text
from ttc.runtime.api import load
from ttc.tools.inputs import add_entry_flag

MAX_LISTED = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("binary", metavar="MODEL.ttnn")
    add_entry_flag(parser)
    parser.add_argument("--json", action="store_true", help="everything, as JSON")


def _section(title: str, total: int, rows: list[str], limit: int | None = None) -> Iterator[str]:
    yield f"{title}: {total}"
    yield from (f"  {row}" for row in rows[:limit])
    if limit and len(rows) > limit:
        yield f"  ... and {len(rows) - limit} more"


def _tensor(facts: dict[str, Any]) -> str:
    words = [f"{facts['dtype']}{facts['shape']}", facts.get("name", ""), "(donated)" * facts.get("donated", False)]
    words.append("(updated)" * facts.get("updated", False))
    if cut := facts.get("sharding"):
        words.append(
            f"split {'x'.join(map(str, cut['splits']))}: {cut['part']} a chip" if any(cut["blocks"]) else "replicated"
        )
    return " ".join(filter(None, words))


def _contents(facts: dict[str, Any]) -> Iterator[str]:
    if facts["weight_bytes"]:
        yield f"weights in the file: {size_text(facts['weight_bytes'])}"
    if files := facts["files"]:
        yield from _section("files", len(files), [f"{name} {size_text(size)}" for name, size in files.items()])


def _overview(facts: dict[str, Any]) -> Iterator[str]:
    """Of a binary with several entries."""
    chips = f", on {facts['chips']} chips" * (facts["chips"] > 1)
    yield f"{len(facts['entries'])} entries for {facts['target']}{chips}, format version {facts['format_version']}"
    for name, entry in facts["entries"].items():
        inputs, outputs = (", ".join(map(_tensor, entry[side])) for side in ("inputs", "outputs"))
        yield f"  {name}({inputs}) -> ({outputs})"
        yield f"    {sum(entry['ops'].values())} ops, estimated time a call: {time_text(entry['estimated_us'])}"
    yield from _section("state", len(facts["state"]), list(map(_tensor, facts["state"])), MAX_LISTED)
    yield from _contents(facts)
    capacity = target_named(facts["target"]).chip.dram_bytes
    yield f"peak DRAM of all entries: {size_text(facts['peak_dram_bytes'])} of {size_text(capacity)}"
    yield "`--entry NAME` shows one in full."


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    chip = target_named(facts["target"]).chip
    level = facts["options"].get("optimization_level")
    yield f"{facts['name']} for {facts['target']} at -O{level}, format version {facts['format_version']}"
    if facts["chips"] > 1:
        yield "mesh: {}x{} chips; ops, memory, DRAM traffic and time are those of one chip".format(*facts["mesh"])
    yield from (f"sharding: {choice}" for choice in facts["sharded"])
    for side in ("inputs", "outputs", *["state"] * bool(facts["state"])):
        rows = [_tensor(tensor) for tensor in facts[side]]
        yield from _section(side, len(rows), rows, MAX_LISTED)
    yield from _contents(facts)
    for title, key in (
        ("ops a call", "ops"),
        ("ops run once", "prepare_ops"),
        ("ops on the host", "host_ops"),
        ("ops of checks, on the host", "check_ops"),
        ("fused", "fused"),
    ):
        yield from _section(title, sum(facts[key].values()), [f"{n:5} {name}" for name, n in facts[key].items()])
    spills = Counter(f"{spill['location']}: {spill['reason']}".removeprefix(": ") for spill in facts["spilled"])
    yield from _section(
        "spilled to DRAM", spills.total(), [f"{n:5} {text}" for text, n in spills.most_common()], MAX_LISTED
    )
    yield f"peak L1 a core: {size_text(facts['peak_l1_bytes'])} of {size_text(chip.l1_usable_bytes)}"
    yield f"peak DRAM: {size_text(facts['peak_dram_bytes'])} of {size_text(chip.dram_bytes)}"
    yield f"DRAM traffic a call: {size_text(facts['dram_bytes'])}"
    if facts["chips"] > 1:
        yield f"Ethernet traffic a call, over all links: {size_text(facts['link_bytes'])}"
    yield f"estimated time a call: {time_text(facts['estimated_us'])} (roofline {time_text(facts['bound_us'])})"


def run(arguments: argparse.Namespace) -> int:
    facts = load(arguments.binary).report(arguments.entry)
    lines = _overview if "entries" in facts else _lines
    print(json.dumps(facts, indent=2) if arguments.json else "\n".join(lines(facts)))
    return 0
