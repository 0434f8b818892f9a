"""Reads a program. Its constants are views of the bytes that were read."""

import itertools
import os
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ttc.hardware import dtypes
from ttc.hardware.errors import DeviceError, InputError
from ttc.hardware.mesh import Partition
from ttc.hardware.ops import operation
from ttc.hardware.program import Note, Operation, Program, Region, Value
from ttc.hardware.tensors import Memory, TensorSpec
from ttc.runtime.binary import envelope
from ttc.runtime.binary import schema_generated as schema
from ttc.runtime.binary.upgrade import FIRST_VERSION_WITH_REMEDIES, upgraded


def load(path: str | os.PathLike[str]) -> Program:
    """The file is read and not mapped, since a mapping would show whatever is later copied over it."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    return deserialize(data, str(path))


def deserialize(data: bytes, name: str = "") -> Program:
    view = memoryview(data)
    root = envelope.open_root(view, name)
    try:
        return _Reader(root, view).program()
    except DeviceError as error:
        raise InputError(error.cause, location=name, remedy=error.remedy) from None
    except (struct.error, ValueError, TypeError, IndexError, AttributeError, RecursionError) as error:
        raise InputError(f"the binary is damaged: {error}", location=name, remedy="Compile the model again.") from error


def _each(table: Any, field: str) -> list[Any]:
    item = getattr(table, field)
    return [item(index) for index in range(getattr(table, f"{field}Length")())]


class _Reader:
    def __init__(self, root: Any, data: memoryview) -> None:
        self.root, self.constants = root, data[root.ConstantsOffset() :]
        self.pool: dict[int, Any] = {}
        self.tensors = [Value(index, self.once(self.spec, spec)) for index, spec in enumerate(_each(root, "Tensors"))]

    def program(self) -> Program:
        root = self.root
        parts = Partition.decode(self.attribute(root.Partition())) if root.Partition() else Partition()
        main = self.region(root.Main())
        if root.FormatVersion() < FIRST_VERSION_WITH_REMEDIES:
            main = upgraded(main, itertools.count(len(self.tensors)))
        return Program(
            root.Name().decode(),
            root.Target().decode(),
            main,
            tuple(name.decode() for name in _each(root, "InputNames")),
            tuple(_each(root, "Donated")),
            self.attribute(root.Options()),
            tuple(Note(*note) for note in self.attribute(root.Notes())),
            parts.mesh,
            parts.inputs,
            parts.outputs,
            root.FormatVersion(),
        )

    def once(self, read: Callable[[Any], Any], table: Any) -> Any:
        """Tables are shared, so each is decoded once."""
        if table._tab.Pos not in self.pool:
            self.pool[table._tab.Pos] = read(table)
        return self.pool[table._tab.Pos]

    def spec(self, table: Any) -> TensorSpec:
        grid, shard = (table.GridColumns(), table.GridRows()), (table.ShardHeight(), table.ShardWidth())
        memory = Memory(table.Buffer().decode(), table.Sharding().decode(), grid, table.Cores(), shard)
        return TensorSpec(tuple(_each(table, "Shape")), table.Dtype().decode(), table.Layout().decode(), memory)

    def attribute(self, table: Any) -> Any:
        kind, integer = table.Kind(), table.Integer()
        items = tuple(self.once(self.attribute, item) for item in _each(table, "Items"))
        match kind:
            case schema.Kind.Bool:
                return bool(integer)
            case schema.Kind.Int:
                return integer
            case schema.Kind.UInt:
                return integer + (1 << 64)
            case schema.Kind.Float:
                return struct.unpack("d", struct.pack("q", integer))[0]
            case schema.Kind.Text:
                return table.Text().decode()
            case schema.Kind.List:
                return items
            case schema.Kind.Mapping:
                return {key.decode(): item for key, item in zip(_each(table, "Keys"), items, strict=True)}
            case schema.Kind.Constant:
                spec = self.spec(table.Spec())
                return np.frombuffer(self.constants, dtypes.numpy_dtype(spec.dtype), spec.size, integer).reshape(
                    spec.shape
                )
        raise ValueError(f"attribute of kind {kind}")

    def values(self, table: Any, field: str) -> tuple[Value, ...]:
        return tuple(self.tensors[position] for position in _each(table, field))

    def signature(self, table: Any) -> tuple[str, list[tuple[str, int]]]:
        return table.Name().decode(), list(zip(map(bytes.decode, _each(table, "Operands")), _each(table, "Counts")))

    def operation(self, table: Any) -> Operation:
        name, groups = self.once(self.signature, table.Signature())
        inputs = iter(self.values(table, "Inputs"))
        operands: dict[str, Value | list[Value]] = {}
        for operand, count in groups:
            taken = list(itertools.islice(inputs, abs(count)))
            operands[operand] = taken[0] if count < 0 else taken
        attributes, regions = self.once(self.attribute, table.Attributes()), map(self.region, _each(table, "Regions"))
        return operation(
            name, operands, attributes, self.values(table, "Results"), tuple(regions), table.Location().decode()
        )

    def region(self, table: Any) -> Region:
        operations = tuple(map(self.operation, _each(table, "Operations")))
        return Region(self.values(table, "Arguments"), operations, self.values(table, "Results"))
