"""A product and the elementwise formula that takes it, as one kernel. The product never leaves L1."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any

from ttc.dialects import ttnn
from ttc.hardware.costs.constants import FITTED
from ttc.hardware.costs.kernel import Machine
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.hardware.errors import CompileError
from ttc.hardware.kernels.ir import Kernel, KernelTensor, tiling
from ttc.hardware.kernels.streams import Stream
from ttc.hardware.kernels.tile_math import FROM_BITS, TILE_OPS, TO_BITS
from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import TILE_BYTES
from ttc.passes.cluster.calls import is_plain
from ttc.passes.cluster.plumbing import Tensors, place_of_element
from ttc.passes.kernels import price, with_threads
from ttc.passes.kernels.blocks import Array, BlockBuilder, describing
from ttc.passes.kernels.blocks.indices import operand
from ttc.passes.kernels.blocks.products import Blocking, Product, Span, place_of

TRIED_BLOCKINGS = 2
_FIRST = Span(0, 1, 1)


def product_of(op: Any) -> Product | None:
    """Of a call whose right operand is one matrix, and that asks for what a kernel's matrix unit does."""
    if not isinstance(op, ttnn.Matmul) or op.activation or op.input_tensor_b.rank != 2:
        return None
    if not all(is_plain(x) and x.dtype in NATIVE_FLOATS for x in (op, *op.operands)):
        return None
    if op.compute_kernel_config.math_fidelity != "HiFi4" or (op.transpose_a and op.rank > 2):
        return None
    left, right = (KernelTensor(x.shape, x.dtype) for x in op.operands[:2])
    return None if _takes_images(op) else Product(left, right, op.transpose_a, op.transpose_b)


def _takes_images(op: Any) -> bool:
    """Placement keeps a network's images in L1, a part of the batch at a time, which no kernel can take there."""
    while isinstance(op, ttnn.Matmul | ttnn.Elementwise | ttnn.Reshape):
        op = op.operands[0]
    return isinstance(op, ttnn.SlidingWindow)


def generate_product(
    product: Product, before: Tensors, stream: Stream, inputs: Tensors, position: int, outputs: Tensors, chip: Chip
) -> Kernel | None:
    """Its inputs are those `before`, which are the factors and any bias, and then the formula's but the product.

    That is the formula's input at `position`. One more output than the formula has is the product itself.
    """
    leaves = [term.detail for term in stream.terms if term.name == "tensor"]
    is_aligned = all(view == extent and (extent == shape or _is_row(extent)) for _, shape, view, _, extent in leaves)
    is_whole = all(extent == shape for tensor, shape, _, _, extent in leaves if tensor == position)
    if not (is_aligned and is_whole) or any(tiling(each.shape) != tiling(stream.shape) for each in outputs):
        return None
    given = (*before, *inputs[:position], *inputs[position + 1 :])
    streamed = [inputs[tensor] for tensor, shape, _, _, extent in leaves if tensor != position and extent == shape]
    kernels = []
    beside = 2 * sum(TILE_BYTES[each.dtype] for each in (*streamed, *outputs))
    instructions = sum(TILE_OPS[term.name].instructions for term in stream.terms if term.name in TILE_OPS)
    cycles = Machine(chip, FITTED).vector_cycles(instructions) + FITTED.vector_tile_cycles * len(leaves)
    for block in itertools.islice(product.blockings(chip, beside, cycles), TRIED_BLOCKINGS):
        with contextlib.suppress(CompileError), describing(given, outputs) as builder:
            _Epilogue(builder, product, block, stream, len(before), position, inputs[position].dtype).write(outputs)
            kernels.append(with_threads(builder.kernel("product"), chip))
    return min(kernels, key=lambda kernel: price(kernel, chip), default=None)


def _is_row(extent: tuple[int, ...]) -> bool:
    return max(extent[:-1]) == 1


class _Epilogue:
    def __init__(
        self,
        builder: BlockBuilder,
        product: Product,
        block: Blocking,
        stream: Stream,
        first: int,
        position: int,
        dtype: str,
    ) -> None:
        self._builder, self._product, self._block, self._stream = builder, product, block, stream
        self._first, self._position, self._dtype = first, position, dtype
        self._words: dict[int, Any] = {}
        self._arrays: dict[int, Array] = {}

    def _input(self, tensor: int) -> int:
        return self._first + tensor - (tensor > self._position)

    def write(self, outputs: Tensors) -> None:
        builder, product, block = self._builder, self._product, self._block
        for factor in range(2):
            builder.thread.emit("needs_zero_padding", factor)
        for number, (name, _, detail) in enumerate(self._stream.terms):
            if name == "element":
                tile, *within = place_of_element(builder.inputs[self._input(detail[0])], detail[1])
                array = builder.load(place_of(self._input(detail[0]), _FIRST, Span(tile, 1, 1)), (TILE, TILE))
                self._words[number] = builder.thread.emit("read_value_at", array.buffer, 0, *within)
            elif name == "bits":
                self._words[number] = detail[0]
        with builder.grid(product.grid(block)) as (row, column):
            sums, sides = product.sums(builder, block, row, column), product.sides
            rows, columns = Span(row, block.height, sides.height), Span(column, block.width, sides.width)
            tensors = {n: term.detail for n, term in enumerate(self._stream.terms) if term.name == "tensor"}
            wanted = {n: (self._input(x[0]), x[4] != x[1]) for n, x in tensors.items() if x[0] != self._position}
            for number, (tensor, is_row) in (wanted | ({-1: (2, True)} if self._first > 2 else {})).items():
                place = place_of(tensor, _FIRST if is_row else rows, columns)
                self._arrays[number] = builder.load(place, (1 if is_row else sums.shape[0], sums.shape[1]))
            results = [builder.outgoing(sums.shape, each.dtype, f"out{n}") for n, each in enumerate(outputs)]
            with builder.each(sums.counts) as indices:
                position = (row * block.height + indices[0]) * sides.width + column * block.width + indices[1]
                for array, register in zip(results, self._registers(sums, indices, position)):
                    builder.thread.emit("pack_tile_at", register, array.buffer, operand(array.tile(indices)))
            for number, array in enumerate(results):
                builder.write(array, place_of(number, rows, columns))

    def _registers(self, sums: Array, indices: list[Any], tile: Any) -> list[int]:
        """Of the formula's results, and then of the product."""
        thread, terms = self._builder.thread, self._stream.terms
        moves_bits = any(term.name in (FROM_BITS, TO_BITS) for term in terms)

        def copied(array: Array) -> int:
            return thread.tile(
                "copy_tile", array.buffer, operand(array.tile([indices[0] * (array.shape[0] > 1), indices[1]]))
            )

        def product() -> int:
            if -1 not in held:
                value = copied(sums)
                if -1 in self._arrays:
                    bias = copied(self._arrays[-1])
                    is_bits = self._arrays[-1].dtype == "bfloat16" and moves_bits
                    value = thread.tile("add_binary_tile", value, thread.tile(FROM_BITS, bias) if is_bits else bias)
                held[-1] = thread.tile("round_bf16_tile", value) if self._dtype == "bfloat16" else value
            return held[-1]

        def register(number: int) -> int:
            name, operands, detail = terms[number]
            if number in self._words:
                return thread.tile("fill_tile", self._words[number])
            if number not in held and name == "iota":
                held[number] = thread.tile("iota_tile", operand(tile), attributes=detail)
            elif number not in held and name == "tensor":
                held[number] = copied(self._arrays[number]) if number in self._arrays else product()
            return held[number]

        held: dict[int, int] = {}
        for number, (name, operands, _) in enumerate(terms):
            if name == FROM_BITS and terms[operands[0]].name == "tensor" and operands[0] not in self._arrays:
                held[number] = product()  # which never was in a buffer as bfloat16
            elif operands:
                given = {each: register(each) for each in sorted(set(operands), key=self._words.__contains__)}
                held[number] = thread.tile(name, *map(given.__getitem__, operands))
        itself = product()
        is_bits = self._dtype == "bfloat16" and moves_bits
        is_given = len(self._builder.outputs) > len(self._stream.outputs)
        return [*map(register, self._stream.outputs), thread.tile(TO_BITS, itself) if is_bits and is_given else itself]
