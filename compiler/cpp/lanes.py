"""Chains of simple ops as one loop of SFPI vector code, whose values stay in the vector unit's registers."""

from collections.abc import Collection

from ttc.compiler.cpp.thread import mapped, word
from ttc.hardware.costs.constants import VECTOR_ROWS_PER_TILE
from ttc.hardware.kernels.ir import Instruction, corner_map
from ttc.hardware.kernels.tile_math import FROM_BITS, LOOSE_PRODUCT, TO_BITS

# The vector unit's own comparisons subtract, so they overflow on integers and ignore NaN. These work on the bits.
PRELUDE = """#ifdef TRISC_MATH
namespace lanes {
using namespace sfpi;
sfpi_inline vFloat real(vUInt x) { return as<vFloat>(x); }
sfpi_inline vUInt bits(vFloat x) { return as<vUInt>(x); }
sfpi_inline vUInt negated(vUInt x) { return vUInt(0u) - x; }
sfpi_inline vUInt choose(vUInt test, vUInt yes, vUInt no) { v_if (test != 0) { no = yes; } v_endif; return no; }
sfpi_inline vUInt is_set(vUInt x) { return (x | negated(x)) >> 31; }
sfpi_inline vUInt is_less(vUInt a, vUInt b) { vUInt d = a - b; return (d ^ ((a ^ b) & (d ^ a))) >> 31; }
sfpi_inline vUInt is_nan(vUInt x) { return (vUInt(0x7f800000u) - ((x << 1) >> 1)) >> 31; }
sfpi_inline vUInt truth(vUInt bit) { return negated(bit) & vUInt(0x3f800000u); }
sfpi_inline vUInt flushed(vUInt x) { v_if (((x << 1) >> 24) == 0) { x = (x >> 31) << 31; } v_endif; return x; }
// Integers in the order of the floats: with -0 below 0, and with the two equal.
sfpi_inline vUInt ranked(vUInt x) { return x ^ (negated(x >> 31) >> 1); }
sfpi_inline vUInt valued(vUInt x) { x = flushed(x); return ranked(x) + (x >> 31); }
sfpi_inline vUInt unordered(vUInt a, vUInt b) { return is_nan(a) | is_nan(b); }
sfpi_inline vUInt float_ne(vUInt a, vUInt b) {
  vUInt nan = is_nan(a);
  a = valued(a);
  return nan | is_set(a ^ valued(b));
}
template <bool or_equal>
sfpi_inline vUInt float_less(vUInt a, vUInt b) {
  vUInt nan = unordered(a, b);
  a = valued(a);
  b = valued(b);
  if constexpr (or_equal) { return (is_less(b, a) | nan) ^ vUInt(1u); } else { return is_less(a, b) & ~nan; }
}
template <bool largest>
sfpi_inline vUInt extreme(vUInt a, vUInt b) {
  a = ranked(a);
  b = ranked(b);
  vUInt chosen = ranked(largest ? choose(is_less(a, b), b, a) : choose(is_less(a, b), a, b));
  return choose(unordered(ranked(a), ranked(b)), vUInt(0x7fc00000u), flushed(chosen));
}
sfpi_inline vUInt relu(vUInt x) { return choose((x >> 31) & ~is_nan(x), vUInt(0u), flushed(x)); }
sfpi_inline vUInt shift_right(vUInt x, vUInt count) {
  vUInt sign = negated(x >> 31);
  return ((x ^ sign) >> count) ^ sign;
}
sfpi_inline vUInt round_bf16(vUInt x) {  // to nearest, ties to even
  vUInt rounded = flushed(x) + vUInt(0x7fffu) + ((x << 15) >> 31);
  return (choose(is_nan(x), vUInt(0x7fc00000u), rounded) >> 16) << 16;
}
// A tile is four faces of 16 x 16. Vector i is the even or the odd columns of four rows of a face.
template <uint32_t down, uint32_t across>
sfpi_inline vUInt iota(uint32_t corner, uint32_t i) {
  const uint32_t row = (i >> 4) * 16 + ((i >> 1) & 3) * 4, column = ((i >> 3) & 1) * 16 + (i & 1);
  vUInt lane = as<vUInt>(vInt(vConstTileId)), value = vUInt(corner + row * down + column * across);  // 0, 2, 4, ...
  v_if ((lane & 2) != 0) { value += vUInt(2 * across); } v_endif;
  v_if ((lane & 4) != 0) { value += vUInt(4 * across); } v_endif;
  v_if ((lane & 8) != 0) { value += vUInt(8 * across); } v_endif;
  v_if ((lane & 16) != 0) { value += vUInt(down); } v_endif;
  v_if ((lane & 32) != 0) { value += vUInt(2 * down); } v_endif;
  return value;
}
template <typename Body>
inline void each_vector(uint32_t tile, Body body) {
  _llk_math_eltwise_unary_sfpu_params_([&] {
#pragma GCC unroll 0
    for (uint32_t i = 0; i < 32; i++) { body(i); dst_reg++; }
  }, tile, VectorMode::None);
}
}  // namespace lanes
using namespace lanes;
#endif"""

# These need at most two registers beside their operands.
_LIGHT = {
    "copy_dest_values": "{0}",
    FROM_BITS: "{0} << 16",
    TO_BITS: "{0}",
    "abs_tile": "({0} << 1) >> 1",
    "negative_tile": "{0} ^ vUInt(0x80000000u)",
    "add_binary_tile": "bits(real({0}) + real({1}))",
    "sub_binary_tile": "bits(real({0}) - real({1}))",
    **dict.fromkeys(("mul_binary_tile", LOOSE_PRODUCT), "bits(real({0}) * real({1}))"),
    "add_int_tile": "{0} + {1}",
    "sub_int_tile": "{0} - {1}",
    "bitwise_and_binary_tile": "{0} & {1}",
    "bitwise_or_binary_tile": "{0} | {1}",
    "bitwise_xor_binary_tile": "{0} ^ {1}",
    "binary_left_shift_tile": "{0} << {1}",
    "binary_logical_right_shift_tile": "{0} >> {1}",
}
# These get the registers to themselves.
_HEAVY = {
    "relu_tile": "lanes::relu({0})",
    "round_bf16_tile": "round_bf16({0})",
    "binary_right_shift_tile": "shift_right({0}, {1})",
    "binary_max_tile": "extreme<true>({0}, {1})",
    "binary_min_tile": "extreme<false>({0}, {1})",
    "binary_max_int32_tile": "choose(is_less({0}, {1}), {1}, {0})",
    "binary_min_int32_tile": "choose(is_less({0}, {1}), {0}, {1})",
    "eq_binary_tile": "truth(float_ne({0}, {1}) ^ vUInt(1u))",
    "ne_binary_tile": "truth(float_ne({0}, {1}))",
    "lt_binary_tile": "truth(float_less<false>({0}, {1}))",
    "le_binary_tile": "truth(float_less<true>({0}, {1}))",
    "eq_int32_tile": "is_set({0} ^ {1}) ^ vUInt(1u)",
    "ne_int32_tile": "is_set({0} ^ {1})",
    "lt_int32_tile": "is_less({0}, {1})",
    "le_int32_tile": "is_less({1}, {0}) ^ vUInt(1u)",
    "where_tile": "choose({0} << 1, {1}, {2})",
    "where_int32_tile": "choose({0}, {1}, {2})",
}
VECTOR_OPS = {*_LIGHT, *_HEAVY, "fill_tile", "iota_tile"}
_MOST_HELD = 4  # of eight registers; SFPI cannot spill


class Chain:
    """The body of one loop. A DST register's value is in DST, in a variable that is yet to be stored, or a number."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._held: dict[int, str] = {}
        self._numbers: dict[int, int | str] = {}

    def add(self, instruction: Instruction, live: Collection[int]) -> None:
        """`live` are the DST registers that are read after this op."""
        name, (*operands, target) = instruction.name, instruction.operands
        if name == "fill_tile":
            self._held.pop(target, None)
            self._numbers[target] = operands[0]
            return
        sources = instruction.of_kind("d")
        others = [register for register in self._held if register not in sources]
        for register in others[: max(0, len(others) + len(sources) - _MOST_HELD)] if name in _LIGHT else others:
            self._store(register)
        variable = f"x{len(self.lines)}"
        self.lines.append(f"vUInt {variable} = {self._expression(instruction)};")
        self._held = {
            register: held for register, held in self._held.items() if register in live and register != target
        }
        self._numbers.pop(target, None)
        self._held[target] = variable
        if name == "mul_binary_tile":  # or the compiler would merge it with an addition, and round only once
            self._store(target)
        elif name == TO_BITS:  # where the packer finds a 16-bit integer
            self._store(target, ".mode<sfpi::DataLayout::HI16>()")

    def _expression(self, instruction: Instruction) -> str:
        name, operands = instruction.name, instruction.operands
        if name == "iota_tile":
            down, across = map(word, instruction.attributes[2][-2:])
            return f"iota<{down}, {across}>({mapped(corner_map(*instruction.attributes), operands[0])}, i)"
        values = [self._value(register) for register in operands[:-1]]
        if name in _LIGHT and "shift" in name and (count := self._numbers.get(operands[1])) in range(32):
            values[1] = str(count)
        return (_LIGHT.get(name) or _HEAVY[name]).format(*values)

    def _value(self, register: int) -> str:
        if register in self._numbers:
            return f"vUInt({word(self._numbers[register])})"
        return self._held.get(register, f"vUInt(dst_reg[{register * VECTOR_ROWS_PER_TILE}])")

    def _store(self, register: int, mode: str = "") -> None:
        self.lines.append(f"dst_reg[{register * VECTOR_ROWS_PER_TILE}]{mode} = {self._value(register)};")
        self._held.pop(register, None)

    def finish(self, live: Collection[int]) -> list[str]:
        for register in [*self._held, *self._numbers]:
            if register in live:
                self._store(register)
        return self.lines
