"""Which of a kernel's inputs each output may be written over."""

import functools
from collections import Counter

from ttc.runtime.kernels.ir import Kernel
from ttc.runtime.kernels.streams import ROW_REDUCTIONS, stream_of


@functools.lru_cache(maxsize=1024)
def overwritable_inputs(kernel: Kernel) -> tuple[tuple[int, ...], ...]:
    """Those whose tile `t` is read for tile `t` alone, and has arrived before that tile of the output can be made."""
    stream = stream_of(kernel)
    if stream is None:
        return ((),) * len(kernel.outputs)
    reads = Counter(term.detail[0] for term in stream.terms if term.name in ("tensor", "element"))
    needs: list[set[int]] = []
    for name, operands, detail in stream.terms:
        is_whole = name == "tensor" and reads[detail[0]] == 1 and detail[1] == detail[2] == detail[4]
        lanewise = () if name in ROW_REDUCTIONS else operands
        needs.append({detail[0]} if is_whole else set().union(*(needs[operand] for operand in lanewise)))
    return tuple(
        tuple(index for index in sorted(needs[term]) if kernel.inputs[index] == output)
        for term, output in zip(stream.outputs, kernel.outputs)
    )
