"""A compiled program, as the binary holds it and the executor runs it."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, dataclass_transform

import numpy as np

from ttc.hardware.arrangement import Arrangement
from ttc.hardware.attributes import alternatives, plain, refuse_unknown, typed
from ttc.hardware.errors import DeviceError
from ttc.hardware.mesh import ONE_CHIP, Mesh, Sharding
from ttc.hardware.packing import packed_size
from ttc.hardware.tensors import TensorSpec


class Value(NamedTuple):
    """A tensor. Its id is unique in the program, so a nested region names the values that it captures directly."""

    id: int
    spec: TensorSpec


Operands = Mapping[str, Value | list[Value]]


@dataclass(frozen=True, kw_only=True)
class Operation:
    """One step. `name`, `operands` and `attributes` are its plain form, which a binary holds.

    Absent arguments are left out of that form, and one that may be a tensor or a number is an attribute when it is a
    number.
    """

    results: tuple[Value, ...] = ()
    regions: tuple["Region", ...] = ()
    location: str = ""

    if TYPE_CHECKING:

        @property
        def name(self) -> str: ...

        @property
        def operands(self) -> Operands: ...

        @property
        def attributes(self) -> Mapping[str, Any]: ...

    @property
    def inputs(self) -> list[Value]:
        return [value for given in self.operands.values() for value in (given if isinstance(given, list) else [given])]

    @property
    def result(self) -> TensorSpec:
        return self.results[0].spec


@dataclass(frozen=True)
class HostOp(Operation):
    """A TTIR op, which has only its plain form here."""

    name: str
    operands: Operands
    attributes: Mapping[str, Any]


def from_result() -> Any:
    """`dtype`, `layout` or `spec`: it decides the result's type, and is stored there alone."""
    return field(metadata={"from_result": True})


class Argument(NamedTuple):
    """A field of a declared op."""

    kind: str  # "operand", "operands", "attribute" or "result"
    hint: Any
    default: Any


DECLARED: dict[str, type["Declared"]] = {}


@dataclass_transform(frozen_default=True, field_specifiers=(field, from_result))
@dataclass(frozen=True)
class Declared(Operation):
    """An op whose fields are its arguments: a TensorSpec is an operand, and anything else an attribute.

    A field whose name is taken ends in an underscore, which its plain form drops.
    """

    name: ClassVar[str]
    arguments: ClassVar[dict[str, Argument]] = {}
    operand_fields: ClassVar[tuple[str, ...]] = ()
    ids: tuple[int, ...] = field(default=(), kw_only=True)  # of the inputs

    def __init_subclass__(cls, name: str = "") -> None:
        if any("ClassVar" not in str(hint) for hint in vars(cls).get("__annotations__", {}).values()):
            fields = dataclasses.fields(dataclass(cls, frozen=True))  # type: ignore[call-overload]
            cls.arguments = {each.name: _argument(each) for each in fields if not each.kw_only}
            cls.operand_fields = tuple(key for key, each in cls.arguments.items() if each.kind.startswith("operand"))
        if name:
            cls.name, DECLARED[name] = name, cls

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        """Several times quicker than the constructor, for passes that try many ops. Nothing is checked."""
        self = object.__new__(cls)
        vars(self).update(fields)
        return self

    def but(self, **changes: Any) -> Self:
        known = self.__dataclass_fields__
        return self.of({name: value for name, value in vars(self).items() if name in known} | changes)

    @classmethod
    def read(cls, operands: Operands, attributes: Mapping[str, Any], results: Sequence[Value], **rest: Any) -> Self:
        """From the plain form, which may come from any file."""
        refuse_unknown([*operands, *attributes], [name.rstrip("_") for name in cls.arguments])
        fields: dict[str, Any] = {}
        ids = []
        for name, (kind, hint, default) in cls.arguments.items():
            given = operands.get(stored := name.rstrip("_"))
            if kind == "result":
                fields[name] = results[0].spec if name == "spec" else getattr(results[0].spec, name)
            elif kind == "operand" and isinstance(given, Value):
                fields[name] = given.spec
                ids.append(given.id)
            elif kind == "operands" and isinstance(given, list):
                fields[name] = tuple(value.spec for value in given)
                ids += [value.id for value in given]
            elif stored in attributes and (kind == "attribute" or float in alternatives(hint)):
                fields[name] = typed(attributes[stored], hint)
            elif default is dataclasses.MISSING or given or stored in attributes:
                raise DeviceError(f"the argument {stored} is missing, or of the wrong kind")
        return cls(**fields, ids=tuple(ids), results=tuple(results), **rest)

    @property
    def sources(self) -> list[TensorSpec]:
        """The specs of the inputs."""
        specs = []
        for name in self.operand_fields:
            if isinstance(given := getattr(self, name), TensorSpec):
                specs.append(given)
            elif isinstance(given, tuple):
                specs += given
        return specs

    @property
    def inputs(self) -> list[Value]:
        return list(map(Value, self.ids or itertools.count(), self.sources))

    @property
    def operands(self) -> Operands:
        inputs, named = iter(self.inputs), {}
        for name in self.operand_fields:
            if isinstance(given := getattr(self, name), tuple):
                taken: Any = next(inputs) if isinstance(given, TensorSpec) else [next(inputs) for _ in given]
                named[name.rstrip("_")] = taken
        return named

    @property
    def attributes(self) -> Mapping[str, Any]:
        given = ((name, each.kind, getattr(self, name)) for name, each in self.arguments.items())
        return {
            name.rstrip("_"): plain(value)
            for name, kind, value in given
            if value is not None and (kind == "attribute" or (kind == "operand" and not isinstance(value, tuple)))
        }


def _argument(declared: dataclasses.Field[Any]) -> Argument:
    hint = declared.type
    kind = "operands" if hint == tuple[TensorSpec, ...] else "operand" if TensorSpec in alternatives(hint) else ""
    return Argument("result" if declared.metadata else kind or "attribute", hint, declared.default)


# The executor's own ops. `dialects/ttcore.py` says what each means.
class While(Declared, name="ttcore.while"):
    initial: tuple[TensorSpec, ...]
    trip_count: int | None = None


class Case(Declared, name="ttcore.case"):
    index: TensorSpec


class Barrier(Declared, name="ttcore.optimization_barrier"):
    inputs_: tuple[TensorSpec, ...]


class Load(Declared, name="ttcore.load"):
    input: TensorSpec
    owned: bool = False
    arrangement: Arrangement | None = None
    key = ""


class LoadCached(Declared, name="ttcore.load_cached"):
    inputs_: tuple[TensorSpec, ...]
    key: str
    owned = False


@dataclass(frozen=True, eq=False)
class Weight:
    """A tensor of a binary, as `packing` lays it out. On a mesh it has a part for each different block."""

    name: str
    spec: TensorSpec  # of one part; where it goes is its loader's choice
    blocks: tuple[int, ...]  # the part at each position of the mesh
    read: Callable[[int], np.ndarray]  # the bytes of a part

    @property
    def part_count(self) -> int:
        return max(self.blocks) + 1

    @property
    def size(self) -> int:
        """In bytes."""
        return self.part_count * packed_size(self.spec)


@dataclass(frozen=True)
class LoadWeight(Operation):
    """Takes the place of a load when a program is saved. It moves bytes, and converts nothing."""

    weight: Weight
    prepared_by: tuple[str, ...] = ()  # the ops that made the weight
    name: ClassVar[str] = "ttcore.load_weight"
    operands: ClassVar[Operands] = {}
    owned = False

    @property
    def attributes(self) -> Mapping[str, Any]:
        return {"weight": self.weight, "prepared_by": self.prepared_by}

    @property
    def key(self) -> Weight:
        return self.weight


Loading = Load | LoadCached | LoadWeight


class Store(Declared, name="ttcore.store"):
    input: TensorSpec
    arrangement: Arrangement | None = None


@dataclass(frozen=True)
class Region:
    arguments: tuple[Value, ...]
    operations: tuple[Operation, ...]
    results: tuple[Value, ...]

    @functools.cached_property
    def steps(self) -> list[tuple[Operation, list[int], list[int]]]:
        """Each op with the ids of its inputs and of its results, which every run looks up."""
        return [(op, [x.id for x in op.inputs], [x.id for x in op.results]) for op in self.operations]

    @functools.cached_property
    def own_results(self) -> list[Value]:
        """The results that its own ops make."""
        made = {value.id for op in self.operations for value in op.results}
        return [value for value in self.results if value.id in made]

    def walk(self) -> Iterator[Operation]:
        """The ops of a steady call: those in loops and branches too, but not those that prepare weights."""
        for op in self.operations:
            yield op
            if not isinstance(op, LoadCached):
                for region in op.regions:
                    yield from region.walk()


class Note(NamedTuple):
    """A decision of the compiler, for `ttc inspect`: `kind` is "fused", "spilled", "host", "sharded" or "weight"."""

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

    @functools.cached_property
    def inputs(self) -> list[TensorSpec]:
        """Whole, where `main.arguments` are one chip's parts."""
        return _whole(self.main.arguments, self.input_shardings)

    @functools.cached_property
    def outputs(self) -> list[TensorSpec]:
        return _whole(self.main.results, self.output_shardings)

    @functools.cached_property
    def weight_formats(self) -> dict[str, str]:
        """The device format of each weight of a product, by its name."""
        return dict(note.text.rpartition("=")[::2] for note in self.notes if note.kind == "weight")


def _whole(parts: Sequence[Value], shardings: Sequence[Sharding]) -> list[TensorSpec]:
    if not shardings:
        return [value.spec for value in parts]
    return [spec._replace(shape=sharding.whole_shape(spec.shape)) for (_, spec), sharding in zip(parts, shardings)]
