"""The ops of a kernel's threads, by their names in a binary. The classes of the ttkernel dialect derive from these."""

import operator
from collections.abc import Callable
from typing import NamedTuple

from ttc.hardware.kernels.tile_math import TILE_OPS

THREADS = ("reader", "compute", "writer")
BLOCKS = "blocks"  # in a thread's place: the one description of the work, from which the threads are made
_MOVERS, _COMPUTE = ("reader", "writer"), ("compute",)
_MOVES, _MATH, _ANYWHERE = (*_MOVERS, BLOCKS), (*_COMPUTE, BLOCKS), (*THREADS, BLOCKS)
LOOP = "scf.for"
PARALLEL = "parallel"  # a loop whose turns the cores share
EACH = "each"  # a loop over the tiles of a block, in any order
LOOPS = (LOOP, PARALLEL, EACH)
READ_AT, WRITE_AT = "noc_async_read_tile_at", "noc_async_write_tile_at"
COPIES, PRODUCTS = ("copy_tile", "transpose_tile"), ("matmul_tiles", "matmul_block")
PACKS = ("pack_tile", "pack_tile_at", "pack_block")
_USUAL_NAMES = {"t": "tensor", "b": "buffer", "o": "out", "s": "semaphore"}


class Signature(NamedTuple):
    """A letter for each operand: `t`ensor, `b`uffer, `s`emaphore, `i`nteger, `d`st register or `o`utput register."""

    operands: str
    threads: tuple[str, ...] = THREADS
    has_result: bool = False
    attributes: tuple[str, ...] = ()  # each is a list of integers
    names: str = ""  # of the operands, with spaces between, where the usual ones do not serve

    @property
    def fields(self) -> list[str]:
        usual = [_USUAL_NAMES.get(kind) or "abc"[index] for index, kind in enumerate(self.operands) if not self.names]
        return self.names.split() or usual


ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.divui": operator.floordiv,
    "arith.remui": operator.mod,
    # Without a branch, so that they take arrays too.
    "arith.minsi": lambda a, b: (a + b - abs(a - b)) // 2,
    "arith.maxsi": lambda a, b: (a + b + abs(a - b)) // 2,
}

LANEWISE = {name: Signature("d" * op.operands + "o", _MATH) for name, op in TILE_OPS.items()}
# Their code is an instruction or two, where the other lanewise ops take dozens; relu's also tests for NaN.
SHORT = {name for name, op in TILE_OPS.items() if op.instructions <= 4} - {"relu_tile"}

SIGNATURES: dict[str, Signature] = {
    LOOP: Signature("iii", _ANYWHERE, has_result=True),  # its result is the counter
    **dict.fromkeys((PARALLEL, EACH), Signature("iii", (BLOCKS,), has_result=True)),
    **dict.fromkeys(ARITHMETIC, Signature("ii", _ANYWHERE, has_result=True)),
    "core_index": Signature("", has_result=True),
    # This core's part of so many pieces of work.
    **dict.fromkeys(("work_begin", "work_end"), Signature("i", has_result=True, names="count")),
    "tile_id": Signature("tii", has_result=True, names="tensor row column"),
    # Which tile of a tensor serves a tile of `domain`, when the tensor is seen as `view`, cut, and broadcast.
    "source_tile": Signature("i", has_result=True, attributes=("domain", "view", "start", "extent"), names="tile"),
    **dict.fromkeys(("cb_reserve_back", "cb_push_back"), Signature("bi", names="buffer count")),
    **dict.fromkeys(("cb_wait_front", "cb_pop_front"), Signature("bi", names="buffer count")),
    **{f"noc_async_{way}_tile": Signature("itb", _MOVERS, names="tile tensor buffer") for way in ("read", "write")},
    **dict.fromkeys(("noc_async_read_barrier", "noc_async_write_barrier"), Signature("", _MOVERS)),
    # Copy the first row, or column, of the reserved tile over the others.
    **dict.fromkeys(("spread_first_row", "spread_first_column"), Signature("b", _MOVERS)),
    **{f"tile_regs_{step}": Signature("", _COMPUTE) for step in ("acquire", "commit", "wait", "release")},
    "copy_tile": Signature("bio", _MATH, names="buffer tile out"),
    "pack_tile": Signature("db", _COMPUTE),
    "read_tile_value": Signature("bii", _COMPUTE, True, names="buffer row column"),  # the bits, in the front tile
    "fill_tile": Signature("io", _MATH, names="bits out"),
    # A tile of the int32 tensor of shape `domain` that starts at `start` and grows by `steps` along its dimensions.
    "iota_tile": Signature("io", _MATH, attributes=("domain", "start", "steps"), names="tile out"),
    # These four work in place. A reduction leaves its results in the first column, and nothing useful beside it.
    "matmul_tiles": Signature("bbiid", _COMPUTE, names="left right left_tile right_tile total"),
    **dict.fromkeys(("sfpu_reduce_row_sum", "sfpu_reduce_row_max"), Signature("d", _MATH)),
    "sfpu_add_bcast_col": Signature("dd", _MATH),
    # These reach any tile of a block in a buffer. A negative tile of a tensor reads as zeros, and is not written.
    **dict.fromkeys((READ_AT, WRITE_AT), Signature("itbi", _MOVES, names="tile tensor buffer at")),
    **dict.fromkeys(("spread_first_row_at", "spread_first_column_at"), Signature("bi", _MOVES, names="buffer at")),
    "transpose_tile": Signature("bio", _MATH, names="buffer tile out"),
    "pack_tile_at": Signature("dbi", _MATH, names="a buffer at"),
    "read_value_at": Signature("biii", _MATH, True, names="buffer tile row column"),
    # Adds a column of `left` times a row of `right` to the first registers. `subblock` is their height and width, the
    # step between the tiles of the column, and whether each tile of the row is transposed.
    "matmul_block": Signature("bbii", _MATH, attributes=("subblock",), names="left right left_tile right_tile"),
    # Writes those registers, or adds them to what is there. `subblock` ends with the step between its rows.
    "pack_block": Signature("bii", _MATH, attributes=("subblock",), names="buffer at adds"),
    "pack_fence": Signature("b", _COMPUTE),  # what was packed into scratch may be read after this
    # These cost nothing on a core: the compiler checks them for every piece of work.
    "require_within": Signature("ii", (BLOCKS,), names="index count"),
    "require_whole_tiles": Signature("i", (BLOCKS,), names="start"),
    "new_scratch": Signature("b", (BLOCKS,)),
    "needs_zero_padding": Signature("t", (BLOCKS,)),
    # Cores go by their numbers. A multicast goes from `first` to the other cores of the rectangle that ends at `last`.
    **dict.fromkeys(("semaphore_set", "semaphore_wait"), Signature("si", _MOVERS, names="semaphore count")),
    "semaphore_increment": Signature("si", _MOVERS, names="semaphore core"),
    "semaphore_multicast": Signature("sii", ("reader",), names="semaphore first last"),
    "noc_async_multicast": Signature("biii", ("reader",), names="buffer count first last"),
    **LANEWISE,
}
