"""The ops of the ttkernel dialect. Beside them, kernels use `scf.for` and `arith` on 32-bit integers."""

import operator
from collections.abc import Callable
from typing import NamedTuple

THREADS = ("reader", "compute", "writer")
_MOVERS, _COMPUTE = ("reader", "writer"), ("compute",)
LOOP = "scf.for"


class Signature(NamedTuple):
    """A letter for each operand: `t`ensor, `b`uffer, `i`nteger, a `d`st register that is read, or the `o`utput one."""

    operands: str
    threads: tuple[str, ...] = THREADS
    has_result: bool = False
    attributes: tuple[str, ...] = ()  # each is a list of integers


ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.divui": operator.floordiv,
    "arith.remui": operator.mod,
}

# Lane by lane, from DST registers to one. Comparisons give 0 and 1 in their operands' format.
_LANEWISE = {
    "do": "copy_dest_values abs_tile negative_tile relu_tile round_bf16_tile typecast_to_int32_tile "
    "typecast_to_fp32_tile exp_tile expm1_tile log_tile log1p_tile sqrt_tile rsqrt_tile recip_tile sin_tile cos_tile "
    "tanh_tile sigmoid_tile silu_tile gelu_tile gelu_tanh_tile erf_tile erfc_tile floor_tile ceil_tile",
    "ddo": "add_binary_tile sub_binary_tile mul_binary_tile div_binary_tile power_binary_tile binary_max_tile "
    "binary_min_tile eq_binary_tile ne_binary_tile lt_binary_tile le_binary_tile add_int_tile sub_int_tile "
    "mul_int_tile binary_max_int32_tile binary_min_int32_tile eq_int32_tile ne_int32_tile lt_int32_tile le_int32_tile "
    "bitwise_and_binary_tile bitwise_or_binary_tile bitwise_xor_binary_tile binary_left_shift_tile "
    "binary_right_shift_tile binary_logical_right_shift_tile",
    "dddo": "where_tile where_int32_tile",
}
LANEWISE = {name: Signature(operands, _COMPUTE) for operands, names in _LANEWISE.items() for name in names.split()}

# One or two instructions of the vector unit. The other lanewise ops take dozens.
SHORT = {
    *("copy_dest_values", "abs_tile", "negative_tile", "add_int_tile", "sub_int_tile"),
    *(f"{name}_binary_tile" for name in ("add", "sub", "mul", "bitwise_and", "bitwise_or", "bitwise_xor")),
    *("binary_left_shift_tile", "binary_logical_right_shift_tile"),
}

SIGNATURES: dict[str, Signature] = {
    LOOP: Signature("iii", has_result=True),  # its result is the counter
    **dict.fromkeys(ARITHMETIC, Signature("ii", has_result=True)),
    "core_index": Signature("", has_result=True),
    # This core's part of so many pieces of work.
    **dict.fromkeys(("work_begin", "work_end"), Signature("i", has_result=True)),
    "tile_id": Signature("tii", has_result=True),  # of a row and a column of tiles
    # Which tile of a tensor serves a tile of `shape`, when the tensor is seen as `view`, cut, and broadcast.
    "source_tile": Signature("i", has_result=True, attributes=("shape", "view", "start", "extent")),
    **dict.fromkeys(("cb_reserve_back", "cb_push_back", "cb_wait_front", "cb_pop_front"), Signature("bi")),
    **dict.fromkeys(("noc_async_read_tile", "noc_async_write_tile"), Signature("itb", _MOVERS)),
    **dict.fromkeys(("noc_async_read_barrier", "noc_async_write_barrier"), Signature("", _MOVERS)),
    # Copy the first row, or column, of the reserved tile over the others.
    **dict.fromkeys(("spread_first_row", "spread_first_column"), Signature("b", _MOVERS)),
    **{f"tile_regs_{step}": Signature("", _COMPUTE) for step in ("acquire", "commit", "wait", "release")},
    "copy_tile": Signature("bio", _COMPUTE),
    "pack_tile": Signature("db", _COMPUTE),
    "read_tile_value": Signature("bii", _COMPUTE, has_result=True),  # the bits at a row and column of the front tile
    "fill_tile": Signature("io", _COMPUTE),
    # A tile of the int32 tensor of `shape` that starts at `start` and grows by `steps` along its dimensions.
    "iota_tile": Signature("io", _COMPUTE, attributes=("shape", "start", "steps")),
    # These four work in place. A reduction leaves its results in the first column, and nothing useful beside it.
    "matmul_tiles": Signature("bbiid", _COMPUTE),
    **dict.fromkeys(("sfpu_reduce_row_sum", "sfpu_reduce_row_max"), Signature("d", _COMPUTE)),
    "sfpu_add_bcast_col": Signature("dd", _COMPUTE),
    **LANEWISE,
}
