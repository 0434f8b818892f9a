"""The compute thread: vector code for chains of simple ops, and the library's functions for the rest."""

from collections.abc import Sequence
from typing import NamedTuple

from ttc.compiler.cpp.lanes import PRELUDE, VECTOR_OPS, Chain
from ttc.compiler.cpp.thread import ThreadWriter
from ttc.hardware.arithmetic import FUNCTIONS, KERNEL_API, UNARY, Tile
from ttc.hardware.kernels.ir import DST_REGISTERS, Instruction, walk
from ttc.hardware.kernels.ops import COPIES, LOOP, PACKS, PRODUCTS, SIGNATURES
from ttc.hardware.targets import FACE


class _Function(NamedTuple):
    """`a` is the operand and the result; or `a` and `b` are the operands, and `c` is the result."""

    header: str
    statements: str


def _typecast(source: str, result: str) -> _Function:
    formats = f"<uint32_t(DataFormat::{source}), uint32_t(DataFormat::{result})>"
    return _library(Tile("typecast_tile", "eltwise_unary/typecast", formats), "a")


def _reduce(kind: str) -> _Function:
    form = f"PoolType::{kind}, DataFormat::Float32"
    return _Function(KERNEL_API, f"sfpu_reduce_init<{form}>(); sfpu_reduce<{form}, ReduceDim::REDUCE_ROW>(a);")


def _root(name: str, is_reciprocal: str, of_zero: str) -> _Function:
    """The library's iteration, with our own tests for zero and negative numbers: ttsim does not model its own."""
    return _Function(
        f"eltwise_unary/{name}",
        f"""{name}_tile_init();
#ifdef TRISC_MATH
  each_vector(a, [](uint32_t) __attribute__((always_inline)) {{
    vUInt root = bits(ckernel::sfpu::_calculate_sqrt_body_<false, {is_reciprocal}, true>(dst_reg[0]));
    vUInt x = flushed(vUInt(dst_reg[0]));
    root = choose((x >> 31) | is_nan(x), vUInt(0x7fc00000u), root);
    dst_reg[0] = choose(x << 1, root, {of_zero});
  }});
#endif""",
    )


def _library(tile: Tile, operands: str) -> _Function:
    return _Function(tile.header, f"{tile.name}_init{tile.template}(); {tile.name}{tile.template}({operands});")


# The library multiplies the other columns by zero, which makes a NaN of an infinity. So they are cleared first.
_ADD_FIRST_COLUMN = """fill_tile_init();
#ifdef TRISC_MATH
  each_vector(b, [](uint32_t) __attribute__((always_inline)) {
    dst_reg[0] = choose(as<vUInt>(vInt(vConstTileId)) & 14, vUInt(0u), vUInt(dst_reg[0]));
  });
#endif
  sfpu_add_bcast_col_init(); sfpu_add_bcast_col(a, b);"""
_FUNCTIONS = {
    **{
        tile.name: _library(tile, "a" if name in UNARY else "a, b, c")
        for name, function in FUNCTIONS.items()
        for tile in (function.on_floats, function.on_integers)
        if tile and tile.header
    },
    **{
        f"{name}_tile": _Function("eltwise_unary/rounding", f"rounding_op_tile_init(); {name}_tile(a);")
        for name in ("floor", "ceil")
    },
    "round_tile": _Function("eltwise_unary/rounding", "rounding_op_tile_init(); round_tile(a, 0);"),
    "log2_tile": _Function(KERNEL_API, "log_with_base_tile_init(); log_with_base_tile<false, true>(a, 0x3fb8aa3bu);"),
    "sqrt_tile": _root("sqrt", "false", "x"),
    "rsqrt_tile": _root("rsqrt", "true", "x | vUInt(0x7f800000u)"),
    "typecast_to_int32_tile": _typecast("Float32", "Int32"),
    "typecast_to_fp32_tile": _typecast("Int32", "Float32"),
    "mul_int_tile": _Function(
        "mul_int_sfpu", "mul_int_tile_init<DataFormat::Int32>(); mul_int_tile<DataFormat::Int32>(a, b, c);"
    ),
    "sfpu_reduce_row_sum": _reduce("SUM"),
    "sfpu_reduce_row_max": _reduce("MAX"),
    "sfpu_add_bcast_col": _Function("sfpu_binary_bcast", _ADD_FIRST_COLUMN),
}
# The ops of block kernels, which have many of each, are out of line too.
_BLOCK_FUNCTIONS = {
    "copy_tile": """(uint32_t buffer, uint32_t tile, uint32_t out) {
  reconfig_data_format_srca(buffer); copy_init(buffer); copy_tile(buffer, tile, out);""",
    "transpose_tile": """(uint32_t buffer, uint32_t tile, uint32_t out) {
  reconfig_data_format_srca(buffer); transpose_init(buffer); transpose_tile(buffer, tile, out);""",
    "pack_tile_at": """(uint32_t a, uint32_t buffer, uint32_t at) {
  pack_reconfig_data_format(buffer); pack_tile<true>(a, buffer, at);""",
    "pack_block": """(uint32_t buffer, uint32_t at, uint32_t adds, uint32_t height, uint32_t width, uint32_t step) {
  pack_reconfig_data_format(buffer);
  if (adds) pack_reconfig_l1_acc(1);
  for (uint32_t row = 0; row < height; row++) {
    for (uint32_t i = 0; i < width; i++) pack_tile<true>(row * width + i, buffer, at + row * step + i);
  }
  if (adds) pack_reconfig_l1_acc(0);""",
    # A push waits for the packer, and the unpacker waits for the push.
    "pack_fence": """(uint32_t buffer) {
  cb_reserve_back(buffer, 1); cb_push_back(buffer, 1); cb_wait_front(buffer, 1); cb_pop_front(buffer, 1);""",
}
_HEADERS = (
    "compute_kernel_hw_startup tile_move_copy reconfig_data_format eltwise_unary/eltwise_unary eltwise_unary/fill"
)


def _in_place(body: Sequence[Instruction]) -> list[Instruction]:
    """The library's functions of one tile overwrite it, so each works on a copy."""
    rewritten = []
    for each in body:
        if each.name in _FUNCTIONS and SIGNATURES[each.name].operands == "do" and len(set(each.operands)) > 1:
            rewritten += [each._replace(name="copy_dest_values"), each._replace(operands=each.operands[1:] * 2)]
        else:
            rewritten.append(each)
    return rewritten


def _live_registers(body: Sequence[Instruction]) -> list[frozenset[int]]:
    """Before each op and after the last, those whose values may yet be read."""
    everything = frozenset(range(DST_REGISTERS))
    live = [everything]
    for each in reversed(body):
        after = frozenset() if each.name == "tile_regs_release" else everything if each.name == LOOP else live[-1]
        live.append(after.difference(each.of_kind("o")).union(each.of_kind("d")))
    return live[::-1]


class ComputeWriter(ThreadWriter):
    def text(self) -> str:
        """Without this name, the library's erf and gelu are only as exact as a bfloat16."""
        return f"#define INP_FLOAT32 1\n{super().text()}"

    def begin(self) -> None:
        self.includes.update(dict.fromkeys(f"compute/{name}" for name in _HEADERS.split()))
        self.definitions[PRELUDE] = None
        # The unpacker and the packer are set up for one format each, and set again only where there are several.
        unpacked = sorted(self.kernel.buffers_of(*COPIES, *PRODUCTS))
        packed = sorted(self.kernel.buffers_of(*PACKS))
        self._multiplies = any(each.name in PRODUCTS for each in walk(self.body))
        self._is_set_for_product = False
        self.includes.update({"compute/matmul": None} if self._multiplies else {})
        self.includes.update({"compute/transpose": None} if self.kernel.buffers_of("transpose_tile") else {})
        self._unpacks_alike, self._packs_alike = (
            len({self.kernel.buffers[index].dtype for index in side}) == 1 for side in (unpacked, packed)
        )
        if packed:
            self.line(f"compute_kernel_hw_startup({(unpacked or packed)[0]}, {packed[0]});")
        elif unpacked:
            self.line(f"compute_kernel_hw_startup({unpacked[0]}, {unpacked[0]});")

    def block(self, body: Sequence[Instruction]) -> None:
        body, chain = _in_place(body), Chain()
        live = _live_registers(body)
        for position, each in enumerate(body):
            if each.name in VECTOR_OPS:
                chain.add(each, live[position + 1])
            else:
                self._loop(chain.finish(live[position]))
                chain = Chain()
                self.statement(each)
        self._loop(chain.finish(live[-1]))

    def _loop(self, lines: Sequence[str]) -> None:
        if lines:
            opening = "each_vector(0, [&](uint32_t i) __attribute__((always_inline)) {"
            for line in (
                "fill_tile_init();",
                "#ifdef TRISC_MATH",
                opening,
                *(f"  {x}" for x in lines),
                "});",
                "#endif",
            ):
                self.line(line)

    def statement(self, instruction: Instruction) -> None:
        """The matrix unit is set up once for the outermost loop that unpacks for nothing but one product."""
        unpacking = [each for each in walk([instruction]) if each.name in (*COPIES, *PRODUCTS)]
        if self._is_set_for_product or [each.name for each in unpacking] != ["matmul_block"]:
            super().statement(instruction)
            return
        (left, right, *_), ((height, width, step, transposed),) = unpacking[0].operands, unpacking[0].attributes
        self.line(f"reconfig_data_format({right}, {left});")
        self.line(f"matmul_block_init({left}, {right}, {transposed}, {width}, {height}, {step});")
        self._is_set_for_product = True
        super().statement(instruction)
        self._is_set_for_product = False

    def tile_op(self, instruction: Instruction) -> None:
        name, operands = instruction.name, instruction.operands
        if name in _BLOCK_FUNCTIONS and (self.kernel.work or name != "copy_tile"):
            self.definitions[f"static __attribute__((noinline)) void run_{name}{_BLOCK_FUNCTIONS[name]}\n}}"] = None
            self.line(f"run_{name}({', '.join(map(str, sum(instruction.attributes, operands)))});")
        elif name == "matmul_block":
            call = "matmul_block({0}, {1}, {2}, {3}, 0, {7}, {5}, {4}, {6});"
            self.line(call.format(*operands, *instruction.attributes[0]))
        elif name == "copy_tile":
            is_set_up = self._unpacks_alike and not self._multiplies
            call = "copy_init({0}); copy_tile({0}, {1}, {2});"
            self.line((call if is_set_up else "reconfig_data_format_srca({0}); " + call).format(*operands))
        elif name == "pack_tile":
            call = "pack_tile({0}, {1});"
            self.line((call if self._packs_alike else "pack_reconfig_data_format({1}); " + call).format(*operands))
        elif name == "matmul_tiles":
            self.line("reconfig_data_format({1}, {0}); matmul_init({0}, {1});".format(*operands))
            self.line("matmul_tiles({}, {}, {}, {}, {});".format(*operands))
        elif name in ("read_tile_value", "read_value_at"):
            self.define(instruction.result, self._value(operands[0], *(0, *operands[1:])[-3:]))
        else:
            self._call(name, operands[1:] if SIGNATURES[name].operands == "do" else operands)

    def _value(self, buffer: int, tile: int | str, row: int | str, column: int | str) -> str:
        place = f"(({row} / {FACE} * 2 + {column} / {FACE}) * {FACE**2} + {row} % {FACE} * {FACE} + {column} % {FACE})"
        if self.kernel.buffers[buffer].dtype != "bfloat16":
            return f"read_tile_value({buffer}, {tile}, {place})"
        return f"read_tile_value({buffer}, {tile}, {place} / 2) >> ({column} % 2 * 16) << 16"

    def _call(self, name: str, registers: Sequence[int]) -> None:
        """Out of line, so that the code holds each function once."""
        header, statements = _FUNCTIONS[name]
        parameters = ", ".join(f"uint32_t {letter}" for letter in "abc"[: len(registers)])
        self.includes[f"compute/{header}"] = None
        self.definitions[f"static __attribute__((noinline)) void run_{name}({parameters}) {{\n  {statements}\n}}"] = (
            None
        )
        self.line(f"run_{name}({', '.join(map(str, registers))});")
