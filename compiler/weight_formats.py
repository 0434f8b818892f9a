"""The value of the option `weight_formats`: rules `PATTERN=FORMAT`, as text, in a file, or as a mapping."""

import codecs
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ttc.hardware.errors import InputError, choices
from ttc.hardware.wording import printable
from ttc.passes.naming import WEIGHT_FORMATS, dotted

Rules = tuple[tuple[str, str], ...]

MAX_FILE_BYTES = 1 << 24
_EXAMPLE = "Give rules such as '*.up_proj.weight=bfloat4_b', with commas or line breaks between, or a file of them."
_QUOTED = 80  # letters of a bad rule


def read_rules(value: Any, label: str = "weight_formats") -> Rules:
    if isinstance(value, Mapping):
        return tuple(_rule(str(pattern), str(chosen), label) for pattern, chosen in value.items())
    if isinstance(value, os.PathLike) or (isinstance(value, str) and _is_path(value)):
        return _parse(_read_text(Path(value)), label, os.fspath(value))
    if not isinstance(value, str):
        raise InputError(f"{value!r} is not a value of {label}", remedy=_EXAMPLE)
    return _parse(value, label)


def spell_rules(rules: Iterable[tuple[str, str]]) -> str:
    return ",".join(f"{pattern}={chosen}" for pattern, chosen in rules)


def _is_path(text: str) -> bool:
    return bool(text) and "\n" not in text and ("=" not in text or os.path.isfile(text))


def _read_text(path: Path) -> str:
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(
            f"cannot read the weights' formats from {printable(str(path))}: {cause}", remedy=_EXAMPLE
        ) from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path} is too large to be a list of formats", remedy=_EXAMPLE)
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell's `>` writes
    return data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")


def _parse(text: str, label: str, file: str = "") -> Rules:
    rules = []
    for number, line in enumerate(text.splitlines(), 1):
        for entry in filter(str.strip, re.split("[,;]", line.partition("#")[0])):
            pattern, equals, chosen = entry.partition("=")
            try:
                if not equals:
                    raise InputError(f"'{_quoted(entry)}' in {label} is not PATTERN=FORMAT", remedy=_EXAMPLE)
                rules.append(_rule(pattern, chosen, label))
            except InputError as error:
                error.location = file and f"{file}:{number}"
                raise
    if file and not rules:
        raise InputError(f"{file} gives no weight a format", remedy=_EXAMPLE)
    return tuple(rules)


def _rule(pattern: str, chosen: str, label: str) -> tuple[str, str]:
    name = chosen.strip().strip("'\"").lower()
    if name not in WEIGHT_FORMATS:
        raise InputError(f"'{_quoted(chosen)}' in {label} is no format", remedy=choices(name, WEIGHT_FORMATS))
    if not dotted(pattern):
        raise InputError(f"a rule of {label} has no pattern", remedy=f"Write '*={name}' for all weights.")
    return dotted(pattern), name


def _quoted(text: str) -> str:
    return printable(text.strip()[:_QUOTED])
