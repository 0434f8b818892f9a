"""What is done to the scores, apart from the program. Its axes are some planes, then rows and columns."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ttc.hardware.kernels.ir import KernelTensor
from ttc.hardware.kernels.streams import ROW_REDUCTIONS
from ttc.hardware.tensors import Shape
from ttc.passes.generate.walks import Tiles

ROWS, COLUMNS = -2, -1


class Matrices(NamedTuple):
    """In an input or an output, a matrix for each plane. One side may go along an axis; the other is its own."""

    tensor: int
    tiles: Tiles
    shape: tuple[int, int]
    axes: tuple[int | None, int | None]

    @property
    def goes_along_rows(self) -> bool:
        return COLUMNS in self.axes


class Term(NamedTuple):
    """An elementwise op of TTIR, a "row_sum" or "row_max", or one of these. All floats are float32.

    "number" has its value, "scalar" its input, and "tensor" its `Matrices`. "product" has those of its two factors.
    "ramp" has a first value and a step for each axis. "band" is true where the column less the row lies in its range.
    """

    kind: Any
    dtype: str
    operands: tuple[int, ...] = ()
    detail: tuple[Any, ...] = ()


class Exit(NamedTuple):
    """A term as it is, or its product with a `factor`, summed along the rows or down the columns."""

    term: int
    stage: int  # it needs the results of earlier stages, by way of other ops
    result: KernelTensor
    place: Matrices
    factor: Matrices | None = None
    narrow_dtype: str = ""  # of the term, in that product
    summed: tuple[int, ...] = ()  # the planes that a sum down the columns goes through too

    @property
    def sums_columns(self) -> bool:
        return bool(self.factor and not self.factor.goes_along_rows)


@dataclass(frozen=True)
class Formula:
    counts: Shape
    inputs: tuple[KernelTensor, ...]
    terms: tuple[Term, ...]
    exits: tuple[Exit, ...]

    @functools.cached_property
    def wide(self) -> set[int]:
        """The terms that vary along a row."""
        found: set[int] = set()
        for number, (kind, _, operands, detail) in enumerate(self.terms):
            is_wide = kind in ("product", "band") or (kind not in ROW_REDUCTIONS and not found.isdisjoint(operands))
            if is_wide or (kind == "tensor" and detail[0].goes_along_rows) or (kind == "ramp" and detail[1][COLUMNS]):
                found.add(number)
        return found

    def needed(self, roots: Iterable[int], given: Collection[int] = ()) -> list[int]:
        """In order, down to those that are given."""
        found = set(roots)
        for number in range(max(found, default=-1), -1, -1):
            if number in found and number not in given:
                found.update(self.terms[number].operands)
        return sorted(found)

    def of_kind(self, numbers: Iterable[int], *kinds: Any) -> list[int]:
        return [number for number in numbers if self.terms[number].kind in kinds]
