"""Lowers a traced JAX function to a module that holds its constants, and guards the use of JAX's private names."""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any

import jax
from jax.interpreters import mlir

from ttc.dialects.context import bytecode_of
from ttc.runtime.logs import logger


@contextlib.contextmanager
def hook_of(feature: str) -> Iterator[None]:
    """Around the use of private names, which any release of JAX may drop."""
    try:
        yield
    except Exception as error:
        message = "ttc: with jax %s, `tt` goes without %s (%r). Install ttc again, for a jax that it knows."
        logger.warning(message, jax.__version__, feature, error)


@functools.cache
def _keeping_constants() -> dict[str, Any]:
    """From JAX 0.12, `lower` would make arguments of the large constants, and tell nobody their values."""
    with hook_of("captured arrays in ttc.compile"):
        private = {"_private_parameters": mlir.LoweringParameters(hoist_constants_as_args=False)}
        inspect.signature(jax.stages.Traced.lower).bind(None, **private)
        return private
    return {}


def lower_whole(traced: Any, platform: str) -> jax.stages.Lowered:
    return traced.lower(lowering_platforms=(platform,), **_keeping_constants())


def bytecode_of_lowered(lowered: jax.stages.Lowered) -> bytes:
    """As text, its constants would take twice the room, and be parsed digit by digit."""
    module: Any = lowered.compiler_ir()
    return bytecode_of(module)
