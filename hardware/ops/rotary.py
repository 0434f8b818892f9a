"""Rotary embeddings."""

from typing import ClassVar

from ttc.hardware.costs.cost import Cost
from ttc.hardware.costs.kernel import Kernel, Machine, tile_grid
from ttc.hardware.footprint import HALF_TILE, WORD_TILE, Scratch, row_tiles, width_of
from ttc.hardware.ops.heads import HEAD_FORMATS, OnHeads
from ttc.hardware.ops.settings import ComputeConfig
from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import TILE_BYTES, TensorSpec
from ttc.hardware.values import formulas
from ttc.hardware.values.contents import Contents

ROTARY_PASSES = 4


class RotaryEmbedding(OnHeads, name="ttnn.experimental.rotary_embedding_hf"):
    """x * cos + [-x2, x1] * sin. The angles are [1, 1, positions, size], or [1, batch, 1, size] to decode."""

    input_tensor: TensorSpec
    cos_cache: TensorSpec
    sin_cache: TensorSpec
    is_decode_mode: bool = False
    compute_kernel_config: ComputeConfig | None = None
    profiled_as: ClassVar[tuple[str, ...]] = "RotaryEmbedding", "rotaryembedding(llama|hf)"

    def rule(self, chip: Chip) -> Scratch:
        source, *_, result = specs = self.specs
        self.require_formats(HEAD_FORMATS, *specs)  # it takes integers too, and multiplies their bits as floats
        self.require_formats((source.dtype,), result)
        self.require_formats((self.cos_cache.dtype,), self.sin_cache)
        self.require_layout("tile", *specs)
        # ttnn tests the padded size, and would turn the halves of a head of 48 about element 32.
        size = width_of(source)
        self.require(size == TILE or size % (2 * TILE) == 0, f"needs a head size of {TILE} or a multiple of {2 * TILE}")
        tile = max(TILE_BYTES[spec.dtype] for spec in specs)
        if self.is_decode_mode:
            self._require_by_user(chip, *specs)
            return Scratch(3 * row_tiles(source) * tile + WORD_TILE + HALF_TILE)
        self.require_interleaved(*specs)
        return Scratch((10 * row_tiles(source) + 3) * tile + WORD_TILE)

    def cost(self, machine: Machine) -> Cost:
        source, *angles = self.sources[:3]
        rows, columns = tile_grid(source)
        kernel = Kernel(machine, rows, source)
        kernel.read(source, in_flight=max(1, columns))
        for spec in angles:
            kernel.read(spec, (rows * columns, TILE_BYTES[spec.dtype]), max(1, columns))
        kernel.compute = kernel.steps * columns * ROTARY_PASSES * machine.constants.tile_pass_cycles
        kernel.write(self.result, in_flight=max(1, columns))
        return kernel.finish(3 * source.size)

    def compute(self, x: Contents, cos: Contents, sin: Contents) -> Contents:
        angles = (each.numbers[:, :, : self.result.shape[-2]] for each in (cos, sin))
        return Contents.computed(formulas.rotated(x.numbers, *angles), self.result)


class InterleavedRotaryEmbedding(RotaryEmbedding, name="ttnn.experimental.rotary_embedding_llama"):
    """x * cos + (x @ trans_mat) * sin, where each tile is multiplied on its own. To decode, each user has a matrix."""

    trans_mat: TensorSpec | None = None
    most_size: ClassVar[int] = 128  # with sums in float32, which must hold a whole row
    positional, profiled_as = ("input_tensor", "cos_cache", "sin_cache", "trans_mat"), ("RotaryEmbeddingLlama",)

    def rule(self, chip: Chip) -> Scratch:
        source, *_ = specs = self.specs
        self.require_formats(("bfloat16",), *specs)
        self.require_layout("tile", *specs)
        self._require_whole_tiles(source)
        self.require(width_of(source) <= self.most_size, f"needs a head size of at most {self.most_size}")
        users, matrix = source.shape[1] if self.is_decode_mode else 1, self.sources[-1]
        self.require(
            self.trans_mat and matrix.shape == (1, 1, users * TILE, TILE), "needs a tile of signs for each user"
        )
        if self.is_decode_mode:
            self._require_by_user(chip, *specs[:3], matrix._replace(shape=(1, users, TILE, TILE)), self.result)
            self.require(source.shape[2] <= TILE, f"takes at most {TILE} heads")
            return Scratch(3 * row_tiles(source) * HALF_TILE)
        self.require_interleaved(*specs)
        # A core keeps the angles of up to 8 rows of tiles.
        return Scratch((35 * row_tiles(source) + 1) * HALF_TILE)

    def compute(self, x: Contents, cos: Contents, sin: Contents, *matrices: Contents) -> Contents:
        rows = x.numbers
        turned = (rows.reshape(rows.shape[1], -1, TILE) @ matrices[0].numbers.reshape(-1, TILE, TILE)).reshape(
            rows.shape
        )
        return Contents.computed(rows * cos.numbers + turned * sin.numbers, self.result)
