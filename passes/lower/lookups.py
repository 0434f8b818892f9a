"""Two calls that rearrange bfloat16 at the speed of memory, however the elements lie in their tiles.

`ttnn.embedding` picks rows in any order, and gives them as tiles. A product with a matrix of zeros and ones picks
columns: it is exact, and the matrix unit takes zero times infinity for zero.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ttc.dialects import ttir, ttnn
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.hardware.shapes import resized, swapped
from ttc.hardware.targets import FACE, TILE
from ttc.hardware.tensors import Shape, has_padding, round_up
from ttc.passes.lower.chains import FILL, MAX_POSITIONS
from ttc.passes.lower.forms import Forms, convert
from ttc.passes.native import compute_config
from ttc.passes.views import Run, View

MAX_BLOCKS = 16  # of columns, each looked up on its own
MAX_CHOICES = 1 << 21  # elements of a matrix that picks columns


def shaped(x: Tensor, shape: Shape) -> Tensor:
    return convert(x, x.spec._replace(shape=shape, layout="tile"))


def as_rows(x: Tensor, shape: Shape) -> Tensor:
    """Row-major, in which a reshape that keeps the last dimension is free."""
    x = x if x.spec.layout == "row_major" else ttnn.ToLayout(x, "row_major")
    return x if x.shape == shape else ttnn.Reshape(x, shape)


def _look_up(forms: Forms, table: Tensor, positions: np.ndarray, shape: Shape) -> Tensor:
    """One program makes only whole tiles, so each matrix gets more rows, which are cut off again."""
    height = shape[-2]
    padded = np.pad(positions.reshape(-1, height), [(0, 0), (0, round_up(height, TILE) - height)])
    indices = forms.row_major(build.constant(padded.astype(np.int32)), (1, padded.size), "uint32")
    found = shaped(ttnn.Embedding(indices, table), (*shape[:-2], padded.shape[1], shape[-1]))
    return found if found.shape == shape else ttnn.Slice(found, (0,) * len(shape), shape, (1,) * len(shape))


def _in_blocks(x: Tensor, width: int) -> Tensor | None:
    """Its blocks of columns, one under another. Whole tiles move faster than rows are cut up."""
    if x.rank < 2 or x.spec.layout != "tile" or has_padding(x.spec) or width % TILE:
        return None
    if x.shape[-1] % width or not 1 < x.shape[-1] // width <= MAX_BLOCKS:
        return None
    rows = shaped(x, (x.size // x.shape[-1], x.shape[-1]))
    starts = range(0, x.shape[-1], width)
    return ttnn.Concat(tuple(ttnn.Slice(rows, (0, at), (rows.shape[0], at + width), (1, 1)) for at in starts), 0)


def pick_rows(
    forms: Forms, sources: Sequence[Tensor], width: int, positions: np.ndarray, shape: Shape, fill: float = 0
) -> Tensor:
    """A tensor of `shape`, from the runs of `width` elements at these positions."""
    x, *others = sources
    if not others and (blocks := _in_blocks(x, width)):
        count = x.shape[-1] // width
        moved = positions % count * (x.size // x.shape[-1]) + positions // count
        sources, positions = [blocks], np.where(positions == FILL, FILL, moved)
    parts = [as_rows(x, (x.size // width, width)) for x in sources]
    if (positions == FILL).any():
        positions = np.where(positions == FILL, sum(part.shape[0] for part in parts), positions)
        parts.append(forms.row_major(ttir.Full(fill, (1, width), "bfloat16"), (1, width)))
    table = parts[0] if len(parts) == 1 else ttnn.Concat(tuple(parts), 0)
    count, rest = divmod(shape[-1], width)
    if rest or count > MAX_BLOCKS:
        return _look_up(forms, table, positions, (positions.size, width))
    columns = [_look_up(forms, table, each, (*shape[:-1], width)) for each in positions.reshape(-1, count).T]
    return columns[0] if count == 1 else ttnn.Concat(tuple(columns), len(shape) - 1)


def pick_columns(forms: Forms, x: Tensor, positions: np.ndarray) -> Tensor | None:
    if x.shape[-1] * positions.size > MAX_CHOICES:
        return pick_turned_rows(forms, x, x.rank - 1, positions)
    choices = (np.arange(x.shape[-1])[:, None] == positions).astype(dtypes.numpy_dtype("bfloat16"))
    matrix = forms.tiled(build.constant(choices))
    return ttnn.Matmul(x, matrix, x.dtype, False, False, None, None, compute_config(forms.context))


def transposed(x: Tensor) -> Tensor:
    return ttnn.Permute(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))


def pick_rows_as_columns(forms: Forms, x: Tensor, positions: np.ndarray) -> Tensor | None:
    """The same rows of each matrix. Rows that end inside a tile are slow to look up."""
    picked = pick_columns(forms, transposed(x), positions)
    return picked and transposed(picked)


def pick_turned_rows(forms: Forms, x: Tensor, dimension: int, positions: np.ndarray) -> Tensor | None:
    """Along the last dimension or a leading one, in the transpose: for rows too long to multiply, or too short."""
    *counts, width = swapped(x.shape, -1, -2)
    axis = min(dimension, x.rank - 2)
    if width < FACE or math.prod(resized(tuple(counts), axis, max(counts[axis], positions.size))) > MAX_POSITIONS:
        return None
    rows = np.arange(math.prod(counts), dtype=np.int32).reshape(counts).take(positions, axis)
    rows[(slice(None),) * axis + (positions == FILL,)] = FILL
    return transposed(pick_rows(forms, [transposed(x)], width, rows.reshape(-1), (*rows.shape, width)))


def _reordering(given: Sequence[Run], wanted: Sequence[Run]) -> np.ndarray:
    """Where each element of the wanted order lies in the given one."""
    numbers = np.arange(math.prod(count for count, _ in given), dtype=np.int32)
    return numbers.reshape([count for count, _ in given]).transpose([given.index(run) for run in wanted]).reshape(-1)


def _cut_at(run: Run, width: int) -> list[Run]:
    count, stride = run
    inner = width // stride
    return [(count // inner, width), (inner, stride)] if 1 < inner < count and count % inner == 0 else [run]


def _extent(runs: Sequence[Run]) -> int:
    return math.prod(count for count, _ in runs)


class Shuffle(NamedTuple):
    """A permutation that takes the last dimension apart, as a pixel shuffle does.

    The longest run of the result's rows is first made the last, so that all other runs move as rows.
    """

    stored: list[Run]  # the source's order
    wanted: list[Run]
    stored_columns: list[Run]
    wanted_columns: list[Run]

    @classmethod
    def of(cls, view: View, shape: Shape) -> "Shuffle | None":
        width, dimensions = view.source.shape[-1], view.split((math.prod(shape[:-1]), shape[-1]))
        if not dimensions or not dimensions[1]:
            return None
        rows, columns = ([part for run in runs for part in _cut_at(run, width)] for runs in dimensions)
        stored = sorted(rows + columns, key=lambda run: -run[1])
        found = cls(stored, rows + columns, [run for run in stored if run[1] < width], columns)
        fits = max(columns)[0] >= FACE and view.source.size <= max(columns)[0] * MAX_POSITIONS
        return found if fits and _extent(found.stored_columns) == width else None

    def build(self, forms: Forms, x: Tensor, shape: Shape) -> Tensor | None:
        """`x` has the source's last dimension."""
        pivot = max(self.wanted_columns)
        turned: Tensor | None = x
        if pivot not in self.stored_columns:
            place, width = self.stored.index(pivot), x.shape[-1]
            before, between = _extent(self.stored[:place]), _extent(self.stored[place + 1 :]) // width
            if between == 1:
                turned = transposed(shaped(x, (before, pivot[0], width)))
            else:
                turned = ttnn.Permute(shaped(x, (before, pivot[0], between, width)), (0, 2, 3, 1))
        elif pivot != self.stored[-1]:
            turned = pick_columns(forms, x, _reordering(self.stored_columns, _last(self.stored_columns, pivot)))
        if turned is None:
            return None
        stored, wanted = (_last(runs, pivot)[:-1] for runs in (self.stored, self.wanted))
        if stored != wanted:
            turned = pick_rows(forms, [turned], pivot[0], _reordering(stored, wanted), shape)
        if pivot == self.wanted[-1]:
            return turned
        columns = self.wanted_columns
        return pick_columns(forms, shaped(turned, shape), _reordering(_last(columns, pivot), columns))


def _last(runs: Sequence[Run], pivot: Run) -> list[Run]:
    return [*(run for run in runs if run != pivot), pivot]
