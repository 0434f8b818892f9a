"""Values and remarks as Python source. Whatever a program holds stays a literal or a comment."""

import linecache
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ttc.hardware.wording import printable

WIDTH = 120
INDENT = "    "


def literal(value: Any) -> str:
    if isinstance(value, np.generic | np.ndarray):
        return literal(value.tolist())
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' if len(value) == 1 else ''})"
    if isinstance(value, complex):
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, str) and re.fullmatch(r"[\w.+/= -]*", value, re.ASCII):
        return f'"{value}"'
    if value is None or isinstance(value, int | float | str | bytes):
        return ascii(value)
    raise TypeError(f"no literal for {value!r}")


def comment(text: str) -> str:
    return f"# {printable(text)}"


def source_comment(location: str) -> str:
    """`file:line`, and that line where the file is Python on this machine."""
    place = re.fullmatch(r"(.*\.py):(\d{1,9})(:\d+)?", location)
    if not place or not place[1].isprintable():
        return comment(location)
    return comment(f"{place[1]}:{place[2]}: {linecache.getline(place[1], int(place[2])).strip()[:WIDTH]}".rstrip(": "))


def call_lines(opening: str, arguments: Sequence[str], indent: str = "", closing: str = ")") -> list[str]:
    """On one line where that fits, else with the arguments packed into lines of their own."""
    whole = f"{indent}{opening}{', '.join(arguments)}{closing}"
    if len(whole) <= WIDTH or not arguments:
        return [whole]
    packed: list[str] = []
    for argument in arguments:
        if packed and len(packed[-1]) + len(argument) + 2 <= WIDTH:
            packed[-1] += f" {argument},"
        else:
            packed.append(f"{indent}{INDENT}{argument},")
    return [indent + opening, *packed, indent + closing]
