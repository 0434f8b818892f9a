"""Whether the scores outside a band of diagonals, as behind a causal mask, add nothing to any result."""

import math

from ttc.dialects import ttir
from ttc.dialects.ttir.layers import HIDING
from ttc.passes.generate.scores.formula import Formula


def skipped_band(formula: Formula) -> int | None:
    """The term outside which no tile needs to be computed."""
    everything = range(len(formula.terms))
    rows, columns = formula.counts[-2:]
    for band in formula.of_kind(everything, "band"):
        values = _outside(formula, band)
        maxima, sums = (
            [formula.terms[n].operands[0] for n in formula.of_kind(everything, kind)] for kind in ("row_max", "row_sum")
        )
        wide = [each for each in formula.exits if each.term in formula.wide]
        adds_nothing = all(values[term] == 0 for term in (*sums, *(each.term for each in wide)))
        fills = [values[term] for term in maxima]
        if adds_nothing and all(each.factor for each in wide) and all(map(_hides, fills)):
            is_met = rows - 1 + formula.terms[band].detail[0] < columns  # by every row
            if is_met and (set(fills) <= {-math.inf} or not _may_hide_rows(formula, maxima)):
                return band
    return None


def _hides(value: float | None) -> bool:
    return value is not None and value <= HIDING


def _may_hide_rows(formula: Formula, roots: list[int]) -> bool:
    """Where a second mask hides all of a row, a finite fill gives every key an equal weight, outside the band too."""
    terms = formula.needed(roots)
    fills = {n for n in formula.of_kind(terms, "number") if _hides(formula.terms[n].detail[0])}
    uses = sum(operand in fills for n in terms for operand in formula.terms[n].operands)
    return uses > 1 or not formula.wide.isdisjoint(formula.of_kind(terms, "tensor"))


def _outside(formula: Formula, band: int) -> list[float | None]:
    """The value of each term there, where it has just one. Scores are taken to be ordinary numbers."""
    values: list[float | None] = []
    for number, (kind, dtype, operands, detail) in enumerate(formula.terms):
        given = [values[operand] for operand in operands]
        value: float | None = None
        if number == band or (kind is ttir.Exp and _hides(given[0])):
            value = 0
        elif kind == "number":
            value = detail[0]
        elif kind is ttir.Where:
            value = given[1] if given[0] or given[1] == given[2] else None if given[0] is None else given[2]
        elif kind is ttir.LogicalNot and given[0] is not None:
            value = not given[0]
        elif kind is ttir.LogicalOr and any(given):
            value = 1
        elif kind in (ttir.Multiply, ttir.LogicalAnd) and 0 in given:
            value = 0
        elif kind is ttir.Multiply and None not in given and dtype == "float32":
            value = math.prod(given)  # type: ignore[arg-type]
        elif kind in (ttir.Div, ttir.Neg, ttir.Typecast) and given[0] == 0:
            value = 0
        elif kind in (ttir.Add, ttir.Subtract):
            hidden = filter(_hides, given[: 2 if kind is ttir.Add else 1])
            value = 0 if given == [0, 0] else next(hidden, None)
        values.append(value)
    return values
