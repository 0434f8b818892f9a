"""A JAX function as an entry: lowered with the weights and the state of its binary, and called on trees."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxlib.mlir import ir

from ttc.dialects.context import bytecode_of
from ttc.frontends.lowering import bytecode_of_lowered, lower_whole
from ttc.frontends.pjrt import PLATFORM
from ttc.hardware.errors import InputError
from ttc.runtime.api import CompiledProgram
from ttc.runtime.bundle import Bundle
from ttc.runtime.entry import Entry
from ttc.runtime.state import State


@dataclass(frozen=True)
class Shared:
    """The trees that all functions of a binary take before their own arguments, or None."""

    weights: Any = None
    state: Any = None
    buffers: frozenset[str] = frozenset()  # that the binary's PyTorch models update

    @property
    def named_weights(self) -> dict[str, Any]:
        return _by_name(self.weights, "weights")

    @property
    def named_state(self) -> dict[str, Any]:
        return _by_name(self.state, "state" if jax.tree_util.all_leaves([self.state]) else "")


@dataclass(frozen=True)
class Trees:
    """What a function's caller gives and gets."""

    inputs: Any
    outputs: Any
    lowered: jax.stages.Lowered  # keeps the program's callbacks alive


class _FunctionEntry(Entry):
    def __init__(self, bundle: Bundle, name: str, state: State, trees: Trees) -> None:
        super().__init__(bundle, name, state, None)
        self._trees, self._tokens = trees, tokens_for(len(self.inputs), trees.inputs.num_leaves)

    def flattened(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        if named:
            raise InputError("a function's program takes names only once it is saved and loaded")
        leaves, tree = jax.tree.flatten(tuple(inputs))
        if tree != self._trees.inputs:
            raise InputError(f"the program was compiled for arguments {self._trees.inputs}, but got {tree}")
        return [*self._tokens, *map(plain_array, leaves)]

    def returned(self, results: Sequence[Any]) -> Any:
        return jax.tree.unflatten(self._trees.outputs, results[len(self._tokens) :])


class CompiledFunctions(CompiledProgram):
    """The entries that were functions take and give trees of arrays, as those do."""

    def __init__(self, bundle: Bundle, trees: Mapping[str, Trees]) -> None:
        self._trees = trees
        super().__init__(bundle)

    def _entry(self, name: str, device: str | None) -> Entry:
        if name not in self._trees:
            return super()._entry(name, device)
        return _FunctionEntry(self._bundle, name, self.state, self._trees[name])


def tokens_for(input_count: int, leaf_count: int) -> list[np.ndarray]:
    """A function with ordered callbacks takes these before its own arguments, and gives as many back."""
    return [np.zeros(0, bool)] * (input_count - leaf_count)


def plain_array(leaf: Any) -> Any:
    """A program takes a random key as its words."""
    is_key = isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return jax.random.key_data(leaf) if is_key else leaf


def lower_function(function: Callable[..., Any], examples: Sequence[Any], shared: Shared) -> tuple[bytes, Trees]:
    jax.default_backend()  # finds the plugin, and with it the lowerings for its platform
    inputs = jax.tree.structure(tuple(examples))
    if shared.weights is None and shared.state is None:
        lowered = _lowered(function, examples)
        return bytecode_of_lowered(lowered), Trees(inputs, lowered.out_tree, lowered)
    leading, updated = [tree for tree in (shared.weights, shared.state) if tree is not None], list[str]()

    def main(*arguments: Any) -> tuple[Any, list[Any]]:
        if shared.state is None:
            return function(*arguments), []
        old = jax.tree.leaves(arguments[len(leading) - 1])  # before the call, which may change a dict in place
        results, changes = _changes(function(*arguments), old, shared)
        updated[:] = changes
        return results, list(changes.values())

    main.__name__ = getattr(function, "__name__", "main")
    lowered = _lowered(main, [*leading, *examples])
    names = [*shared.named_weights, *shared.named_state, *_input_names(function, len(leading), examples)]
    marks = dict.fromkeys(shared.named_weights, "ttcore.parameter") | dict.fromkeys(updated, "ttcore.donated")
    outputs = jax.tree.structure(lowered.out_info[0])
    return _marked(lowered, names, marks), Trees(inputs, outputs, lowered)


def _lowered(function: Callable[..., Any], examples: Sequence[Any]) -> jax.stages.Lowered:
    return lower_whole(jax.jit(function, keep_unused=True).trace(*examples), PLATFORM)


def _changes(returned: Any, old: Sequence[Any], shared: Shared) -> tuple[Any, dict[str, Any]]:
    """A function's results, and the states to which it gives a new value, each split over the chips as it was."""
    expected: Any = jax.tree.structure(shared.state)
    if not isinstance(returned, tuple) or len(returned) != 2 or expected != jax.tree.structure(returned[1]):
        raise InputError(
            f"the function must return its results and the new state, but gives {jax.tree.structure(returned)}",
            remedy=f"Return a pair, whose second part is like {expected}.",
        )
    changes = {}
    for (name, example), before, after in zip(shared.named_state.items(), old, jax.tree.leaves(returned[1])):
        if after is not before:
            is_split = isinstance(sharding := getattr(example, "sharding", None), jax.NamedSharding)
            changes[name] = jax.lax.with_sharding_constraint(after, sharding) if is_split else after
    return returned[0], changes


def _by_name(tree: Any, root: str) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    paths = (jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in leaves)
    named = {".".join(filter(None, (root, path))): leaf for path, (_, leaf) in zip(paths, leaves)}
    if len(named) < len(leaves):
        raise InputError(f"two arrays of {root or 'the state'} have the same path", remedy="Use keys without dots.")
    return named


def _input_names(function: Callable[..., Any], skipped: int, examples: Sequence[Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    own = dict(enumerate([x.name for x in parameters if x.kind < x.VAR_POSITIONAL][skipped:]))
    return [name for at, tree in enumerate(examples) for name in _by_name(tree, own.get(at, f"input{at}"))]


def _marked(lowered: jax.stages.Lowered, names: Sequence[str], marks: Mapping[str, str]) -> bytes:
    module: Any = lowered.compiler_ir()
    with module.context:
        main: Any = ir.SymbolTable(module.operation)["main"]
        count = len(main.arguments)
        given = main.attributes["arg_attrs"] if "arg_attrs" in main.attributes else [()] * count
        attributes = [{each.name: each.attr for each in argument} for argument in given]
        for own, name in zip(attributes[count - len(names) :], names):
            own["ttir.name"] = ir.StringAttr.get(name)
            if name in marks:
                own[marks[name]] = ir.BoolAttr.get(True)
        main.attributes["arg_attrs"] = ir.ArrayAttr.get([ir.DictAttr.get(own) for own in attributes])
    return bytecode_of(module)
