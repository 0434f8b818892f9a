"""What every thread has: integers, loops and circular buffers."""

from collections.abc import Sequence

from ttc.hardware.kernels.ir import Instruction, Kernel, TileMap, source_map, tile_counts
from ttc.hardware.kernels.ops import LOOP

_INTEGERS = {
    "arith.addi": "{0} + {1}",
    "arith.subi": "{0} - {1}",
    "arith.muli": "{0} * {1}",
    "arith.divui": "{0} / {1}",
    "arith.remui": "{0} % {1}",
    "arith.minsi": "{0} < {1} ? {0} : {1}",
    "arith.maxsi": "{0} < {1} ? {1} : {0}",
    "core_index": "core",
    "work_begin": "work_bound(core, {0})",
    "work_end": "work_bound(core + 1, {0})",
}


def word(value: int | str) -> str:
    """As 32 unsigned bits."""
    if isinstance(value, str):
        return f"uint32_t({value})"
    return f"{value}u" if 0 <= value < 1 << 16 else f"{value % (1 << 32):#x}u"


def mapped(tile_map: TileMap, tile: int | str) -> str:
    terms = [
        f"{word(tile)}{f' / {divisor}' * (divisor > 1)} % {count}{f' * {word(step)}' * (step != 1)}"
        for divisor, count, step in tile_map.terms
    ]
    return " + ".join([word(tile_map.offset)] * bool(tile_map.offset or not terms) + terms)


class ThreadWriter:
    def __init__(self, kernel: Kernel, thread: str) -> None:
        self.kernel, self.body = kernel, kernel.thread(thread)
        self.includes: dict[str, None] = {}
        self.definitions: dict[str, None] = {}  # in order, each once
        self._lines: list[str] = []
        self._depth = 1

    def text(self) -> str:
        self.line(f"[[maybe_unused]] const int32_t core = get_absolute_logical_y() * {self.kernel.columns}")
        self.line("    + get_absolute_logical_x();")
        self.begin()
        self.block(self.body)
        cores = self.kernel.cores
        bound = (
            "inline int32_t work_bound(int32_t core, int32_t count) {\n"
            f"  return core * (count / {cores}) + (core < count % {cores} ? core : count % {cores});\n}}"
        )
        includes = "\n".join(f'#include "api/{name}.h"' for name in self.includes)
        main = "\n".join(["void kernel_main() {", *self._lines, "}\n"])
        return "\n\n".join([includes, *self.definitions, bound, main])

    def line(self, text: str) -> None:
        self._lines.append(text if text.startswith("#") else "  " * self._depth + text)

    def begin(self) -> None:
        raise NotImplementedError

    def tile_op(self, instruction: Instruction) -> None:
        raise NotImplementedError

    def block(self, body: Sequence[Instruction]) -> None:
        for instruction in body:
            self.statement(instruction)

    def statement(self, instruction: Instruction) -> None:
        name, operands, result = instruction.name, instruction.operands, instruction.result
        if name == LOOP:
            self.line("for (int32_t {0} = {1}; {0} < {2}; {0} += {3}) {{".format(result, *operands))
            self._depth += 1
            self.block(instruction.body)
            self._depth -= 1
            self.line("}")
        elif name in _INTEGERS:
            self.define(result, _INTEGERS[name].format(*operands))
        elif name == "source_tile":
            self.define(result, mapped(source_map(*instruction.attributes), operands[0]))
        elif name == "tile_id":
            tensor, row, column = operands
            self.define(result, f"{row} * {tile_counts(self.kernel.tensors[tensor].shape)[-1]} + {column}")
        elif name.startswith(("cb_", "tile_regs_")) or name.endswith("_barrier"):
            self.line(f"{name}({', '.join(map(str, operands))});")
        else:
            self.tile_op(instruction)

    def define(self, name: str, value: str) -> None:
        self.line(f"[[maybe_unused]] const int32_t {name} = {value};")
