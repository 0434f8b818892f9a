"""The reader and the writer. Both get every tensor's layout at compile time, and its address at run time."""

from ttc.compiler.cpp.thread import ThreadWriter
from ttc.hardware.kernels.ir import Instruction, walk
from ttc.hardware.tensors import TILE_BYTES

# A tile is four faces of 16 x 16. Each function takes the 32-bit words in one row of a face.
_SPREADS = {
    "spread_first_row": """template <uint32_t words>
void spread_first_row(uint32_t address) {
  auto* tile = reinterpret_cast<volatile tt_l1_ptr uint32_t*>(address);
  for (uint32_t side = 0; side < 2; side++) {
    for (uint32_t i = 0; i < words; i++) {
      const uint32_t value = tile[side * 16 * words + i];
      for (uint32_t row = 0; row < 16; row++) {
        tile[(side * 16 + row) * words + i] = value;
        tile[(side * 16 + 32 + row) * words + i] = value;
      }
    }
  }
}""",
    "spread_first_column": """template <uint32_t words>
void spread_first_column(uint32_t address) {
  auto* tile = reinterpret_cast<volatile tt_l1_ptr uint32_t*>(address);
  for (uint32_t row = 0; row < 32; row++) {
    const uint32_t left = (row / 16 * 32 + row % 16) * words;
    const uint32_t value = words == 16 ? tile[left] : (tile[left] & 0xffff) * 0x10001;
    for (uint32_t i = 0; i < words; i++) {
      tile[left + i] = value;
      tile[left + 16 * words + i] = value;
    }
  }
}""",
}
_BYTES_FOR_A_WORD_A_ROW = 4 * 4 * 16


class DataflowWriter(ThreadWriter):
    def begin(self) -> None:
        self.includes["dataflow/dataflow_api"] = None
        used = {tensor for each in walk(self.body) for tensor in each.of_kind("t")}
        for index, tensor in enumerate(self.kernel.tensors[: max(used, default=-1) + 1]):
            offset = f"layout{index - 1}.next_compile_time_args_offset()" if index else "0"
            self.line(f"constexpr auto layout{index} = TensorAccessorArgs<{offset}>();")
            if index in used:
                arguments = f"layout{index}, get_common_arg_val<uint32_t>({index}), {TILE_BYTES[tensor.dtype]}"
                self.line(f"const auto tensor{index} = TensorAccessor({arguments});")

    def tile_op(self, instruction: Instruction) -> None:
        name, operands = instruction.name, instruction.operands
        if name == "noc_async_read_tile":
            self.line("noc_async_read_page({}, tensor{}, get_write_ptr({}));".format(*operands))
        elif name == "noc_async_write_tile":
            self.line("noc_async_write_page({}, tensor{}, get_read_ptr({}));".format(*operands))
        else:
            self.definitions[_SPREADS[name]] = None
            words = TILE_BYTES[self.kernel.buffers[operands[0]].dtype] // _BYTES_FOR_A_WORD_A_ROW
            self.line(f"{name}<{words}>(get_write_ptr({operands[0]}));")
