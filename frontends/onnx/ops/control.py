"""Branches and loops; and sequences and optionals, which exist only while the model is traced."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ttc.frontends.onnx.checks import require_positions
from ttc.frontends.onnx.node import Array, Node, Value, axis_of, translates
from ttc.frontends.onnx.ops.movement import pieces
from ttc.hardware.errors import CompileError

MAX_UNROLLED = 64  # steps; in an unrolled loop, shapes may follow from the step's number
MAX_FORCED = 4096  # steps of a loop that has no other form, because it builds a list or its shapes change


def _traced(node: Node, values: Sequence[Value]) -> list[Any]:
    """Where paths meet, all must have one type."""
    return jax.tree.map(node.floats.operand, list(values))


def _like(new: Sequence[Value], old: Sequence[Any]) -> list[Any]:
    return jax.tree.map(lambda a, b: jnp.asarray(a).astype(b.dtype), list(new), list(old))


@translates("If")
def branch(node: Node) -> tuple[Value, ...]:
    condition, then, otherwise = node.input(0), node["then_branch"], node["else_branch"]
    if isinstance(condition, np.ndarray):
        return tuple(then() if condition.item() else otherwise())
    first = jax.eval_shape(then)

    def alike() -> list[Any]:
        results = otherwise()
        if jax.tree.map(jnp.shape, results) != jax.tree.map(lambda x: x.shape, first):
            remedy = "Fix the input that chooses between them, with `--constant INPUT=VALUE`."
            raise node.refuse("has branches whose results differ in shape", remedy)
        return _like(results, first)

    return tuple(lax.cond(condition.reshape(()), lambda: _like(then(), first), alike))


def _unrolled(node: Node, limit: Value, going: Value, state: list[Value], most: int) -> list[Value] | None:
    """None where an input decides when the loop ends, or it is long. `going` is None where only the count does."""
    if isinstance(limit, jax.Array):
        return None
    body, count = node["body"], np.iinfo(np.int64).max if limit is None else limit.item()
    if going is None and count > most:
        return None
    history: list[list[Value]] = []
    while len(history) < count and (going is None or (isinstance(going, np.ndarray) and going.item())):
        if len(history) == most:
            return None
        again, *results = body(np.array(len(history), np.int64), np.array(True), *state)
        going, state = None if going is None else again, results[: len(state)]
        history.append(results[len(state) :])
    if isinstance(going, jax.Array) and len(history) < count:
        return None
    return [*state, *map(jnp.stack, zip(*history))]


@translates("Loop")
def loop(node: Node) -> tuple[Value, ...]:
    limit, going, *state = map(node.input, range(max(len(node.inputs), 2)))
    if (results := _unrolled(node, limit, going, state, MAX_UNROLLED)) is not None:
        return tuple(results)
    try:
        with _without_draws(node):
            return _rolled(node, limit, going, state)
    except (CompileError, TypeError, ValueError):
        if (results := _unrolled(node, limit, going, state, MAX_FORCED)) is None:
            raise
        return tuple(results)


@contextlib.contextmanager
def _without_draws(node: Node) -> Iterator[None]:
    """A body that is traced once would draw the same numbers at each step."""
    before = node.draws.count
    yield
    if node.draws.count > before:
        raise node.refuse("draws random numbers in its body, and cannot be unrolled")


def _rolled(node: Node, limit: Value, going: Value, state: list[Value]) -> tuple[Value, ...]:
    body, state, size = node["body"], _traced(node, state), len(state)
    if len(node.proto.output) > size:
        return _counted(node, body, going, state)

    def goes_on(carried: list[Any]) -> Array:
        return (
            carried[1]
            if limit is None
            else carried[1] & (carried[0] < jnp.clip(limit, 0, 2**31 - 1).astype(np.int32).reshape(()))
        )

    def step(carried: list[Any]) -> list[Any]:
        again, *new = body(carried[0].astype(np.int64), carried[1], *carried[2:])
        return _like([carried[0] + 1, True if going is None else again.reshape(()), *new[:size]], carried)

    start = jnp.reshape(True if going is None else going, ())
    return tuple(lax.while_loop(goes_on, step, [jnp.int32(0), start, *state])[2:])


def _counted(node: Node, body: Callable[..., list[Value]], going: Value, state: list[Any]) -> tuple[Value, ...]:
    """A loop that stacks a result of each step, so that the number of steps is part of a shape."""

    def step(carried: list[Any], number: Array) -> tuple[list[Any], list[Any]]:
        again, *new = body(number.astype(np.int64), np.array(True), *carried)
        if going is not None and not all(isinstance(x, np.ndarray) and x.item() for x in (going, again)):
            raise node.refuse("stacks a result of each step, but an input decides how many steps there are")
        return _like(new[: len(state)], carried), new[len(state) :]

    if node.input(0) is None:
        raise node.refuse("stacks a result of each step, but has no count of steps")
    final, stacked = lax.scan(step, state, jnp.arange(node.known(0)[0], dtype=np.int32))
    return (*final, *stacked)


@translates("Scan")
def scan(node: Node, *inputs: Array) -> tuple[Array, ...]:
    if node.opset < 9:
        raise node.refuse("of opset 8 is not supported", "Export the model for a newer opset.")
    body, size = node["body"], len(inputs) - node["num_scan_inputs"]

    def layouts(side: str, arrays: Sequence[Array]) -> Any:
        zeros = [0] * len(arrays)
        return zip(arrays, node.get(f"scan_{side}_axes", zeros), node.get(f"scan_{side}_directions", zeros))

    def step(carried: list[Any], slices: list[Array]) -> tuple[list[Any], list[Any]]:
        new = body(*carried, *slices)
        return _like(new[:size], carried), new[size:]

    scanned = [jnp.moveaxis(x, axis, 0)[:: -1 if back else 1] for x, axis, back in layouts("input", inputs[size:])]
    with _without_draws(node):
        final, stacked = lax.scan(step, list(inputs[:size]), scanned)
    return (*final, *(jnp.moveaxis(x[:: -1 if back else 1], 0, axis) for x, axis, back in layouts("output", stacked)))


@translates("SequenceConstruct", "SequenceEmpty")
def sequence(node: Node) -> list[Value]:
    node.ignore("dtype")
    return [node.input(index) for index in range(len(node.inputs))]


@translates("SequenceLength")
def sequence_length(node: Node) -> np.ndarray:
    return np.array(len(node.input(0)), np.int64)


@translates("SequenceAt")
def sequence_at(node: Node) -> Value:
    items, position = node.input(0), node.input(1)
    if isinstance(position, np.ndarray) or len({x.shape for x in items}) != 1:
        return items[node.known(1)[0]]
    require_positions(position, len(items), from_end=True)
    return jnp.stack(_traced(node, items))[position.astype(np.int32).reshape(())]


@translates("SequenceInsert")
def sequence_insert(node: Node) -> list[Value]:
    items = list(node.input(0))
    items.insert(node.known(2, default=[len(items)])[0], node.input(1))
    return items


@translates("SequenceErase")
def sequence_erase(node: Node) -> list[Value]:
    items = list(node.input(0))
    del items[node.known(1, default=[-1])[0]]
    return items


@translates("SplitToSequence")
def split_to_sequence(node: Node, x: Array) -> list[Array]:
    axis, given, keeps = axis_of(node["axis"], x.ndim), node.input(1), node["keepdims"]
    sizes = node.known(1, default=[1])
    if given is None or given.ndim == 0:
        sizes = [min(sizes[0], x.shape[axis] - begin) for begin in range(0, x.shape[axis], sizes[0])]
    return [part if keeps or given is not None else part.squeeze(axis) for part in pieces(x, sizes, axis)]


@translates("ConcatFromSequence")
def concat_sequence(node: Node) -> Array:
    return (jnp.stack if node["new_axis"] else jnp.concatenate)(_traced(node, node.input(0)), node["axis"])


@translates("Optional", "OptionalGetElement")
def optional(node: Node) -> Value:
    node.ignore("type")
    return node.input(0)


@translates("OptionalHasElement")
def has_element(node: Node) -> np.ndarray:
    return np.array(node.input(0) is not None)
