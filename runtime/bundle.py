"""What a binary holds: programs that share weights and state, and attached files."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeVar

from ttc.hardware.errors import InputError, choices
from ttc.hardware.program import LoadWeight, Program, Weight
from ttc.hardware.tensors import TensorSpec

T = TypeVar("T")
MAIN = "main"  # the entry of a binary that was given no names


class StateSpec(NamedTuple):
    spec: TensorSpec
    initial: Weight | None = None  # whole, on a mesh too; without one, zeros


@dataclass(frozen=True)
class Bundle:
    """An entry's input that has the name of a state takes that state. If it is donated, the entry updates the state:
    the new values are its last results, in the order of those inputs."""

    entries: Mapping[str, Program]
    state: Mapping[str, StateSpec] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)

    @classmethod
    def of(cls, given: Program | Self) -> "Bundle":
        return Bundle({MAIN: given}) if isinstance(given, Program) else given

    def chosen(self, entry: str | None) -> str:
        """Only a binary with one entry needs no name."""
        if entry is None and len(self.entries) > 1:
            listed = ", ".join(self.entries)
            raise InputError(f"the binary has several entries: {listed}", remedy="Name one, as with `--entry NAME`.")
        if entry is not None and entry not in self.entries:
            raise InputError(f"the binary has no entry '{entry}'", remedy=choices(entry, self.entries))
        return next(iter(self.entries)) if entry is None else entry

    @property
    def weights(self) -> list[Weight]:
        """Each once, with the first values of the state."""
        ops = (op for program in self.entries.values() for op in program.main.operations)
        found = [op.weight for op in ops if isinstance(op, LoadWeight)] + [each.initial for each in self.state.values()]
        return list(dict.fromkeys(filter(None, found)))


class Wiring:
    """Which of a program's inputs and results are state, and which are its caller's."""

    def __init__(self, program: Program, state: Mapping[str, object]) -> None:
        self.program = program
        self.read = {at: name for at, name in enumerate(program.input_names) if name in state}
        self.given = [at for at in range(len(program.inputs)) if at not in self.read]
        self.written = [at for at in self.read if at in program.donated]
        self.result_count = len(program.outputs) - len(self.written)

    def arguments(self, given: Sequence[T], state: Mapping[str, T]) -> list[T]:
        rest = iter(given)
        return [state[self.read[at]] if at in self.read else next(rest) for at in range(len(self.program.inputs))]

    def updates(self, results: Sequence[T]) -> dict[str, T]:
        return {self.read[at]: result for at, result in zip(self.written, results[self.result_count :])}

    def outline(self) -> Program:
        """The program as its caller sees it. It describes inputs and results, and cannot run."""
        program = with_inputs(self.program, self.given)
        main = dataclasses.replace(program.main, operations=(), results=program.main.results[: self.result_count])
        return dataclasses.replace(program, main=main, output_shardings=program.output_shardings[: self.result_count])


def with_inputs(program: Program, kept: Sequence[int]) -> Program:
    """With only the inputs at these positions."""

    def of(each: Sequence[T]) -> tuple[T, ...]:
        return tuple(each[at] for at in kept) if each else ()

    return dataclasses.replace(
        program,
        main=dataclasses.replace(program.main, arguments=of(program.main.arguments)),
        input_names=of(program.input_names),
        donated=tuple(new for new, at in enumerate(kept) if at in program.donated),
        input_shardings=of(program.input_shardings),
    )
