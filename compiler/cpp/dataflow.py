"""The reader and the writer. Both get every tensor's layout at compile time, and its address at run time."""

from ttc.compiler.cpp.thread import ThreadWriter
from ttc.hardware.kernels.ir import Instruction, walk
from ttc.hardware.kernels.ops import READ_AT, WRITE_AT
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
_ZEROS = """inline void read_zeros(uint32_t address, uint32_t bytes) {
  for (uint32_t done = 0; done < bytes; done += MEM_ZEROS_SIZE) {
    noc_async_read(get_noc_addr(MEM_ZEROS_BASE), address + done, MEM_ZEROS_SIZE);
  }
}"""
# After the tensors' addresses come the NoC's numbers for the columns of cores, and for their rows.
_PLACES = """inline uint32_t noc_x(int32_t core) {{ return get_common_arg_val<uint32_t>({first} + core % {columns}); }}
inline uint32_t noc_y(int32_t core) {{ return get_common_arg_val<uint32_t>({first} + {columns} + core / {columns}); }}
inline uint64_t rectangle(int32_t first, int32_t last, uint32_t address) {{
  return get_noc_multicast_addr(noc_x(first), noc_y(first), noc_x(last), noc_y(last), address);
}}
inline uint32_t receivers(int32_t first, int32_t last) {{
  return (last % {columns} - first % {columns} + 1) * (last / {columns} - first / {columns} + 1) - 1;
}}
inline auto* semaphore(uint32_t id) {{ return reinterpret_cast<volatile tt_l1_ptr uint32_t*>(get_semaphore(id)); }}"""
# A barrier after each send keeps the data ahead of its signal, and both in L1 until they have left.
_STATEMENTS = {
    "noc_async_read_tile": "noc_async_read_page({0}, tensor{1}, get_write_ptr({2}));",
    "noc_async_write_tile": "noc_async_write_page({0}, tensor{1}, get_read_ptr({2}));",
    READ_AT: "if ({0} < 0) read_zeros(get_write_ptr({2}) + {3} * {bytes}, {bytes}); "
    "else noc_async_read_page({0}, tensor{1}, get_write_ptr({2}) + {3} * {bytes});",
    WRITE_AT: "if ({0} >= 0) noc_async_write_page({0}, tensor{1}, get_read_ptr({2}) + {3} * {bytes});",
    "semaphore_set": "noc_semaphore_set(semaphore({0}), {1});",
    "semaphore_wait": "noc_semaphore_wait_min(semaphore({0}), {1});",
    "semaphore_increment": "noc_semaphore_inc(get_noc_addr(noc_x({1}), noc_y({1}), get_semaphore({0})), 1); "
    "noc_async_atomic_barrier();",
    "semaphore_multicast": "noc_semaphore_set_multicast(get_semaphore({0}), rectangle({1}, {2}, get_semaphore({0})), "
    "receivers({1}, {2})); noc_async_write_barrier();",
    "noc_async_multicast": "noc_async_write_multicast(get_write_ptr({0}), rectangle({2}, {3}, get_write_ptr({0})), "
    "{1} * {bytes}, receivers({2}, {3})); noc_async_write_barrier();",
}


class DataflowWriter(ThreadWriter):
    def begin(self) -> None:
        self.includes["dataflow/dataflow_api"] = None
        if self.kernel.semaphores:
            self.definitions[_PLACES.format(first=len(self.kernel.tensors), columns=self.kernel.columns)] = None
        if any(each.name == READ_AT for each in walk(self.body)):
            self.definitions[_ZEROS] = None
        used = {tensor for each in walk(self.body) for tensor in each.of_kind("t")}
        for index, tensor in enumerate(self.kernel.tensors[: max(used, default=-1) + 1]):
            offset = f"layout{index - 1}.next_compile_time_args_offset()" if index else "0"
            self.line(f"constexpr auto layout{index} = TensorAccessorArgs<{offset}>();")
            if index in used:
                arguments = f"layout{index}, get_common_arg_val<uint32_t>({index}), {TILE_BYTES[tensor.dtype]}"
                self.line(f"const auto tensor{index} = TensorAccessor({arguments});")

    def tile_op(self, instruction: Instruction) -> None:
        name, operands = instruction.name, instruction.operands
        size = sum(TILE_BYTES[self.kernel.buffers[buffer].dtype] for buffer in instruction.of_kind("b"))
        if name in _STATEMENTS:
            self.line(_STATEMENTS[name].format(*operands, bytes=size))
            return
        spread, offset = name.removesuffix("_at"), "".join(f" + {index} * {size}" for index in operands[1:])
        self.definitions[_SPREADS[spread]] = None
        self.line(f"{spread}<{size // _BYTES_FOR_A_WORD_A_ROW}>(get_write_ptr({operands[0]}){offset});")
