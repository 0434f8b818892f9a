"""Ops along dimensions."""

import functools
from collections.abc import Callable, Sequence

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.passes.legalize.sorting import top_positions
from ttc.passes.legalize.tenstorrent.plain import axis
from ttc.passes.legalize.tenstorrent.ttir.elementwise import truth
from ttc.passes.legalize.tenstorrent.ttir.registry import reads

Dimensions = tuple[int, ...]


def _numbers(x: Tensor) -> Tensor:
    return build.cast(x, "bfloat16") if x.dtype == "bool" else x


def _running_product(x: Tensor, *, dim: int) -> Tensor:
    dim, reach = axis(x, dim), 1
    while reach < x.shape[dim]:
        x = build.multiply(x, build.pad(x, 1, [(reach, -reach) if d == dim else (0, 0) for d in range(x.rank)]))
        reach *= 2
    return x


def _product(x: Tensor, dimensions: Dimensions) -> Tensor:
    for d in dimensions:
        while x.shape[d] > 1:
            x = build.pad(x, 1, [(0, x.shape[d] % 2 * (each == d)) for each in range(x.rank)])
            x = build.multiply(build.slice_along(x, d, 0, x.shape[d] // 2), build.slice_along(x, d, x.shape[d] // 2))
    return x


def _place_of_largest(x: Tensor, dimensions: Dimensions) -> Tensor:
    if len(dimensions) == 1:
        return ttir.Argmax(_numbers(x), dimensions)
    kept = [d for d in range(x.rank) if d not in dimensions]
    rows = build.reshape(build.permute(_numbers(x), [*kept, *dimensions]), (*(x.shape[d] for d in kept), -1))
    return ttir.Argmax(rows, (len(kept),))


_REDUCTIONS: dict[str, Callable[[Tensor, Dimensions], Tensor]] = {
    "sum": lambda x, dimensions: ttir.Sum(_numbers(x), dimensions),
    "max": lambda x, dimensions: ttir.Max(_numbers(x), dimensions),
    "min": lambda x, dimensions: ttir.Min(_numbers(x), dimensions),
    "mean": lambda x, dimensions: ttir.Mean(x if dtypes.is_float(x.dtype) else build.cast(x, "float32"), dimensions),
    "reduce_or": lambda x, dimensions: ttir.Max(_numbers(truth(x)), dimensions),
    "reduce_and": lambda x, dimensions: ttir.Min(_numbers(truth(x)), dimensions),
    "prod": _product,
    "argmax": _place_of_largest,
}


def _reduce(name: str, x: Tensor, *, keep_dim: bool, dim_arg: Sequence[int] | None = None) -> Tensor:
    dimensions = tuple(range(x.rank) if dim_arg is None else sorted({axis(x, d) for d in dim_arg}))
    shape = [1 if d in dimensions else size for d, size in enumerate(x.shape) if keep_dim or d not in dimensions]
    if not dimensions:
        x, dimensions = build.reshape(x, (*x.shape, 1)), (x.rank,)
    return build.reshape(_REDUCTIONS[name](x, dimensions), shape)


for _name in _REDUCTIONS:
    reads(_name)(functools.partial(_reduce, _name))
reads("cumsum")(lambda x, *, dim: ttir.Cumsum(x, axis(x, dim)))
reads("cumprod")(_running_product)


@reads("softmax")
def softmax(x: Tensor, *, dimension: int, numericStable: bool = False) -> Tensor:
    return ttir.Softmax(x, axis(x, dimension), True)


@reads("topk")
def top_k(x: Tensor, *, k: int, dim: int = -1, largest: bool = True, sorted: bool = False) -> list[Tensor]:
    places = top_positions(x, axis(x, dim), k, largest=largest)
    return [ttir.Gather(x, places, axis(x, dim)), places]


@reads("sort")
def sort(x: Tensor, *, dim: int = -1, descending: bool = False, stable: bool = False) -> list[Tensor]:
    return top_k(x, k=x.shape[dim], dim=dim, largest=descending)
