"""Lowers a traced JAX function to a module that holds its constants, and guards the use of JAX's private names."""

import contextlib
import functools
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir
from jaxlib.mlir import ir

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


def _with_constants(module: Any, constants: Sequence[Any]) -> Any:
    """A copy that holds the values of its first arguments."""
    with module.context, ir.Location.unknown():
        copy = ir.Module.parse(bytecode_of(module))
        main: Any = ir.SymbolTable(copy.operation)["main"]
        block, attributes = main.regions[0].blocks[0], main.attributes
        with ir.InsertionPoint.at_block_begin(block):
            for values in constants:
                block.arguments[0].replace_all_uses_with(mlir.ir_constant(np.asarray(values)))
                block.erase_argument(0)
        signature = ir.FunctionType.get([x.type for x in block.arguments], main.type.results)
        attributes["function_type"] = ir.TypeAttr.get(signature)
        attributes["arg_attrs"] = ir.ArrayAttr.get(list(attributes["arg_attrs"])[len(constants) :])
    return copy


def bytecode_of_lowered(lowered: jax.stages.Lowered) -> bytes:
    """As text, its constants would take twice the room, and be parsed digit by digit."""
    module: Any = lowered.compiler_ir()
    with hook_of("captured arrays in a lowered function"):
        if constants := getattr(lowered._lowering, "const_args", ()):  # where the user called `lower`
            module = _with_constants(module, constants)
    return bytecode_of(module)
