"""Matches what a caller gives, in turn or by name, with a program's inputs."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from ttc.hardware.errors import InputError, choices
from ttc.hardware.program import Program
from ttc.runtime.executor import check_input_count

T = TypeVar("T")


def input_label(program: Program, index: int) -> str:
    name = program.input_names[index] if program.input_names else ""
    return f"input {index}" + (f" '{name}'" if name else "")


def in_order(program: Program, first: Sequence[T], named: Mapping[str, T]) -> list[T]:
    """As in a Python call, the inputs without a name come first."""
    names = list(program.input_names) or [""] * len(program.inputs)
    for name in named:
        if not name or name not in names:
            remedy = (
                choices(name, filter(None, names)) if any(names) else "Its inputs have no names: give them in turn."
            )
            raise InputError(f"the program has no input '{name}'", remedy=remedy)
        if names.count(name) > 1:
            raise InputError(f"several inputs have the name '{name}'", remedy="Give them in turn.")
        if names.index(name) < len(first):
            raise InputError(f"{input_label(program, names.index(name))} is given twice: in turn, and by name")
    missing = [index for index in range(len(first), len(names)) if names[index] not in named]
    if named and missing:
        listed = ", ".join(f"{input_label(program, index)} ({program.inputs[index]})" for index in missing)
        raise InputError(f"the program also needs {listed}")
    check_input_count(program, len(first) + len(named))
    return [*first, *(named[name] for name in names[len(first) :])]
