"""Finds the writes that a program spells as a choice between new and old rows."""

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Op, Tensor
from ttc.dialects.ttir import build
from ttc.hardware import shapes
from ttc.passes.fuse.formulas import either_order
from ttc.passes.fuse.steps import Steps, steps_of
from ttc.passes.legalize.updates import Write, may_be_cache


def _one_hot(marks: Tensor, dimension: int, at_mark: int) -> tuple[Steps, int] | None:
    """The offset of the one position that holds `at_mark`, where all others hold the other of 0 and 1."""
    steps = steps_of(marks, dimension)
    if not steps or not steps.base or not np.isin(steps.values.astype(np.float32), (0, 1)).all():
        return None
    first, last = steps.span(steps.values == at_mark) or (None, None)
    return (steps, first) if first is not None and first == last else None


def _dimensions_of_row(row: Tensor, cache: Tensor, marks: Tensor) -> list[int]:
    is_candidate = not isinstance(row, ttir.Full) and row.rank == marks.rank == cache.rank
    return [
        d
        for d in range(cache.rank)
        if is_candidate and marks.shape[d] > 1 and row.shape == shapes.resized(cache.shape, d, 1)
    ]


def _write(cache: Tensor, row: Tensor, marks: Tensor, dimension: int, found: tuple[Steps, int]) -> Tensor:
    position, last = found[0].position(found[1]), cache.shape[dimension] - 1
    shape = shapes.resized(marks.shape, dimension, 1) if position.size > 1 else ()
    position = build.reshape(position, shape)
    inside = build.and_(build.greater_equal(position, 0), build.less_equal(position, last))
    return ttir.UpdateWindow(*Write.at(cache, row, {dimension: build.clamp(position, 0, last)}, inside))


def _chosen_row(op: ttir.Where) -> Tensor | None:
    """where(arange == position, row, cache)"""
    for row, cache, at_mark in (op.second, op.third, 1), (op.third, op.second, 0):
        for d in _dimensions_of_row(row, cache, op.first) if cache.shape == op.shape else ():
            if found := _one_hot(op.first, d, at_mark):
                return _write(cache, row, op.first, d, found)
    return None


def _blended_row(op: ttir.Add) -> Tensor | None:
    """cache * (1 - one_hot) + row * one_hot, which is the same where both are finite."""
    for old, new in either_order(op):
        if isinstance(old, ttir.Multiply) and isinstance(new, ttir.Multiply):
            for (cache, keeps), (row, marks) in ((a, b) for a in either_order(old) for b in either_order(new)):
                for d in _dimensions_of_row(row, cache, marks) if cache.shape == op.shape else ():
                    found, other = _one_hot(marks, d, 1), keeps.shape == marks.shape and _one_hot(keeps, d, 0)
                    if found and other and (found[0].base, found[1]) == (other[0].base, other[1]):
                        return _write(cache, row, marks, d, found)
    return None


def as_write(op: Op, *, assumes_finite: bool) -> Tensor | None:
    if not isinstance(op, ttir.Where | ttir.Add) or not may_be_cache(op):
        return None
    with op.before():
        return _chosen_row(op) if isinstance(op, ttir.Where) else _blended_row(op) if assumes_finite else None
