"""The ops of a kernel's threads, by their names in a binary. The classes of the ttkernel dialect derive from these."""

import operator
from collections.abc import Callable
from typing import NamedTuple

from ttc.hardware.kernels.tile_math import TILE_OPS

THREADS = ("reader", "compute", "writer")
_MOVERS, _COMPUTE = ("reader", "writer"), ("compute",)
LOOP = "scf.for"
_USUAL_NAMES = {"t": "tensor", "b": "buffer", "o": "out"}


class Signature(NamedTuple):
    """A letter for each operand: `t`ensor, `b`uffer, `i`nteger, a `d`st register that is read, or the `o`utput one."""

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
}

LANEWISE = {name: Signature("d" * op.operands + "o", _COMPUTE) for name, op in TILE_OPS.items()}
# Their code is an instruction or two, where the other lanewise ops take dozens; relu's also tests for NaN.
SHORT = {name for name, op in TILE_OPS.items() if op.instructions <= 4} - {"relu_tile"}

SIGNATURES: dict[str, Signature] = {
    LOOP: Signature("iii", has_result=True),  # its result is the counter
    **dict.fromkeys(ARITHMETIC, Signature("ii", has_result=True)),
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
    "copy_tile": Signature("bio", _COMPUTE, names="buffer tile out"),
    "pack_tile": Signature("db", _COMPUTE),
    "read_tile_value": Signature("bii", _COMPUTE, True, names="buffer row column"),  # the bits, in the front tile
    "fill_tile": Signature("io", _COMPUTE, names="bits out"),
    # A tile of the int32 tensor of shape `domain` that starts at `start` and grows by `steps` along its dimensions.
    "iota_tile": Signature("io", _COMPUTE, attributes=("domain", "start", "steps"), names="tile out"),
    # These four work in place. A reduction leaves its results in the first column, and nothing useful beside it.
    "matmul_tiles": Signature("bbiid", _COMPUTE, names="left right left_tile right_tile total"),
    **dict.fromkeys(("sfpu_reduce_row_sum", "sfpu_reduce_row_max"), Signature("d", _COMPUTE)),
    "sfpu_add_bcast_col": Signature("dd", _COMPUTE),
    **LANEWISE,
}
