"""Values, ops and blocks.

Each wraps its MLIR object and indexes it in Python (fields, users, order), since a read through the bindings costs
microseconds and patterns make millions. Every change goes through this file, which keeps the two equal.
"""

from __future__ import annotations

import contextlib
import contextvars
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, dataclass_transform

from jaxlib.mlir import ir

from ttc.dialects.kit.attributes import Literal
from ttc.dialects.kit.fields import REQUIRED, Field, attr, from_result, regions
from ttc.dialects.kit.locations import describe
from ttc.hardware.errors import CompileError
from ttc.hardware.ops import operation
from ttc.hardware.program import Operation, Value
from ttc.hardware.tensors import Memory, Shape, TensorSpec

DECLARED: dict[str, type[Op]] = {}


class Builder(Protocol):
    """Makes the MLIR objects of one module."""

    def type_of(self, spec: TensorSpec) -> Any: ...
    def new_block(self, specs: Sequence[TensorSpec], location: Any) -> Block: ...
    def build(self, op: Op, specs: tuple[TensorSpec, ...]) -> Any: ...


class Tensor:
    """An SSA value. The result of an op with one result *is* that op, so `match` sees through it."""

    spec: TensorSpec
    shape: Shape
    dtype: str
    rank: int
    size: int
    users: list[Op]  # one entry a use
    producer: Op | None
    successor: Tensor | None = None  # what last took its place, with the same elements; `ttc check` follows these
    _value: Any

    def _adopt(self, value: Any, spec: TensorSpec, producer: Op | None) -> None:
        self._value, self.users, self.producer = value, [], producer
        self.spec, self.shape, self.dtype = spec, spec.shape, spec.dtype
        self.rank, self.size = len(spec.shape), math.prod(spec.shape)

    @property
    def owner(self) -> Block:
        assert self.producer
        return self.producer.block

    def replace(self, new: Tensor) -> None:
        """Make every user but `new` itself take `new`."""
        self.successor = new
        for user in dict.fromkeys(self.users):
            if user is not new.producer:
                user.swap_operand(self, new)

    def place(self, memory: Memory) -> Self:
        """Put a device tensor in another memory."""
        return self._become(self.spec._replace(memory=memory))

    def store_as(self, device_format: str) -> Self:
        """Give a device tensor another format. The caller sees to it that its producer and its users agree."""
        return self._become(self.spec._replace(dtype=device_format))

    def _become(self, spec: TensorSpec) -> Self:
        self.spec, self.dtype = spec, spec.dtype
        self._value.set_type(self.owner.module.type_of(self.spec))
        return self


class Argument(Tensor):
    def __init__(self, block: Block, index: int, value: Any, spec: TensorSpec) -> None:
        self.block, self.index = block, index
        self._adopt(value, spec, None)

    @property
    def owner(self) -> Block:
        return self.block


class Result(Tensor):
    """One result of an op that may have several."""

    __match_args__ = ("producer", "index")

    def __init__(self, producer: Op, index: int, value: Any, spec: TensorSpec) -> None:
        self.index = index
        self._adopt(value, spec, producer)


class _Cursor:
    """Where ops are built, inside its `with`."""

    __slots__ = ("_token", "before", "block", "location")

    def __init__(self, block: Block, before: Op | None, location: Any) -> None:
        self.block, self.before, self.location = block, before, location

    def __enter__(self) -> None:
        self._token = _cursor.set(self)

    def __exit__(self, *exception: object) -> None:
        _cursor.reset(self._token)


_cursor: contextvars.ContextVar[_Cursor] = contextvars.ContextVar("cursor")


def located(location: Any) -> _Cursor:
    """Give the ops that are built inside this `with` another source location."""
    cursor = _cursor.get()
    return _Cursor(cursor.block, cursor.before, location)


@dataclass_transform(field_specifiers=(attr, from_result, regions), eq_default=False)
class _Declared:
    pass


class Op(_Declared):
    """Annotated fields give the builder, the accessors and the `match` positions; `infer` also serves the verifier.

    A field whose type names Tensor is an operand, or an attribute when it holds a number. Other fields are
    attributes. One that is None is left out.
    """

    name: ClassVar[str]
    fields: ClassVar[dict[str, Field]] = {}
    has_effects: ClassVar[bool] = False  # never merged with a twin, moved past another such op, or dropped as unused
    within: ClassVar[str] = "func.func"  # the op at the top of the module that may hold it
    _operand_fields: ClassVar[tuple[str, ...]]
    _has_segments: ClassVar[bool]

    def __init_subclass__(cls, name: str = "") -> None:
        cls.fields = dict(cls.fields)
        for field, annotation in cls.__dict__.get("__annotations__", {}).items():
            if "ClassVar" not in annotation:
                given = cls.__dict__.get(field, REQUIRED)
                kind = "operands" if "[Tensor," in annotation else "operand" if "Tensor" in annotation else "attribute"
                cls.fields[field] = given if isinstance(given, Field) else Field(kind, given)
                cls._has_segments = getattr(cls, "_has_segments", False) or "Tensor |" in annotation
        cls._operand_fields = tuple(field for field, spec in cls.fields.items() if spec.kind.startswith("operand"))
        cls.__match_args__ = tuple(cls.fields)  # type: ignore[misc, assignment]
        if name:
            cls.name, DECLARED[name] = name, cls

    def __init__(self, *values: Any, **named: Any) -> None:
        cursor = _cursor.get()
        is_spelled = not (cursor.block.is_draft and self.has_effects)  # only MLIR and the search for twins read it
        self._set_fields(dict(zip(self.fields, values)) | named, cursor.location, is_spelled)
        inferred = self.infer()
        specs = (inferred,) if isinstance(inferred, TensorSpec) else tuple(inferred)
        handle = cursor.block.module.build(self, specs)
        cursor.block.insert(handle, cursor.before)
        self._index(handle, specs, cursor.block, cursor.before)

    def _set_fields(self, given: dict[str, Any], location: Any, is_spelled: bool = True) -> None:
        self.location = location
        operands: list[Tensor] = []
        properties = []
        self.blocks: tuple[Block, ...] = ()
        for name, field in self.fields.items():
            value = given.get(name, field.default)
            if value is REQUIRED:
                self.require(False, f"needs '{name}'")
            if isinstance(value, list):
                value = tuple(value)
            setattr(self, name, value)
            if isinstance(value, Tensor):
                operands.append(value)
            elif field.kind == "operands":
                operands += value
            elif field.kind == "regions":
                self.blocks = value
            elif is_spelled and value is not None and field.kind != "result":
                properties.append(f"{name} = {field.spelling(value)}")
        if is_spelled and getattr(self, "_has_segments", False):
            counts = (str(int(isinstance(getattr(self, name), Tensor))) for name in self._operand_fields)
            properties.append(f"operandSegmentSizes = array<i32: {', '.join(counts)}>")
        self.operands, self.properties = operands, ", ".join(properties)

    def _index(self, handle: Any, specs: Sequence[TensorSpec], block: Block, before: Op | None) -> None:
        self._handle, self.erased = handle, False
        if isinstance(self, Tensor):
            self._adopt(handle.result, specs[0], self)
            self.results: tuple[Tensor, ...] = (self,)
        else:
            self.results = tuple(Result(self, i, handle.results[i], spec) for i, spec in enumerate(specs))
        for operand in self.operands:
            operand.users.append(self)
        for nested in self.blocks:
            nested.parent = self
        block._link(self, before)

    def infer(self) -> TensorSpec | Sequence[TensorSpec]:
        """The type of each result. The builder uses it, and the verifier holds parsed ops to it."""
        raise NotImplementedError

    def require(self, holds: object, message: str) -> None:
        if not holds:
            raise CompileError(f"'{self.name}' op {message}", location=self.source)

    @property
    def source(self) -> str:
        """`file:line:col` in the user's program."""
        return describe(self.location)

    @property
    def is_used(self) -> bool:
        for result in self.results:  # noqa: SIM110 (a generator takes three times as long)
            if result.users:
                return True
        return False

    @property
    def is_pure(self) -> bool:
        return not self.has_effects and (not self.blocks or all(op.is_pure for x in self.blocks for op in x.body))

    def arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.fields}

    def clone(self, mapped: Callable[[Tensor], Tensor] = lambda tensor: tensor, /, **changes: Any) -> Self:
        """A copy at the cursor, with mapped operands and changed fields. Its blocks must be among the changes."""
        given = self.arguments()
        for name in self._operand_fields:
            value = given[name]
            if name not in changes and isinstance(value, Tensor | tuple):
                given[name] = mapped(value) if isinstance(value, Tensor) else tuple(map(mapped, value))
        return type(self)(**(given | changes))

    def update(self, **changes: Any) -> Self:
        """Replace this op by a copy with changed fields, whose results stay in the same memories."""
        with self.before():
            new = self.clone(**changes)
        for old, result in zip(self.results, new.results):
            old.replace(result.place(old.spec.memory))
        self.erase()
        return new

    def swap_operand(self, old: Tensor, new: Tensor) -> None:
        for index, operand in enumerate(self.operands):
            if operand is old:
                self.operands[index] = new
                self._handle.operands[index] = new._value
                old.users.remove(self)
                new.users.append(self)
        for name in self._operand_fields:
            value = getattr(self, name)
            if value is old:
                setattr(self, name, new)
            elif isinstance(value, tuple):
                setattr(self, name, tuple(new if item is old else item for item in value))

    def set_operand(self, index: int, new: Tensor) -> None:
        """For an op whose operands are one list, which may hold a tensor twice."""
        (name,) = self._operand_fields
        self.operands[index].users.remove(self)
        self.operands[index], self._handle.operands[index] = new, new._value
        new.users.append(self)
        setattr(self, name, tuple(self.operands))

    def before(self, location: Any = None) -> _Cursor:
        """`with op.before():` builds ops there, by default with this op's source location."""
        return _Cursor(self.block, self, self.location if location is None else location)

    def after(self) -> _Cursor:
        return _Cursor(self.block, self.next, self.location)

    def move_before(self, other: Op) -> None:
        self._handle.move_before(other._handle)
        self.block._unlink(self)
        other.block._link(self, other)

    def erase(self) -> None:
        assert not self.is_used, f"{self.name} is still in use"
        for op in [self, *(nested for block in self.blocks for nested in block.walk())] if self.blocks else [self]:
            op.erased = True
            for operand in op.operands:
                operand.users.remove(op)
        self.block._unlink(self)
        self._handle.erase()

    def record(self, number: Callable[[Tensor], int] = id) -> Operation:
        """The op as the hardware model and the runtime read it, without its regions and location."""
        operands: dict[str, Value | list[Value]] = {}
        attributes = {}
        for name, field in self.fields.items():
            value = getattr(self, name)
            if isinstance(value, Tensor):
                operands[name] = Value(number(value), value.spec)
            elif field.kind == "operands":
                operands[name] = [Value(number(item), item.spec) for item in value]
            elif value is not None and field.kind in ("attribute", "operand"):
                attributes[name] = value.array if isinstance(value, Literal) else value
        return operation(self.name, operands, attributes, tuple(Value(number(r), r.spec) for r in self.results))

    if TYPE_CHECKING:  # set by the block; as annotations they would count as fields

        def _declare_links(self, block: Block, op: Op | None) -> None:
            self.block, self.previous, self.next = block, op, op


class TensorOp(Op, Tensor):
    """An op with one result."""


class Block:
    """Ops in order; the last one gives the block's results."""

    is_draft = False

    def __init__(self, module: Builder, handle: Any, specs: Iterable[TensorSpec]) -> None:
        self.module, self._handle = module, handle
        self.arguments = [
            Argument(self, i, value, spec) for i, (value, spec) in enumerate(zip(handle.arguments, specs))
        ]
        self.parent: Op | None = None
        self.first: Op | None = None
        self.last: Op | None = None

    @staticmethod
    @contextlib.contextmanager
    def build(specs: Sequence[TensorSpec]) -> Iterator[Block]:
        """Fill a new block, then give it to the op that is to hold it."""
        cursor = _cursor.get()
        block = cursor.block.module.new_block(specs, cursor.location)
        with block.at_end(cursor.location):
            yield block

    def at_end(self, location: Any) -> _Cursor:
        return _Cursor(self, None, location)

    def __iter__(self) -> Iterator[Op]:
        """Over a snapshot, less what is erased on the way, so the loop may edit the block."""
        ops, op = [], self.first
        while op:
            ops.append(op)
            op = op.next
        return (op for op in ops if not op.erased)

    @property
    def body(self) -> list[Op]:
        return list(self)[:-1]

    @property
    def terminator(self) -> Op:
        assert self.last
        return self.last

    @property
    def results(self) -> list[Tensor]:
        return self.terminator.operands

    def walk(self) -> Iterator[Op]:
        """Each op, and after it the ops of its blocks."""
        for op in self:
            yield op
            for block in op.blocks:
                yield from block.walk()

    def insert(self, handle: Any, before: Op | None) -> None:
        if before:
            ir.InsertionPoint(before._handle).insert(handle)
        else:
            self._handle.append(handle)

    def _link(self, op: Op, before: Op | None) -> None:
        op.block, op.next, op.previous = self, before, before.previous if before else self.last
        self._join(op.previous, op)
        self._join(op, before)

    def _unlink(self, op: Op) -> None:
        self._join(op.previous, op.next)

    def _join(self, earlier: Op | None, later: Op | None) -> None:
        if earlier:
            earlier.next = later
        else:
            self.first = later
        if later:
            later.previous = earlier
        else:
            self.last = earlier


def captures(op: Op) -> list[Tensor]:
    """The tensors that an op's blocks take from outside it."""
    nested = [inner for block in op.blocks for inner in block.walk()]
    inside = {inner.block for inner in nested}
    return list(dict.fromkeys(value for inner in nested for value in inner.operands if value.owner not in inside))
