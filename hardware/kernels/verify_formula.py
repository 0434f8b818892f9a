"""Refuses a formula that is malformed, or that names an op, a constant or a tensor that its kernel's threads lack."""

import math
from collections.abc import Iterable
from typing import Any

from ttc.hardware.errors import DeviceError
from ttc.hardware.kernels.ir import Kernel, is_ramp, is_source, tiling, walk
from ttc.hardware.kernels.members import members_of, streamed_inputs
from ttc.hardware.kernels.ops import LANEWISE
from ttc.hardware.kernels.streams import ROW_REDUCTIONS, Stream, Term


def check_formula(kernel: Kernel, formula: Stream) -> None:
    if formula.members == 1:
        _check_member(kernel, formula)
        return
    first = kernel.inputs[: len(kernel.inputs) - (formula.members - 1) * len(_streamed(formula))]
    _require(
        formula.members > 1 and first and len(kernel.outputs) == formula.members * len(formula.outputs),
        "it has other members",
    )
    for member, _ in members_of(kernel):
        assert member.formula
        _check_member(member, member.formula)


def _streamed(formula: Stream) -> list[int]:
    is_whole = all(
        len(term.detail) == {"tensor": 5, "element": 2}.get(term.name, len(term.detail)) for term in formula.terms
    )
    _require(is_whole and formula.outputs and streamed_inputs(formula), "it can have only one member")
    return streamed_inputs(formula)


def _check_member(kernel: Kernel, formula: Stream) -> None:
    shape, terms, outputs, _ = formula
    _require(_are_within(shape, range(1, 1 << 31)), "its shape is malformed")
    scalars: set[int] = set()
    for number, term in enumerate(terms):
        _require(_are_within(term.terms, range(number)) and _fits(term, kernel, formula), f"term {number} is malformed")
        if term.name not in ("tensor", "iota") and scalars.issuperset(term.terms):
            scalars.add(number)
    _require(len(outputs) == len(kernel.outputs) and _are_within(outputs, range(len(terms))), "it has other outputs")
    tilings = tiling(shape), tiling((*shape[:-1], 1))
    for number, output in zip(outputs, kernel.outputs):
        is_scalar = math.prod(output.shape) == 1 and number in scalars
        _require(is_scalar or tiling(output.shape) in tilings, f"term {number} has another shape than its output")
    _check_against_threads(kernel, formula)


def _require(holds: object, cause: str) -> None:
    if not holds:
        raise DeviceError(f"the kernel's formula is damaged: {cause}", remedy="Compile the program again.")


def _are_within(numbers: Iterable[Any], allowed: range = range(-(1 << 31), 1 << 31)) -> bool:
    return isinstance(numbers, tuple) and all(type(number) is int and number in allowed for number in numbers)


def _fits(term: Term, kernel: Kernel, formula: Stream) -> bool:
    inputs = range(len(kernel.inputs))
    match term:
        case "bits", (), (_,):
            return _are_within(term.detail)
        case "element", (), (tensor, index) if _are_within((tensor,), inputs):
            return _are_within((index,), range(math.prod(kernel.inputs[tensor].shape)))
        case "iota", (), (shape, _, _) if all(map(_are_within, term.detail)):
            return is_ramp(*term.detail) and tiling(shape) == tiling(formula.shape)
        case "tensor", (), (tensor, shape, view, _, _) if _are_within((tensor,), inputs):
            fits = all(map(_are_within, term.detail[1:])) and is_source(*term.detail[1:]) and min(shape) > 0
            fits = fits and tiling(shape) == tiling(formula.shape)
            return fits and tiling(view) == tiling(kernel.inputs[tensor].shape)
        case name, operands, () if name in LANEWISE:
            return len(operands) == len(LANEWISE[name].operands) - 1
    return term.name in ROW_REDUCTIONS and len(term.terms) == 1 and not term.detail


def _check_against_threads(kernel: Kernel, formula: Stream) -> None:
    """This finds a changed word. It does not prove the two equal: the tests of the generator hold that."""
    known: set[tuple[Any, ...]] = set()
    for each in (each for body in kernel.threads for each in walk(body)):
        known.add((each.name, each.attributes or None))
        if each.name in ("fill_tile", "noc_async_read_tile"):
            known.add((each.name, each.operands[-2]))  # the bits, or the tensor
    needed = set(formula.outputs)
    for number, (name, operands, detail) in reversed(list(enumerate(formula.terms))):
        if name in ("tensor", "element"):
            wanted: tuple[Any, ...] = "noc_async_read_tile", detail[0]
        elif detail:
            wanted = ("fill_tile", *detail) if name == "bits" else ("iota_tile", detail)
        else:
            wanted = (ROW_REDUCTIONS[name].finish if name in ROW_REDUCTIONS else name), None
        if number in needed:
            _require(wanted in known, f"the threads lack its term {number}, '{name}'")
            needed.update(operands)
