"""The table of rules.

A rule takes the spec of its result, or a list of them, and then the op's own arguments with arrays for tensors. What
it gives is cast to the result's type.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax

Array = jax.Array
Spec = jax.ShapeDtypeStruct
Ints = Sequence[int]
Build = TypeVar("Build", bound=Callable[..., Any])


class Rule(NamedTuple):
    build: Callable[..., Any]
    reads_constants: bool  # it gets constant tensors as NumPy arrays
    when: Callable[..., bool] | None  # of the op's positional arguments; other forms are taken apart


_RULES: dict[str, Rule] = {}


def lowers(
    *names: str, reads_constants: bool = False, when: Callable[..., bool] | None = None
) -> Callable[[Build], Build]:
    """A name is of one overload, as "max.dim", or of all that have no rule of their own, as "max"."""

    def register(build: Build) -> Build:
        for name in names:
            _RULES[name if name.startswith(("prims.", "ttc.")) else f"aten.{name}"] = Rule(build, reads_constants, when)
        return build

    return register


def rule_for(op: Any, args: Sequence[Any]) -> Rule | None:
    name = str(op)
    rule = _RULES.get(name) or _RULES.get(name.rpartition(".")[0])
    return rule if rule and (not rule.when or rule.when(*args)) else None
