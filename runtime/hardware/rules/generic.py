"""A kernel of our own. It finds each tile by its number, wherever the tensor lies."""

from ttc.runtime.hardware.rules.registry import Scratch, require, require_layout, rule, tensors_of
from ttc.runtime.hardware.rules.storage import overwritten
from ttc.runtime.hardware.targets import Chip
from ttc.runtime.kernels.ir import Kernel, decode
from ttc.runtime.kernels.overwriting import overwritable_inputs
from ttc.runtime.kernels.verify import verify
from ttc.runtime.program import Operation


@rule("ttnn.generic_op")
def generic_op(op: Operation, chip: Chip) -> Scratch:
    kernel, specs = decode(op.attributes.get("kernel", "")), tensors_of(op)
    verify(kernel, chip)
    same = len(op.results) == len(kernel.outputs) and tuple(spec[:2] for spec in specs) == kernel.tensors
    require(op, same, "has other tensors than its kernel was made for")
    require_layout(op, "tile", *specs)
    in_banks = any(spec.memory.is_sharded and spec.memory.buffer != "l1" for spec in specs)
    require(op, not in_banks, "takes shards only in L1")
    _check_overwrites(op, kernel)
    return Scratch(sum(buffer.bytes for buffer in kernel.buffers))


def _check_overwrites(op: Operation, kernel: Kernel) -> None:
    if "overwrites" not in op.attributes:
        return
    given = op.attributes["overwrites"]
    is_whole = isinstance(given, list | tuple) and [type(each) for each in given] == [int] * len(op.results)
    require(op, is_whole, "needs a position in `overwrites` for each result")
    pairs, allowed = overwritten(op), overwritable_inputs(kernel)
    for result, index in pairs.items():
        fits = index in allowed[result] and op.inputs[index].spec == op.results[result].spec
        require(op, fits and list(pairs.values()).count(index) == 1, f"cannot write result {result} over input {index}")
