"""A kernel may work one formula out for several sets of tensors, its members.

The first member's inputs come first. Those of each other member follow, less the scalars, which all share.
"""

import dataclasses
import functools
from typing import NamedTuple

from ttc.hardware.kernels.ir import Kernel, as_matrices
from ttc.hardware.kernels.streams import ROW_REDUCTIONS, Stream
from ttc.hardware.tensors import Shape


class Member(NamedTuple):
    kernel: Kernel  # with its own tensors and formula, and the threads of all
    inputs: tuple[int, ...]


def streamed_inputs(formula: Stream) -> list[int]:
    """Those that differ between members. None do where the formula depends on where an element lies."""
    leaves = [term.detail for term in formula.terms if term.name == "tensor"]
    is_plain = not any(term.name in ("iota", *ROW_REDUCTIONS) for term in formula.terms)
    tensors = sorted({leaf[0] for leaf in leaves})
    is_apart = not any(term.name == "element" and term.detail[0] in tensors for term in formula.terms)
    return tensors if is_plain and is_apart and all(leaf[1] == leaf[2] == leaf[4] for leaf in leaves) else []


def with_shape(formula: Stream, shape: Shape) -> Stream:
    whole = as_matrices(shape)
    detail = whole, whole, (0,) * len(whole), whole
    terms = (
        term._replace(detail=(term.detail[0], *detail)) if term.name == "tensor" else term for term in formula.terms
    )
    return Stream(shape, tuple(terms), formula.outputs)


@functools.lru_cache(maxsize=1024)
def members_of(kernel: Kernel) -> list[Member]:
    assert kernel.formula
    if kernel.formula.members == 1:
        return [Member(kernel, tuple(range(len(kernel.inputs))))]
    streamed, results = streamed_inputs(kernel.formula), len(kernel.formula.outputs)
    shared, members = len(kernel.inputs) - (kernel.formula.members - 1) * len(streamed), []
    for number in range(kernel.formula.members):
        own = dict(zip(streamed, range(shared + (number - 1) * len(streamed), len(kernel.inputs)))) if number else {}
        inputs = tuple(own.get(position, position) for position in range(shared))
        outputs = kernel.outputs[number * results : (number + 1) * results]
        tensors, formula = tuple(kernel.inputs[n] for n in inputs), with_shape(kernel.formula, outputs[0].shape)
        members.append(Member(dataclasses.replace(kernel, inputs=tensors, outputs=outputs, formula=formula), inputs))
    return members
