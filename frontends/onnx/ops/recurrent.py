"""RNN, GRU and LSTM: one product for the inputs of all steps, then a loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import lax

from ttc.frontends.onnx.checks import require_lengths
from ttc.frontends.onnx.node import Array, Node, translates
from ttc.frontends.onnx.ops.elementwise import ACTIVATIONS
from ttc.frontends.onnx.ops.indexing import reversed_within

Activation = Callable[[Array], Array]
State = tuple[Array, ...]
_DEFAULT_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}


@dataclass(frozen=True)
class _Cell:
    """Of one direction. Each step takes the state and the projected input, and gives the next state."""

    weights: Array
    bias: Array
    activations: Sequence[Activation]
    peepholes: Array | None
    resets_late: bool

    def rnn(self, state: State, x: Array) -> State:
        return (self.activations[0](x + state[0] @ self.weights + self.bias),)

    def gru(self, state: State, x: Array) -> State:
        (hidden,), (gate, squash), edge = state, self.activations, 2 * state[0].shape[-1]
        update, reset = jnp.split(gate(x[:, :edge] + hidden @ self.weights[:, :edge] + self.bias[:edge]), 2, -1)
        weights, bias = self.weights[:, edge:], self.bias[edge:]
        recalled = reset * (hidden @ weights + bias) if self.resets_late else (reset * hidden) @ weights + bias
        return ((1 - update) * squash(x[:, edge:] + recalled) + update * hidden,)

    def lstm(self, state: State, x: Array) -> State:
        (hidden, memory), (gate, squash, emit) = state, self.activations
        enter, leave, forget, candidate = jnp.split(x + hidden @ self.weights + self.bias, 4, -1)
        peeks = None if self.peepholes is None else jnp.split(self.peepholes, 3)
        if peeks:
            enter, forget = enter + peeks[0] * memory, forget + peeks[2] * memory
        memory = gate(forget) * memory + gate(enter) * squash(candidate)
        return gate(leave + peeks[1] * memory if peeks else leave) * emit(memory), memory


def _activations(node: Node, directions: int) -> list[Activation]:
    limit = node.get("clip")
    given = {name: iter(node.get(f"activation_{name}", ())) for name in ("alpha", "beta")}
    spellings = {name.lower(): name for name in ACTIVATIONS}

    def build(name: str, clips: bool) -> Activation:
        if name.lower() not in spellings:
            raise node.refuse(f"has the activation '{name}', which is not supported")
        function, defaults = ACTIVATIONS[spellings[name.lower()]]
        parameters = [next(given.get(key, iter(())), default) for key, default in defaults.items()]
        return lambda x: function(jnp.clip(x, -limit, limit) if clips else x, *parameters)

    names = node.get("activations") or _DEFAULT_ACTIVATIONS[node.op] * directions
    # An LSTM's third activation is of its memory, which is not clipped.
    return [build(name, bool(limit) and (node.op, index % 3) != ("LSTM", 2)) for index, name in enumerate(names)]


def _sweep(step: Callable[[State, Array], State], state: State, x: Array, lengths: Array | None) -> tuple[State, Array]:
    def body(old: State, inputs: tuple[Array, Array]) -> tuple[State, Array]:
        new = step(old, inputs[0])
        if lengths is None:
            return new, new[0]
        running = (inputs[1] < lengths)[:, None]
        return tuple(jnp.where(running, a, b) for a, b in zip(new, old)), jnp.where(running, new[0], 0)

    return lax.scan(body, state, (x, jnp.arange(len(x), dtype=np.int32)))


def _backwards(x: Array, lengths: Array | None) -> Array:
    return x[::-1] if lengths is None else reversed_within(x, lengths, 1, 0)


@translates("RNN", "GRU", "LSTM")
def recurrent(node: Node, x: Array, weights: Array, recurrence: Array, *optional: Array | None) -> tuple[Array, ...]:
    node.ignore("hidden_size", "output_sequence")
    biases, lengths, hidden, memory, peepholes = (*optional, *[None] * 5)[:5]
    if lengths is not None:
        require_lengths(lengths, x.shape[node.get("layout", 0)])
    turns = node.choice("direction", {"forward": [False], "reverse": [True], "bidirectional": [False, True]})
    order = (1, 0, 2) if node.get("layout") else (0, 1, 2)
    x, activations, count = x.transpose(order), _activations(node, len(turns)), len(_DEFAULT_ACTIVATIONS[node.op])
    zeros = jnp.zeros((len(turns), x.shape[1], recurrence.shape[-1]), x.dtype)
    initial = [
        zeros if s is None else s.transpose(order) for s in ((hidden, memory) if node.op == "LSTM" else (hidden,))
    ]
    outputs, finals = [], []
    for d, is_reversed in enumerate(turns):
        outer, inner = jnp.split(jnp.zeros(2 * weights.shape[1], x.dtype) if biases is None else biases[d], 2)
        cell = _Cell(
            recurrence[d].T,
            inner,
            activations[d * count : (d + 1) * count],
            None if peepholes is None else peepholes[d],
            bool(node.get("linear_before_reset")),
        )
        projected = (_backwards(x, lengths) if is_reversed else x) @ weights[d].T + outer
        state, output = _sweep(getattr(cell, node.op.lower()), tuple(s[d] for s in initial), projected, lengths)
        outputs.append(_backwards(output, lengths) if is_reversed else output)
        finals.append(state)
    result = jnp.stack(outputs, 1)
    states = (jnp.stack(parts).transpose(order) for parts in zip(*finals))
    return result.transpose(2, 0, 1, 3) if node.get("layout") else result, *states
