"""The JSON Lines file of all earlier runs, and what has become worse since."""

import dataclasses
import datetime
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ttc
from ttc.hardware.errors import InputError
from ttc.models.zoo.results import Result, Setup
from ttc.runtime.logs import logger

VERSION = 1
PCC_SLACK = 0.001
# A figure has regressed where it exceeds the earlier one by this factor and this amount. Compile times are noisy.
_LIMITS = {"ops": (1, 0), "host_ops": (1, 0), "graphs": (1, 0), "estimated_us": (1.02, 0), "compile_seconds": (2, 5)}
_REMEDY = "Give --history another file."


class History:
    def __init__(self, path: Path) -> None:
        """Opens it for writing too, so that a bad path is known before the first model has run."""
        self._path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.open("ab").close()
            lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
        except OSError as error:
            raise InputError(f"cannot use {path} as the history: {error.strerror}", remedy=_REMEDY) from error
        self._runs = list(self._read(lines))

    def _read(self, lines: list[str]) -> Iterator[dict[str, Any]]:
        parsed = {number: _run_in(line) for number, line in enumerate(lines, 1) if line.strip()}
        is_torn = [
            lines[number - 1].lstrip()[:1] == "{" and lines[number - 1].rstrip()[-1:] != "}" for number in parsed
        ]
        if parsed and not any(parsed.values()) and not all(is_torn):
            raise InputError(
                "this is no history of `ttc zoo`, as JSON Lines in UTF-8", location=str(self._path), remedy=_REMEDY
            )
        for number, run in parsed.items():
            if run is None:
                logger.warning("%s:%d: warning: this line is damaged, and is passed over", self._path, number)
            elif run["version"] > VERSION:
                logger.warning("%s:%d: warning: this line is of a later ttc, and is passed over", self._path, number)
            else:
                yield run

    def regressions(self, result: Result, setup: Setup) -> list[str]:
        """Against the model's last good run: with this setup, or failing that with other options of the compiler."""
        wanted = dataclasses.asdict(setup)
        good = [run for run in self._runs if (run["model"], run["status"]) == (result.model, "ok")]
        alike = [run for run in good if _apart_from_options(run["setup"]) == _apart_from_options(wanted)]
        if not alike:
            return []
        earlier = ([run for run in alike if run["setup"] == wanted] or alike)[-1]
        found = _worse(Result.of(earlier), result)
        changed = [
            f"{name}={value}"
            for name, value in earlier["setup"]["options"].items()
            if setup.options.get(name, value) != value
        ]
        return [f"{text} (then with {', '.join(changed)})" for text in found] if changed else found

    def append(self, result: Result, setup: Setup, regressions: list[str]) -> dict[str, Any]:
        run = {
            "version": VERSION,
            "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "ttc": ttc.__version__,
            **dataclasses.asdict(result),
            "regressions": regressions,
            "setup": dataclasses.asdict(setup),
        }
        try:
            with self._path.open("a+b", buffering=0) as stream:
                stream.seek(max(stream.seek(0, os.SEEK_END) - 1, 0))
                after_torn_line = b"" if stream.read(1) in (b"", b"\n") else b"\n"
                stream.write(after_torn_line + json.dumps(run, allow_nan=False).encode() + b"\n")
        except OSError as error:
            raise InputError(f"cannot write {self._path}: {error.strerror}") from error
        return run


def _run_in(line: str) -> dict[str, Any] | None:
    try:
        run = json.loads(line)
    except (ValueError, RecursionError):
        return None
    match run:
        case {"version": int(version)} if version > VERSION:
            return run
        case {"version": int(), "model": str(), "status": str(), "setup": {"options": dict()}}:
            return run if all(isinstance(run.get(name), int | float | None) for name in ("pcc", *_LIMITS)) else None
    return None


def _apart_from_options(setup: dict[str, Any]) -> Any:
    return setup.get("dtype"), setup.get("length"), setup.get("dims"), setup["options"].get("target")


def _worse(old: Result, new: Result) -> list[str]:
    found = [] if new.status == "ok" else [f"was ok, now {new.status}"]
    if old.pcc is not None and new.pcc is not None and new.pcc < old.pcc - PCC_SLACK:
        found.append(f"PCC {old.pcc:.4f} -> {new.pcc:.4f}")
    for name, (factor, amount) in _LIMITS.items():
        before, now = getattr(old, name), getattr(new, name)
        if before is not None and now is not None and now > max(before * factor, before + amount):
            found.append(f"{name} {before:g} -> {now:g}")
    return found
