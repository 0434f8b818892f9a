"""Matrix products: each core makes a block of the result, from blocks of the operands that are sent to it."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from ttc.hardware import formats, shapes
from ttc.hardware.arithmetic import ACTIVATIONS
from ttc.hardware.costs.constants import PACK_BYTES_PER_CYCLE
from ttc.hardware.costs.cost import Cost, in_sequence
from ttc.hardware.costs.kernel import AT_ONCE, Kernel, Machine, in_shards, size_in_bytes, stream
from ttc.hardware.costs.products import send_cycles
from ttc.hardware.dtypes import BLOCK_FLOATS, TILE_FLOATS
from ttc.hardware.expressions import Call, Expression
from ttc.hardware.footprint import Scratch
from ttc.hardware.formats import BLOCK_FLOAT_GROUP
from ttc.hardware.ops.definition import DeviceOp, Kinship, like
from ttc.hardware.ops.matmul_configs import (
    BankConfig,
    BatchedConfig,
    GridConfig,
    InSubblocks,
    LineConfig,
    MatmulConfig,
    Multicast,
    Product,
    width_shards,
)
from ttc.hardware.ops.settings import Activation, ComputeConfig, Format, activation_cycles
from ttc.hardware.program import from_result
from ttc.hardware.targets import DST_TILES, TILE, Chip
from ttc.hardware.tensors import DRAM, FINITE, TILE_BYTES, UNDEFINED, Memory, TensorSpec, bank_bytes, ceil_div, round_up
from ttc.hardware.values.arrays import blockwise
from ttc.hardware.values.contents import Contents

SEMAPHORE_BYTES = 64
DEPTH_LIMITS = (4, 16)  # a shallow block fills the pipeline sooner; a deep one spills partial sums less often
L1_SHARE = 0.45  # a candidate's circular buffers leave the rest to tensors
BANK_DEPTH_LIMITS = (1, 2, 4, 8, 16)  # with a weight in bank shards, whose width leaves only the depth to choose
BANK_L1_SHARE = 0.75  # likewise
NARROW_RATIO = 8  # without a config, ttnn lays a result out in one dimension when one side is this many times the other
DEFAULT_BLOCK_TILES = 16  # the side of the largest block that it then keeps in L1


def finish(product: np.ndarray, bias: Contents | None, activation: str | None, result: TensorSpec) -> Contents:
    """The bias and the activation apply in the accumulator, so the result is rounded once."""
    if bias is not None:
        product += bias.numbers.reshape(-1)
    if activation:
        product = blockwise(ACTIVATIONS[activation].formula, [product])
    return Contents.computed(product.reshape(result.shape), result)


class Matmul(DeviceOp, name="ttnn.matmul"):
    """`input_tensor_b` has the batch dimensions of `input_tensor_a`, or none."""

    input_tensor_a: TensorSpec
    input_tensor_b: TensorSpec
    dtype: Format = from_result()
    transpose_a: bool = False
    transpose_b: bool = False
    activation: Activation | None = None
    program_config: MatmulConfig | None = None
    compute_kernel_config: ComputeConfig | None = None
    tuned, takes_shards, profiled_as = ("program_config",), True, ("Matmul", "minimalmatmul|linear|bmm")
    padding_spoiled = (0,)  # it clears the padded columns, in place where that operand is sharded

    def infer(self) -> TensorSpec:
        a, b = self.input_tensor_a, self.input_tensor_b
        return like(a, shapes.product(self, a.shape, b.shape, self.transpose_a, self.transpose_b), self.dtype)

    @property
    def _bias(self) -> TensorSpec | None:
        return getattr(self, "bias", None)

    @property
    def _depth(self) -> int:
        return (1, *self.input_tensor_a.shape)[-2 if self.transpose_a else -1]

    @property
    def product(self) -> Product:
        *leading, m, n = (1, 1, *self.result.shape)
        sides = ceil_div(m, TILE), ceil_div(self._depth, TILE), ceil_div(n, TILE)
        return Product(math.prod(leading), *sides, math.prod(self.input_tensor_b.shape[:-2]) > 1)

    @property
    def _is_wide(self) -> bool:
        return self.compute_settings.is_wide(self.dtype == "float32")

    @property
    def _room(self) -> int:
        """How many tiles of the result the accumulator holds at once."""
        return DST_TILES // 2 if self._is_wide else DST_TILES

    def ttnn_arguments(self) -> dict[str, Expression]:
        given = super().ttnn_arguments()
        if isinstance(self.program_config, Multicast | BankConfig):
            given["program_config"] = self.program_config.expression(fused_activation=given.pop("activation", None))
        return given

    def expression(self) -> Call:
        call = super().expression()
        return call.through("on_planned_cores") if isinstance(self.program_config, BankConfig) else call

    @property
    def padding_needed(self) -> dict[int, float]:
        """The padded columns of a block float share exponents with real ones. Block floats' own are zero already."""
        is_shared = self.dtype in BLOCK_FLOATS and self.result.shape[-1] % BLOCK_FLOAT_GROUP
        columns = enumerate(self.sources[1:], 1)
        return {index: 0.0 for index, spec in columns if is_shared and spec.dtype not in BLOCK_FLOATS}

    def padding_left(self, given: Sequence[float]) -> float:
        """Rows of zeros give the bias. Attention relies on that for block floats, whose padding cannot be filled."""
        has_only_rows = self.result.shape[-1] % TILE == 0 and not self.transpose_a
        return FINITE if has_only_rows and given[0] == 0 and self.dtype in BLOCK_FLOATS else UNDEFINED

    def compute(self, a: Contents, b: Contents, bias: Contents | None = None) -> Contents:
        if any(index in self.padding_needed and x and x.padding != 0 for index, x in ((1, b), (2, bias))):
            return Contents.undefined(self.result)
        unit = self.compute_settings.matrix_unit(self.dtype)
        left = unit.left(a.numbers, self.input_tensor_a.dtype)
        right = b.derived(unit, lambda numbers: unit.right(numbers, self.input_tensor_b.dtype))
        product = unit.multiply(left.mT if self.transpose_a else left, right.mT if self.transpose_b else right)
        is_one_step = self.program_config and self.program_config.in0_block_w == self.product.k
        if bias is not None and is_one_step and not self._is_wide:  # the sums wait for the bias in the result's format
            product = formats.computed(product, self.dtype)
        return finish(product, bias, self.activation, self.result)

    def rule(self, chip: Chip) -> Scratch:
        specs, config = self.specs, self.program_config
        self.require_formats(TILE_FLOATS, *specs)
        self.require_layout("tile", *specs)
        self.require(all(len(spec.shape) >= 2 for spec in specs[:2]), "needs operands of rank 2 or more")
        if config is None:
            self.require_interleaved(*specs)
            return Scratch(chip.l1_usable_bytes // 2)  # nominal: ttnn sizes its blocks to the L1 that it finds free
        product = self.product
        self.require(min(size for size in vars(config).values() if type(size) is int) > 0, "has a block of no tiles")
        self.require(product.k % config.in0_block_w == 0, f"needs an in0_block_w that divides {product.k} tiles")
        if self.input_tensor_b.memory.is_sharded:
            self._check_banks(product, chip)
        elif bias := self._bias:
            if bias.memory.is_sharded:  # each core then adds its own shard, and fetches nothing
                is_local = (
                    isinstance(config, LineConfig)
                    and (config.mcast_in0, config.per_core_M, config.block[1]) == (True, 1, config.per_core_N)
                    and bias.memory == config.result_shards(product)
                )
                self.require(is_local, "takes a sharded bias only in the width shards of its one row of tiles")
            self.require(not product.is_b_batched, "takes no bias with a batched right operand")
        if isinstance(config, BankConfig):
            return Scratch(self._beside_banks(product, config, chip) + SEMAPHORE_BYTES)
        assert isinstance(config, InSubblocks)
        block, height, width = config.block, config.out_subblock_h, config.out_subblock_w
        self.require(
            config.per_core_M % block[0] == config.per_core_N % block[1] == 0, "needs blocks that divide a core's part"
        )
        self.require(block[0] % height == block[1] % width == 0, "needs subblocks that divide its blocks")
        self.require(height * width <= self._room, f"has room for subblocks of {self._room} tiles")
        self.require_grid(config.compute_with_storage_grid_size, chip)
        if isinstance(config, Multicast):
            self._check_multicast(product, config)
        else:
            self._check_batched(product, config)
        # A core that holds whole rows of A copies them, to put them in the order of their blocks.
        reordered = bank_bytes(specs[0], chip) if specs[0].memory.sharding == "height" else 0
        # Cores that hold some of A, but have no columns to compute, send it from buffers of their own.
        is_spread = specs[0].memory.sharding == "width" and specs[0].memory.cores * config.per_core_N > product.n
        sending = 2 * block[0] * config.in0_block_w * _tile(specs[0]) if is_spread else 0
        return Scratch(self._buffer_bytes(block, config.in0_block_w) + reordered + sending + SEMAPHORE_BYTES)

    def _check_banks(self, product: Product, chip: Chip) -> None:
        """ttnn accepts other forms of these, and then reads the wrong tiles."""
        config, bias = self.program_config, self._bias
        self.require(not self.transpose_b and not product.is_b_batched, "needs one plain matrix in bank shards")
        is_even = self.input_tensor_b.memory == product.bank_shards(chip)
        self.require(is_even, "needs its right operand interleaved, or sharded by width over all DRAM banks")
        self.require(not bias or bias.memory == product.bank_shards(chip, 1), "needs its bias in its weight's banks")
        if not isinstance(config, BankConfig):
            is_wide = isinstance(config, GridConfig) and config.fuse_batch and config.block[1] == config.per_core_N
            is_wide = is_wide and config is not None and config.per_core_N >= product.bank_columns(chip)
            self.require(is_wide, "reads bank shards only on a grid, in one block of a bank's columns or more")

    def _check_multicast(self, product: Product, config: Multicast) -> None:
        grid, used, shards = config.compute_with_storage_grid_size, config.used(product), config.result_shards(product)
        if config.fuse_batch:
            self.require(not product.is_b_batched, "cannot fuse the batch of a batched right operand")
            self.require(product.batch == 1 or not self.transpose_a, "cannot fuse a transposed batch")
        if isinstance(config, LineConfig):
            self.require(used[config.mcast_in0] == 1, "needs the whole of the shared operand on each core")
            self.require(math.prod(used) <= math.prod(grid), f"needs {math.prod(used)} cores")
        elif isinstance(config, GridConfig):
            self.require(not config.transpose_mcast, "has transpose_mcast, which needs shards in column order")
            self.require(used[0] <= grid[0] and used[1] <= grid[1], f"needs {used[0]}x{used[1]} cores")
        if self.input_tensor_a.memory.is_sharded:
            self._check_sharded_input(product, config, shards)
        if self.result.memory.is_sharded:
            self.require(config.fuse_batch or product.batch == 1, "needs fuse_batch for a sharded result")
            self.require(self.result.memory == shards, f"leaves its result in {shards}")
            for height, width in config.block, (config.out_subblock_h, config.out_subblock_w):
                is_whole = width == config.per_core_N or height == 1
                self.require(is_whole, "needs blocks and subblocks of whole rows, or of one, for a sharded result")

    def _check_sharded_input(self, product: Product, config: Multicast, shards: Memory) -> None:
        memory = self.input_tensor_a.memory
        height, width = (size // TILE for size in memory.shard)
        self.require(
            (memory.buffer, memory.sharding) == ("l1", shards.sharding), f"needs {shards.sharding} shards in L1"
        )
        self.require(config.fuse_batch, "needs fuse_batch for a sharded operand")
        self.require(not self.transpose_a, "cannot transpose a sharded operand")
        self.require(height == config.per_core_M, "needs shards of per_core_M rows")
        self.require(product.k % width == width % config.in0_block_w == 0, "needs shards of whole blocks")
        grid = config.compute_with_storage_grid_size
        if shards.sharding == "block":
            self.require(memory.grid == (product.k // width, shards.grid[1]), "needs a shard on each core of a row")
            self.require(memory.grid[0] <= grid[0], "needs a grid that holds its operand")
        else:
            cores = product.k // width if shards.sharding == "width" else shards.cores
            self.require((memory.grid, memory.cores) == (grid, cores), "needs its operand on its own grid")

    def _check_batched(self, product: Product, config: InSubblocks) -> None:
        self.require_interleaved(*self.specs)
        self.require(product.is_b_batched, "needs a batched right operand for this program config")
        self.require(not self.activation, "cannot fuse an activation into this program config")
        self.require(not config.out_block_h and not config.out_block_w, "takes no out_block with this program config")
        is_whole = config.per_core_N == product.n and product.m % config.per_core_M == 0
        self.require(is_whole, "needs whole rows of one product on a core")

    def _beside_banks(self, product: Product, config: BankConfig, chip: Chip) -> int:
        a, b = self.input_tensor_a.memory, self.input_tensor_b.memory
        depth, width, readers = config.in0_block_w, config.per_core_N, config.num_workers_per_dram_bank
        self.require(product.is_one_row and config.per_core_M == 1, "takes one row of tiles")
        self.require(not self.transpose_a, "cannot transpose")
        self.require(b.is_sharded, "needs its right operand sharded by width over all DRAM banks")
        self.require(readers in product.readers(chip), f"cannot share a bank's columns among {readers} cores")
        has_room = readers == 1 or a.cores + readers * chip.dram_banks <= chip.cores
        self.require(has_room, "needs cores for its further readers that hold none of its left operand")
        self.require((a.buffer, a.sharding) == ("l1", "width"), "needs its left operand sharded by width in L1")
        self.require(max(a.cores, self.result.memory.cores) <= chip.cores, f"has only {chip.cores} cores")
        self.require(
            a.cores * a.shard[1] == product.k * TILE and a.shard[1] % (depth * TILE) == 0, "needs whole blocks"
        )
        self.require(
            self.result.memory == width_shards(product.n, width, chip), "leaves per_core_N columns on each core"
        )
        # A reader pads its columns to whole subblocks, and keeps three blocks of B.
        columns = product.bank_columns(chip) // readers + self._room - 1
        third_block = depth * columns * _tile(self.input_tensor_b)
        return self._buffer_bytes((1, columns), depth) + third_block + columns * _tile(self.result)

    def _buffer_bytes(self, block: tuple[int, int], depth: int) -> int:
        """Two blocks of each operand, one of the result and one of partial sums, and the bias."""
        height, width = block
        a = 2 * height * depth * _tile(self.input_tensor_a) * (2 if self.transpose_a else 1)
        b = 2 * depth * width * _tile(self.input_tensor_b)
        sums = max(TILE_BYTES["float32" if self._is_wide else "bfloat16"], _tile(self.result))
        result = 0 if self.result.memory.is_sharded else _tile(self.result)
        bias = width * _tile(self._bias) if self._bias else 0
        return a + b + height * width * (sums + result) + bias

    def candidates(self, chip: Chip) -> Iterable[Sequence[Sequence[Self]]]:
        a, is_banked = self.input_tensor_a.memory, self.input_tensor_b.memory.is_sharded
        depth = a.shard[1] // TILE if a.is_sharded else self.product.k
        depths = sorted({_divisors(depth, limit)[-1] for limit in (BANK_DEPTH_LIMITS if is_banked else DEPTH_LIMITS)})
        configs: Iterable[MatmulConfig | None]
        if is_banked and self.result.memory.sharding == "width":
            readers = self._readers(chip)
            sizes = {"per_core_M": 1, "per_core_N": self.result.memory.shard[1] // TILE}
            configs = (BankConfig(in0_block_w=each, num_workers_per_dram_bank=readers, **sizes) for each in depths)
        else:
            configs = (self._with_blocks(part, each, chip) for part in self._partitions(chip) for each in depths)
        return [[[self.but(program_config=config)] for config in configs if config]]

    def _readers(self, chip: Chip) -> int:
        """Two keep up with a bank, so a third is only for columns that two cannot share."""
        return self.product.readers(chip)[:2][-1]

    @property
    def _is_for_banks(self) -> bool:
        return self.input_tensor_b.memory.is_sharded and self.product.is_one_row

    def shardings(self, chip: Chip) -> Iterable[Memory]:
        if self._is_for_banks:
            return [width_shards(self.product.n, ceil_div(self.product.n, chip.cores), chip)]
        parts = (part for part in self._partitions(chip) if isinstance(part, Multicast) and part.fuse_batch)
        return [part.result_shards(self.product) for part in parts]

    def arrangements(self, chip: Chip) -> Iterable[Mapping[int, Memory]]:
        """Beside the banks, a block is at most a shard deep: the most cores that still hold a deep one each."""
        k = self.product.k
        if not self._is_for_banks:
            return [{0: memory} for memory in self._operand_shards(chip)]
        readers = self._readers(chip)
        cores = chip.cores - (readers > 1) * readers * chip.dram_banks
        widths = [width for width in _divisors(k, k) if k // width <= cores]
        deep = (width for width in widths if _divisors(width, BANK_DEPTH_LIMITS[-2])[-1] >= BANK_DEPTH_LIMITS[2])
        return [{0: width_shards(k, next(deep, widths[0]), chip)}]

    def _operand_shards(self, chip: Chip) -> list[Memory]:
        """Whole rows of A on each core, or equal parts of them on each row of cores."""
        batch, m, k, _, is_b_batched = self.product
        if is_b_batched or self.transpose_a or batch * m == 1:
            return []
        rows, across = batch * m, _divisors(k, chip.grid[0])[-1]
        height, block = ceil_div(rows, chip.cores), ceil_div(rows, chip.grid[1])
        down = ceil_div(rows, block)
        in_blocks = Memory("l1", "block", (across, down), across * down, (block * TILE, k // across * TILE))
        in_rows = Memory("l1", "height", chip.grid, ceil_div(rows, height), (height * TILE, k * TILE))
        return [in_blocks, in_rows] if rows > chip.cores // 2 else [in_blocks]

    def _partitions(self, chip: Chip) -> Iterator[InSubblocks]:
        """Ways to divide the result among the cores, whose blocks are still to be chosen."""
        product, a, result = self.product, self.input_tensor_a.memory, self.result.memory
        fuse_batch = product.batch == 1 or not (product.is_b_batched or self.transpose_a)
        rows, columns = product.m * product.batch if fuse_batch else product.m, product.n
        if self._bias and in_shards(self._bias):  # the result is computed where its bias lies
            result = self._bias.memory
        sizes = {
            "block": zip(_shares(rows, chip.grid[1]), _shares(columns, chip.grid[0])),
            "width": ((rows, share) for share in (*_shares(columns, chip.cores), ceil_div(2 * columns, chip.cores))),
            "height": ((share, columns) for share in _shares(rows, chip.cores)),
        }
        if self.input_tensor_b.memory.is_sharded:
            across = ceil_div(columns, min(chip.grid[0], chip.dram_banks))
            sizes = {"block": ((share, across) for share in _shares(rows, chip.grid[1]))}
        parts = [(sharding, size) for sharding, each in sizes.items() for size in dict.fromkeys(each)]
        if result.is_sharded:
            parts = [(result.sharding, (result.shard[0] // TILE, result.shard[1] // TILE))]
        elif a.is_sharded:
            parts = [(kind, (a.shard[0] // TILE, width)) for kind, (_, width) in parts if kind == a.sharding]
        for sharding, (height, width) in parts:
            if sharding == "block":
                grid = max(ceil_div(columns, width), a.grid[0]), ceil_div(rows, height)
                yield GridConfig(**_part(grid, height, width), fuse_batch=fuse_batch)
            else:
                yield LineConfig(
                    **_part(chip.grid, height, width), fuse_batch=fuse_batch, mcast_in0=sharding == "width"
                )
        if product.is_b_batched:
            for height in _divisors(product.m, product.m)[:6]:
                yield BatchedConfig(**_part(chip.grid, height, columns))

    def _with_blocks(self, part: InSubblocks, depth: int, chip: Chip) -> InSubblocks | None:
        """Add the block that fits and reads the operands least often, and its largest subblock."""
        (height, width), is_sharded, room = part.block, self.result.memory.is_sharded, self._room
        blocks = _blocks(height, width, is_sharded) if isinstance(part, Multicast) else [(height, width)]
        budget = chip.l1_usable_bytes * L1_SHARE
        if self.input_tensor_b.memory.is_sharded:
            blocks = [(rows, width) for rows in reversed(_divisors(height, height))]
            budget = chip.l1_usable_bytes * BANK_L1_SHARE
        block = next((block for block in blocks if self._buffer_bytes(block, depth) <= budget), None)
        if block is None:
            return None
        subblocks = [(h, w) for h in _divisors(block[0], room) for w in _divisors(block[1], room // h)]
        h, w = max((each for each in subblocks if not is_sharded or each[0] == 1 or each[1] == width), key=math.prod)
        sides: dict[str, Any] = (
            {"out_block_h": block[0], "out_block_w": block[1]} if isinstance(part, Multicast) else {}
        )
        return dataclasses.replace(part, in0_block_w=depth, out_subblock_h=h, out_subblock_w=w, **sides)

    def cost(self, machine: Machine) -> Cost:
        batch, m, k, n = (max(1, side) for side in self.product[:4])
        if math.prod(self.input_tensor_b.shape[:-2]) == 1 and getattr(self.program_config, "fuse_batch", True):
            batch, m = 1, batch * m
        config = self.program_config or _default_config(machine.chip, batch, m, k, n, self.input_tensor_a)
        cost = self._product_cost(machine, config, batch, m, k, n)
        if not self.activation or self.program_config:
            return cost
        kernel = stream(
            machine, [self.result], [self.result]
        )  # without a config, the activation is a program of its own
        per_tile = machine.constants.vector_tile_cycles + activation_cycles(machine, [self.activation])
        kernel.compute = kernel.steps * per_tile
        return in_sequence([cost, kernel.finish()])

    def _product_cost(self, machine: Machine, config: MatmulConfig, batch: int, m: int, k: int, n: int) -> Cost:
        a, b, result = self.input_tensor_a, self.input_tensor_b, self.result
        fidelity = "HiFi4" if a.dtype == "float32" else "LoFi" if self.program_config else "HiFi2"
        arithmetic, flops = self.compute_settings.arithmetic(fidelity), 2 * result.size * self._depth
        per_m, per_n, (block_h, block_w) = config.per_core_M, config.per_core_N, config.block
        if isinstance(config, InSubblocks):
            subblock, beside_banks = (config.out_subblock_h, config.out_subblock_w), False
            subblock = subblock if all(subblock) else arithmetic.subblock(block_h, block_w)
        else:  # the cores next to the banks do the work, whatever cores keep the result
            per_n = block_w = ceil_div(n, machine.chip.dram_banks * getattr(config, "num_workers_per_dram_bank", 1))
            # The subblock need not divide the block, whose width the number of banks dictates.
            subblock, beside_banks = (1, ceil_div(per_n, ceil_div(per_n, arithmetic.room))), True
        across = ceil_div(n, per_n)
        if isinstance(config, BatchedConfig):  # each core fetches its own operands, and the batch is spread over them
            down, sharing = ceil_div(batch * m, per_m), False
            cores = min(math.prod(config.compute_with_storage_grid_size), down * across)
            rounds = ceil_div(down * across, cores)
        else:
            down, sharing = ceil_div(m, per_m), True
            cores = min(machine.cores, down * across)
            rounds = batch * ceil_div(down * across, cores)
        passes_a, passes_b = ceil_div(per_n, block_w), ceil_div(per_m, block_h)
        blocks, k_steps = rounds * passes_a * passes_b, ceil_div(k, config.in0_block_w)

        kernel = Kernel(machine, cores, cores=cores)
        kernel.steps = blocks * k_steps
        kernel.serial = (blocks - 1) * machine.constants.output_block_cycles
        spill = TILE_BYTES["float32" if arithmetic.wide else "bfloat16"] / PACK_BYTES_PER_CYCLE
        product = arithmetic.product_cycles(machine, a.dtype, b.dtype, subblock)
        # Partial sums leave the accumulator after each step along k. That hides behind the products, unlike reloading.
        per_tile = max(k * product, k_steps * spill) + (0 if arithmetic.packer_adds else (k_steps - 1) * spill / 2)
        per_tile += machine.constants.tile_pass_cycles * (len(self.sources) - 1) / 2
        if self.program_config:
            per_tile += activation_cycles(machine, [self.activation])
        kernel.compute = rounds * per_m * per_n * per_tile

        own_b = beside_banks or not sharing
        send_a = send_cycles(machine, a, rounds * passes_a * per_m * k, kernel.steps, across if sharing else 1)
        b_tiles = rounds * passes_b * per_n * k * (1 if sharing else ceil_div(per_m, m))
        if beside_banks:
            send_b = b_tiles * TILE_BYTES[b.dtype] / machine.links.noc_bytes_per_cycle
        else:
            send_b = send_cycles(machine, b, b_tiles, kernel.steps, 1 if own_b else down)
        kernel.reader = max(send_a, send_b)  # they have a NoC each
        if not in_shards(a):
            kernel.count_read(a.memory, size_in_bytes(a) * passes_a * (1 if sharing else across))
        if not in_shards(b):
            uses = batch // max(1, math.prod(b.shape[:-2])) * (1 if sharing else ceil_div(m, per_m))
            is_far = b.memory.is_sharded and not beside_banks  # tile by tile, it is read no faster than interleaved
            kernel.count_read(DRAM if is_far else b.memory, size_in_bytes(b) * passes_b * max(1, uses))
        if bias := self._bias:
            kernel.serial += send_cycles(machine, bias, per_n, 1, down)
            kernel.count_read(bias.memory, size_in_bytes(bias))
        if beside_banks or not in_shards(result):
            kernel.write(result, in_flight=AT_ONCE if beside_banks else math.prod(subblock))
        # The last block leaves during its last step along k, and after it.
        cost = kernel.finish(flops, machine.peak_ns(flops, arithmetic.passes), writes_last=(1 - 1 / k_steps) / blocks)
        senders = a.memory.cores if in_shards(a) and not beside_banks else 0
        return cost._replace(cores=max(cost.cores, senders))


class Linear(Matmul, name="ttnn.linear"):
    bias: TensorSpec | None = None  # one row
    kinship = Kinship.RESIDUAL


def _tile(spec: TensorSpec) -> int:
    return TILE_BYTES[spec.dtype]


def _part(grid: tuple[int, int], height: int, width: int) -> dict[str, Any]:
    unchosen = {"in0_block_w": 1, "out_subblock_h": 0, "out_subblock_w": 0}
    return {"compute_with_storage_grid_size": grid, "per_core_M": height, "per_core_N": width, **unchosen}


def _shares(tiles: int, cores: int) -> tuple[int, int]:
    """The least that a core can take, and a little more where that divides better into blocks."""
    least = ceil_div(tiles, cores)
    return least, round_up(least, 4) if least > 8 else least


@functools.lru_cache(maxsize=1 << 10)
def _divisors(number: int, limit: int) -> list[int]:
    return [divisor for divisor in range(1, min(number, limit) + 1) if number % divisor == 0]


@functools.lru_cache(maxsize=1 << 10)
def _blocks(height: int, width: int, is_sharded: bool) -> list[tuple[int, int]]:
    """From those that read the operands least often."""
    blocks = [
        (h, w) for h in _divisors(height, 64) for w in _divisors(width, 64) if not is_sharded or h == 1 or w == width
    ]
    return sorted(blocks, key=lambda block: 1 / block[0] + 1 / block[1])


def _default_config(chip: Chip, batch: int, m: int, k: int, n: int, a: TensorSpec) -> MatmulConfig:
    """Close to what ttnn picks when it is given no program config."""
    columns, rows = chip.grid
    step = k // columns if k % columns == 0 else 1
    if in_shards(a):
        per_m, step = (ceil_div(side, TILE) for side in a.memory.shard)
        per_n = ceil_div(n, {"height": 1, "width": a.memory.cores, "block": a.memory.grid[0]}[a.memory.sharding])
    elif max(m, n) > NARROW_RATIO * min(m, n) or min(m, n) == 1:
        per_m, per_n = (m, ceil_div(n, chip.cores)) if n > m else (ceil_div(m, chip.cores), n)
        step = 2 - k % 2
    else:
        per_m, per_n = ceil_div(m, rows), ceil_div(n, columns)
    height, width = (ceil_div(side, ceil_div(side, DEFAULT_BLOCK_TILES)) for side in (per_m, per_n))
    sizes = _part(chip.grid, per_m, per_n)
    sizes |= {"in0_block_w": step, "out_block_h": height, "out_block_w": width}
    return BatchedConfig(**sizes) if in_shards(a) and batch > 1 else GridConfig(**sizes)
