"""Writes a binary. Equal specs, signatures, attributes and constants are stored once."""

import itertools
import os
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import flatbuffers
import numpy as np

from ttc.hardware.mesh import Partition
from ttc.hardware.packing import packed_size
from ttc.hardware.program import Operation, Program, Region, Value, Weight
from ttc.hardware.tensors import TensorSpec, round_up
from ttc.runtime.binary import envelope
from ttc.runtime.binary import schema_generated as schema
from ttc.runtime.bundle import Bundle
from ttc.runtime.files import write_atomically

_PLACE_SLOTS = 8, 10, 30  # of Binary's file_size, constants_offset and weights_offset, in its vtable


def serialize(given: Program | Bundle) -> bytes:
    return b"".join(_Writer(Bundle.of(given)).parts())


def write(given: Program | Bundle, stream: BinaryIO) -> None:
    """One weight at a time is in memory."""
    stream.writelines(_Writer(Bundle.of(given)).parts())


def save(program: Program, path: str | os.PathLike[str]) -> None:
    with write_atomically(path) as stream:
        write(program, stream)


class _Writer:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.weights = bundle, {weight: position for position, weight in enumerate(bundle.weights)}
        self.builder = flatbuffers.Builder(1 << 16)
        self.pool: dict[Any, int] = {}
        self.positions: dict[int, int] = {}  # in `specs`, by value id
        self.specs: list[int] = []
        self.constants: list[Any] = []
        self.constants_size = 0
        self.arrays: list[np.ndarray] = []  # kept alive, since the pool knows them by address

    def parts(self) -> Iterator[Any]:
        bundle = self.bundle
        sizes = (weight.part_count * round_up(packed_size(weight.spec), envelope.ALIGNMENT) for weight in self.weights)
        *offsets, weights_size = itertools.accumulate(sizes, initial=0)
        fields = {
            "Entries": self.tables(list(itertools.starmap(self.entry, bundle.entries.items()))),
            "Tensors": self.tables(self.specs),
            "Weights": self.tables(list(map(self.weight, self.weights, offsets))),
            "State": self.tables([self.state(name, *described) for name, described in bundle.state.items()]),
            "Files": self.attribute({name: np.frombuffer(data, np.uint8) for name, data in bundle.files.items()}),
        }
        later = dict.fromkeys(("Checksum", "FileSize", "ConstantsOffset", "WeightsOffset"), 1)  # 0 would get no room
        root = self.table("Binary", FormatVersion=envelope.FORMAT_VERSION, **later, **fields)
        self.builder.Finish(root, envelope.IDENTIFIER)
        head = bytearray(self.builder.Output())
        head += bytes(-len(head) % envelope.ALIGNMENT)
        table, weights_offset = schema.Binary.GetRootAs(head)._tab, len(head) + self.constants_size
        file_size = weights_offset + weights_size + envelope.SEAL_BYTES
        for slot, value in zip(_PLACE_SLOTS, (file_size, len(head), weights_offset)):
            struct.pack_into("<Q", head, table.Pos + table.Offset(slot), value)
        return envelope.sealed(head, itertools.chain(self.constants, self.weight_bytes()))

    def weight_bytes(self) -> Iterator[Any]:
        for weight in self.weights:
            for block in range(weight.part_count):
                yield weight.read(block).data
                yield bytes(-packed_size(weight.spec) % envelope.ALIGNMENT)

    def entry(self, key: str, program: Program) -> int:
        self.positions.clear()
        fields = {
            "Key": self.text(key),
            "Target": self.text(program.target),
            "Name": self.text(program.name),
            "Main": self.region(program.main),
            "InputNames": self.tables([self.text(name) for name in program.input_names]),
            "Donated": self.numbers(program.donated, np.uint32),
            "Options": self.attribute(program.options),
            "Notes": self.attribute(program.notes),
        }
        if program.mesh.size > 1:
            parts = Partition(program.mesh, program.input_shardings, program.output_shardings)
            fields["Partition"] = self.attribute(parts.encode())
        return self.table("Entry", **fields)

    def weight(self, weight: Weight, offset: int) -> int:
        name, spec, blocks = self.text(weight.name), self.spec(weight.spec), self.numbers(weight.blocks, np.uint32)
        return self.table("Weight", Name=name, Spec=spec, Blocks=blocks, Offset=offset)

    def state(self, name: str, spec: TensorSpec, initial: Weight | None) -> int:
        position = self.weights[initial] if initial else -1
        return self.table("State", Name=self.text(name), Spec=self.spec(spec), Initial=position)

    def table(self, kind: str, /, **fields: int) -> int:
        getattr(schema, f"{kind}Start")(self.builder)
        for name, value in fields.items():
            getattr(schema, f"{kind}Add{name}")(self.builder, value)
        return getattr(schema, f"{kind}End")(self.builder)

    def pooled(self, key: Any, write: Callable[[], int]) -> int:
        if key not in self.pool:
            self.pool[key] = write()
        return self.pool[key]

    def text(self, text: str) -> int:
        return self.builder.CreateSharedString(text, errors="replace")

    def numbers(self, values: Sequence[int], dtype: type) -> int:
        return self.builder.CreateNumpyVector(np.array(values, dtype))

    def tables(self, offsets: Sequence[int]) -> int:
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return self.builder.EndVector()

    def spec(self, spec: TensorSpec) -> int:
        buffer, sharding, grid, cores, shard = spec.memory
        return self.pooled(
            spec,
            lambda: self.table(
                "TensorSpec",
                Shape=self.numbers(spec.shape, np.int64),
                Dtype=self.text(spec.dtype),
                Layout=self.text(spec.layout),
                Buffer=self.text(buffer),
                Sharding=self.text(sharding),
                GridColumns=grid[0],
                GridRows=grid[1],
                Cores=cores,
                ShardHeight=shard[0],
                ShardWidth=shard[1],
            ),
        )

    def values(self, values: Sequence[Value]) -> int:
        for value in values:
            if value.id not in self.positions:
                self.positions[value.id] = len(self.specs)
                self.specs.append(self.spec(value.spec))
        return self.numbers([self.positions[value.id] for value in values], np.uint32)

    def attribute(self, value: Any) -> int:
        if isinstance(value, np.ndarray):
            self.arrays.append(value)
            return self.pooled(id(value), lambda: self.constant(value))
        if isinstance(value, Weight):
            return self.table("Attribute", Kind=schema.Kind.Weight, Integer=self.weights[value])
        if isinstance(value, Mapping | tuple | list):
            keys = tuple(value) if isinstance(value, Mapping) else None
            items = tuple(map(self.attribute, value.values() if isinstance(value, Mapping) else value))
            return self.pooled((keys, items), lambda: self.collection(keys, items))
        return self.pooled(repr(value), lambda: self.scalar(value))

    def collection(self, keys: Sequence[str] | None, items: Sequence[int]) -> int:
        if keys is None:
            return self.table("Attribute", Kind=schema.Kind.List, Items=self.tables(items))
        names = self.tables([self.text(key) for key in keys])
        return self.table("Attribute", Kind=schema.Kind.Mapping, Items=self.tables(items), Keys=names)

    def scalar(self, value: Any) -> int:
        if isinstance(value, str):
            return self.table("Attribute", Kind=schema.Kind.Text, Text=self.text(value))
        if isinstance(value, float):
            return self.table(
                "Attribute", Kind=schema.Kind.Float, Integer=struct.unpack("q", struct.pack("d", value))[0]
            )
        if value >= 1 << 63:
            return self.table("Attribute", Kind=schema.Kind.UInt, Integer=value - (1 << 64))
        return self.table(
            "Attribute", Kind=schema.Kind.Bool if isinstance(value, bool) else schema.Kind.Int, Integer=int(value)
        )

    def constant(self, array: np.ndarray) -> int:
        offset, padding = self.constants_size, bytes(-array.nbytes % envelope.ALIGNMENT)
        self.constants += [np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, padding]
        self.constants_size += array.nbytes + len(padding)
        spec = self.spec(TensorSpec(array.shape, array.dtype.name))
        return self.table("Attribute", Kind=schema.Kind.Constant, Integer=offset, Spec=spec)

    def operation(self, op: Operation) -> int:
        names, counts = tuple(op.operands), tuple(len(x) if isinstance(x, list) else -1 for x in op.operands.values())

        def signature() -> int:
            operands = self.tables([self.text(name) for name in names])
            return self.table(
                "Signature", Name=self.text(op.name), Operands=operands, Counts=self.numbers(counts, np.int32)
            )

        return self.table(
            "Operation",
            Signature=self.pooled((op.name, names, counts), signature),
            Inputs=self.values(op.inputs),
            Attributes=self.attribute(op.attributes),
            Regions=self.tables([self.region(region) for region in op.regions]) if op.regions else 0,
            Results=self.values(op.results),
            Location=self.text(op.location),
        )

    def region(self, region: Region) -> int:
        arguments = self.values(region.arguments)
        operations = self.tables([self.operation(op) for op in region.operations])
        return self.table("Region", Arguments=arguments, Operations=operations, Results=self.values(region.results))
