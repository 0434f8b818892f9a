"""The formula of a generated kernel, which treats every tile, or every row of tiles, alike."""

from typing import Any, NamedTuple

from ttc.hardware.tensors import Shape

NEGATIVE_ZERO, NEGATIVE_INFINITY = -0x8000_0000, -0x0080_0000  # as the bits of a float32


class Term(NamedTuple):
    """A lanewise op on earlier terms, a "row_sum" or "row_max" of one, or a leaf.

    The leaves are "bits" (a constant), "element" (a tensor and a flat index), "iota" (as `iota_tile`) and "tensor"
    (its number, then the attributes of `source_tile`).
    """

    name: str
    terms: tuple[int, ...] = ()
    detail: tuple[Any, ...] = ()


class Stream(NamedTuple):
    shape: Shape  # each output has these tiles, or one element for each row, or one in all
    terms: tuple[Term, ...]
    outputs: tuple[int, ...]
    members: int = 1  # see `members.py`

    @classmethod
    def read(cls, given: Any) -> "Stream":
        """From the nested lists of JSON. What it gives is yet to be verified."""
        shape, terms, outputs, *members = _frozen(given)
        terms = tuple(Term(str(name), tuple(x), tuple(y)) for name, x, y in terms)
        return cls(tuple(shape), terms, tuple(outputs), *map(int, members))


class RowReduction(NamedTuple):
    combine: str  # folds the tiles of a row into one
    finish: str  # folds the columns of that one
    identity: int


ROW_REDUCTIONS = {
    "row_sum": RowReduction("add_binary_tile", "sfpu_reduce_row_sum", NEGATIVE_ZERO),
    "row_max": RowReduction("binary_max_tile", "sfpu_reduce_row_max", NEGATIVE_INFINITY),
}


def _frozen(given: Any) -> tuple[Any, ...]:
    return tuple([_frozen(item) if type(item) is list else item for item in given])
