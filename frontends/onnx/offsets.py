"""Small integer tensors as sums of unknown numbers and a constant.

So `Slice(table, offset, offset + 2)` is seen to have two rows, whatever the offset is when the program runs.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

_MAX_SIZE = 8  # one for each dimension of a slice
_LINEAR_IN_ALL = ("Add", "Sub", "Sum", "Neg", "Concat")
_LINEAR_IN_FIRST = ("Cast", "CastLike", "Unsqueeze", "Squeeze", "Reshape", "Flatten", "Gather", "Slice", "Expand")

# The factors of each unknown number, in the tensor's shape; those of None are the constant.
Terms = dict[Hashable, np.ndarray]


class _Recipe(NamedTuple):
    result: Any  # keeps its id in use
    inputs: Sequence[Any]
    linear: Sequence[int]  # the positions of the inputs in which it is linear; the others are constants
    evaluate: Callable[[Sequence[Any]], np.ndarray]


def _is_followed(x: Any) -> bool:
    return isinstance(x, np.ndarray | jax.Array) and x.dtype in (np.int32, np.int64) and x.size <= _MAX_SIZE


class Offsets:
    def __init__(self) -> None:
        self._recipes: dict[int, _Recipe] = {}
        self._terms: dict[int, tuple[Any, Terms]] = {}

    def note(self, op: str, inputs: Sequence[Any], result: Any, evaluate: Callable[[Sequence[Any]], Any]) -> None:
        """`evaluate` gives the node's result for constant inputs. It is called only if a shape depends on this one."""
        traced = [n for n, x in enumerate(inputs) if isinstance(x, jax.Array)]
        if not traced or not _is_followed(result) or any(result is x for x in inputs):
            return
        linear = range(len(inputs)) if op in _LINEAR_IN_ALL else traced[:1] if op == "Mul" else [0]
        is_linear = op in (*_LINEAR_IN_ALL, *_LINEAR_IN_FIRST, "Mul") and set(traced) <= set(linear)
        if is_linear and all(_is_followed(inputs[n]) for n in linear):
            self._recipes[id(result)] = _Recipe(result, inputs, linear, evaluate)

    def known(self, x: Any, minus: Any = None) -> list[int | None]:
        """Each element of `x - minus`, or None where it depends on an input."""
        if not all(y is None or _is_followed(y) for y in (x, minus)):
            return [None] * x.size
        ours, theirs = self._terms_of(x), {} if minus is None else self._terms_of(minus)
        zeros = np.zeros(x.size, np.int64)
        terms = {key: np.ravel(ours.get(key, zeros)) - np.ravel(theirs.get(key, zeros)) for key in (*ours, *theirs)}
        constants = terms.pop(None, zeros)
        return [None if any(factors[n] for factors in terms.values()) else int(constants[n]) for n in range(x.size)]

    def _terms_of(self, x: Any) -> Terms:
        if isinstance(x, np.ndarray):
            return {None: x}
        if id(x) not in self._terms:
            recipe, units = self._recipes.get(id(x)), np.eye(x.size, dtype=x.dtype).reshape(x.size, *x.shape)
            unknown: Terms = {(id(x), n): units[n, ...] for n in range(x.size)}
            self._terms[id(x)] = x, self._followed(recipe) if recipe else unknown
        return self._terms[id(x)][1]

    def _followed(self, recipe: _Recipe) -> Terms:
        given = {n: self._terms_of(recipe.inputs[n]) for n in recipe.linear}

        def inputs(key: Hashable) -> list[Any]:
            return [
                given[n].get(key, np.zeros(x.shape, x.dtype)) if n in given else x for n, x in enumerate(recipe.inputs)
            ]

        return {key: recipe.evaluate(inputs(key)) for key in {key for terms in given.values() for key in terms}}
