"""Takes a row's sum apart where that saves a pass along the row: sum(a * r + b * s) = r * sum(a) + s * sum(b).

There r and s are the same all along the row, and follow from earlier sums. A norm's gradient has such a sum.
"""

from ttc.hardware.kernels.streams import ROW_REDUCTIONS, Stream, Term
from ttc.hardware.kernels.tile_math import LOOSE_PRODUCT
from ttc.passes.cluster.calls import Terms

MOST_PARTS = 2


def wide_terms(terms: tuple[Term, ...]) -> set[int]:
    """Those that vary along a row."""
    wide: set[int] = set()
    for number, (name, operands, detail) in enumerate(terms):
        varies = detail[-1][-1] != (name == "tensor") if name in ("tensor", "iota") else False  # extent, or step
        if varies or (name not in ROW_REDUCTIONS and not wide.isdisjoint(operands)):
            wide.add(number)
    return wide


def steps_of(terms: tuple[Term, ...]) -> list[int]:
    """How many reductions lie on the longest path to each term."""
    steps: list[int] = []
    for term in terms:
        steps.append(max((steps[operand] for operand in term.terms), default=0) + (term.name in ROW_REDUCTIONS))
    return steps


def with_fewer_passes(stream: Stream) -> Stream:
    terms, wide, steps = stream.terms, wide_terms(stream.terms), steps_of(stream.terms)
    made, numbers = Terms(), list[int]()

    def parts(number: int, last: int) -> int:
        """How many sums it would take, all before that step; too many if it cannot be done."""
        name, operands, _ = terms[number]
        own = [operand for operand in operands if operand in wide]
        if steps[number] < last:
            return 1
        is_scaled = name in ("negative_tile", "mul_binary_tile", LOOSE_PRODUCT) and len(own) == 1
        is_linear = is_scaled or (name in ("add_binary_tile", "sub_binary_tile") and len(own) == 2)
        return sum(parts(operand, last) for operand in own) if is_linear else MOST_PARTS + 1

    def summed(number: int, last: int) -> int:
        name, operands, _ = terms[number]
        if steps[number] < last:
            return made.add("row_sum", [numbers[number]])
        return made.add(name, [summed(operand, last) if operand in wide else numbers[operand] for operand in operands])

    for name, operands, detail in terms:
        last = steps[operands[0]] if name == "row_sum" else 0
        if last and operands[0] in wide and parts(operands[0], last) <= MOST_PARTS:
            numbers.append(summed(operands[0], last))
        else:
            numbers.append(made.add(name, [numbers[operand] for operand in operands], *detail))
    fewer = Stream(stream.shape, tuple(made.numbers), tuple(numbers[output] for output in stream.outputs))
    return fewer if max(steps_of(fewer.terms)) < max(steps) else stream
