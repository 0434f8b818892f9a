"""Works out at once what follows from small constants and shapes alone, since later shapes may depend on it."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import onnx

from ttc.frontends.onnx.draws import RANDOM_OPS
from ttc.frontends.onnx.node import Value

MAX_FOLDED = 1 << 14  # elements; work on larger constants stays in the program, which prepares it once


def _is_small(values: Sequence[Value]) -> bool:
    return all(x.size <= MAX_FOLDED for x in jax.tree.leaves(values))


def _cpu() -> Any:
    with contextlib.suppress(RuntimeError):  # JAX_PLATFORMS may leave it out
        return jax.devices("cpu")[0]


def fold(proto: onnx.NodeProto, inputs: Sequence[Value], translate: Callable[[], Sequence[Value]]) -> Any:
    """The node's results as NumPy arrays, or None where they are to be traced."""
    is_known = proto.op_type not in RANDOM_OPS and all(isinstance(x, np.ndarray) for x in jax.tree.leaves(inputs))
    if not is_known or not _is_small(inputs):
        return None
    if any(
        attribute.type in (attribute.GRAPH, attribute.TENSOR, attribute.SPARSE_TENSOR) for attribute in proto.attribute
    ):
        return None  # a subgraph may use any value, and a constant is an array already
    with jax.ensure_compile_time_eval(), jax.default_device(_cpu()):
        results = translate()
    return jax.tree.map(np.asarray, results) if _is_small(results) else None
