"""The products of a mixture of experts, which read only the chosen ones."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from ttc.hardware.costs import moves
from ttc.hardware.costs.cost import Cost, in_sequence
from ttc.hardware.costs.kernel import Machine
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.hardware.footprint import Scratch
from ttc.hardware.ops.definition import DeviceOp, like
from ttc.hardware.ops.matmul import Matmul
from ttc.hardware.ops.matmul_configs import LineConfig, MatmulConfig
from ttc.hardware.ops.settings import ComputeConfig, Format
from ttc.hardware.program import Value, from_result
from ttc.hardware.targets import Chip
from ttc.hardware.tensors import TensorSpec, bank_bytes, ceil_div, stored_bytes
from ttc.hardware.values.contents import Contents


class SparseMatmul(DeviceOp, name="ttnn.sparse_matmul"):
    """`input_tensor_a[i] @ input_tensor_b[indices[i]]`. Unless `is_input_a_sparse`, one matrix serves all `i`."""

    input_tensor_a: TensorSpec
    input_tensor_b: TensorSpec
    sparsity: TensorSpec  # a value for each expert, which ttnn asks for and does not read
    indices: TensorSpec
    is_input_a_sparse: bool
    dtype: Format = from_result()
    program_config: MatmulConfig | None = None
    compute_kernel_config: ComputeConfig | None = None
    positional, tuned = ("input_tensor_a", "input_tensor_b"), ("program_config",)

    def infer(self) -> TensorSpec:
        a, b, count = self.input_tensor_a.shape, self.input_tensor_b.shape, self.indices.size
        self.require(len(b) == 3 and count <= b[0], "needs a stack of matrices, with no fewer than there are indices")
        fits = a[:-2] == (count,) * self.is_input_a_sparse and len(a) >= 2 and a[-1] == b[1]
        self.require(fits, "needs one matrix, or one for each index, with a column for each row of an expert")
        return like(self.input_tensor_a, (count, a[-2], b[2]), self.dtype)

    @property
    def _gathered(self) -> Matmul:
        """The same kernels at the same work, as if the chosen experts lay one after another."""
        count = self.indices.size
        a, b = (each._replace(shape=(count, *each.shape[-2:])) for each in self.sources[:2])
        settings = self.program_config, self.compute_kernel_config
        return Matmul(a, b, self.dtype, False, False, None, *settings, ids=(0, 1), results=(Value(2, self.result),))

    def rule(self, chip: Chip) -> Scratch:
        self.require_interleaved(*self.specs)
        self.require_formats(NATIVE_FLOATS, self.result)
        self.require_formats(("bfloat16",), self.sparsity)
        self.require_formats(("uint16",), self.indices)
        self.require_layout("row_major", self.sparsity, self.indices)
        self.require(self.indices.shape == (1, self.indices.size), "needs its indices in one row")
        self.require(self.sparsity.shape == (1, self.input_tensor_b.shape[0]), "needs a sparsity for each expert")
        config, gathered = self.program_config, self._gathered
        self.require(isinstance(config, LineConfig) and config.mcast_in0, "needs a config in which all cores share A")
        assert isinstance(config, LineConfig)
        columns, rows = config.compute_with_storage_grid_size
        self.require(config.used(gathered.product) == (columns * rows, 1), "needs work for each core of its grid")
        lists = 2 * max(bank_bytes(each, chip) for each in (self.sparsity, self.indices))
        return Scratch(gathered.rule(chip).circular_buffer_bytes + lists)

    def candidates(self, chip: Chip) -> Iterable[Sequence[Sequence[Self]]]:
        """The cores that work must fill a rectangle."""
        gathered, tiles = self._gathered, self._gathered.product.n
        rectangles = {x * y: (x, y) for x in range(1, chip.grid[0] + 1) for y in range(1, chip.grid[1] + 1)}
        counts = sorted({ceil_div(tiles, share) for share in range(1, tiles + 1)} & set(rectangles))
        groups = (
            group
            for count in counts[-3:]
            for group in gathered.candidates(dataclasses.replace(chip, grid=rectangles[count]))
        )
        configs = dict.fromkeys(call.program_config for group in groups for ladder in group for call in ladder)
        return [[[self.but(program_config=config)] for config in configs if getattr(config, "mcast_in0", False)]]

    def cost(self, machine: Machine) -> Cost:
        """ttnn clears the result first."""
        return in_sequence([moves.copy(machine, self.result, self.result), self._gathered.cost(machine)])

    def needed_bytes(self, index: int) -> int:
        return stored_bytes(self._gathered.input_tensor_b if index == 1 else self.sources[index])

    def compute(self, a: Contents, b: Contents, sparsity: Contents, indices: Contents) -> Contents:
        chosen = indices.array.ravel().tolist()
        self.require(max(chosen) < len(b.array), f"has no expert {max(chosen)}")
        unit = self.compute_settings.matrix_unit(self.dtype)
        left = unit.left(a.numbers, self.input_tensor_a.dtype)
        right = b.derived(unit, lambda numbers: unit.right(numbers, self.input_tensor_b.dtype))
        products = [unit.multiply(left[i] if self.is_input_a_sparse else left, right[e]) for i, e in enumerate(chosen)]
        return Contents.computed(np.stack(products), self.result)
