"""Lowers a traced JAX function to a module that holds its constants."""

from typing import Any

import jax
from jax.interpreters import mlir


def lower_whole(traced: Any, platform: str) -> jax.stages.Lowered:
    """From JAX 0.12, `lower` would make arguments of the large constants, and tell nobody their values."""
    parameters = mlir.LoweringParameters(hoist_constants_as_args=False)
    return traced.lower(lowering_platforms=(platform,), _private_parameters=parameters)
