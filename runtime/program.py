"""A compiled program, as the binary holds it and the executor runs it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ttc.runtime.hardware.mesh import ONE_CHIP, Mesh, Sharding
from ttc.runtime.hardware.tensors import TensorSpec


class Value(NamedTuple):
    """A tensor. Its id is unique in the program, so a nested region names the values that it captures directly."""

    id: int
    spec: TensorSpec


@dataclass(frozen=True)
class Operation:
    """One step: `ttnn.*` is a call of that library, `ttir.*` runs on the host, and `ttcore.*` is the executor's own.

    Operands and attributes go by the argument names of the op's declaration in `dialects/`, and absent ones are left
    out. An argument that may be a tensor or a number is an attribute when it is a number. A call's `memory_config`,
    `dtype` and `layout` are those of its result.
    """

    name: str
    operands: Mapping[str, Value | list[Value]]
    attributes: Mapping[str, Any]
    results: tuple[Value, ...]
    regions: tuple[Region, ...] = ()
    location: str = ""

    @property
    def inputs(self) -> list[Value]:
        return [value for given in self.operands.values() for value in (given if isinstance(given, list) else [given])]

    def operand(self, name: str) -> TensorSpec:
        """The spec of an operand that is one tensor."""
        value = self.operands[name]
        assert isinstance(value, Value)
        return value.spec

    @property
    def result(self) -> TensorSpec:
        return self.results[0].spec


@dataclass(frozen=True)
class Region:
    arguments: tuple[Value, ...]
    operations: tuple[Operation, ...]
    results: tuple[Value, ...]

    def walk(self) -> Iterator[Operation]:
        """The ops of a steady call: those in loops and branches too, but not those that prepare weights."""
        for op in self.operations:
            yield op
            if op.name != "ttcore.load_cached":
                for region in op.regions:
                    yield from region.walk()


class Note(NamedTuple):
    """A decision of the compiler, for `ttc inspect`: `kind` is "fused", "spilled", "host" or "sharded"."""

    kind: str
    text: str
    location: str = ""


@dataclass(frozen=True)
class Program:
    """On a mesh, `main` is one chip's part of the work, and every chip runs it on its own part of each tensor."""

    name: str
    target: str
    main: Region
    input_names: tuple[str, ...] = ()
    donated: tuple[int, ...] = ()  # inputs whose storage the program may free or overwrite
    options: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    mesh: Mesh = ONE_CHIP
    input_shardings: tuple[Sharding, ...] = ()  # none on one chip
    output_shardings: tuple[Sharding, ...] = ()
    format_version: int | None = field(default=None, compare=False)  # of the file that it was read from

    @property
    def inputs(self) -> list[TensorSpec]:
        """Whole, where `main.arguments` are one chip's parts."""
        return _whole(self.main.arguments, self.input_shardings)

    @property
    def outputs(self) -> list[TensorSpec]:
        return _whole(self.main.results, self.output_shardings)


def _whole(parts: Sequence[Value], shardings: Sequence[Sharding]) -> list[TensorSpec]:
    if not shardings:
        return [value.spec for value in parts]
    return [spec._replace(shape=sharding.whole_shape(spec.shape)) for (_, spec), sharding in zip(parts, shardings)]
