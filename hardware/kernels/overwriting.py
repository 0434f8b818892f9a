"""Which of a kernel's inputs each output may be written over."""

import functools
from collections import Counter

from ttc.hardware.kernels.cores import run_cores
from ttc.hardware.kernels.ir import Kernel
from ttc.hardware.kernels.members import members_of
from ttc.hardware.kernels.streams import ROW_REDUCTIONS, Stream


@functools.lru_cache(maxsize=1024)
def overwritable_inputs(kernel: Kernel) -> tuple[tuple[int, ...], ...]:
    """Those whose tile `t` is never read once that tile of the output may have been written."""
    if kernel.work:
        return ((),) * len(kernel.outputs)
    if kernel.formula:
        sources = _sources(kernel.formula)
        choices = [{inputs[position] for position in own} for _, inputs in members_of(kernel) for own in sources]
    else:
        choices = run_cores(kernel)
    return tuple(
        tuple(index for index in sorted(inputs) if kernel.inputs[index] == output)
        for inputs, output in zip(choices, kernel.outputs)
    )


def _sources(formula: Stream) -> list[set[int]]:
    """For each output, the inputs that it is made from tile for tile, and that are read in no other way."""
    reads = Counter(term.detail[0] for term in formula.terms if term.name in ("tensor", "element"))
    needs: list[set[int]] = []
    for name, operands, detail in formula.terms:
        is_whole = name == "tensor" and reads[detail[0]] == 1 and detail[1] == detail[2] == detail[4]
        lanewise = () if name in ROW_REDUCTIONS else operands
        needs.append({detail[0]} if is_whole else set().union(*(needs[operand] for operand in lanewise)))
    return [needs[term] for term in formula.outputs]
