"""StableHLO from a `jax.export` artifact."""

from collections.abc import Sequence

import jax
from jax import export

from ttc.frontends.lowering import bytecode_of_lowered
from ttc.hardware.errors import InputError
from ttc.hardware.tensors import Shape


def read_exported(data: bytes, name: str, shapes: Sequence[Shape] | None) -> str | bytes:
    try:
        exported = export.deserialize(bytearray(data))
    except Exception as error:  # the library raises whatever its parser meets
        raise InputError(f"cannot read this jax.export artifact: {error}", location=name) from error
    return source_of(exported, shapes)


def source_of(exported: export.Exported, shapes: Sequence[Shape] | None) -> str | bytes:
    """A module that takes the exported function's arguments: the artifact's own may lack unused ones, or add some."""
    avals = exported.in_avals
    if len(exported.platforms) == 1 and len(exported.module_kept_var_idx) == len(avals):
        return exported.mlir_module_serialized
    if shapes is None and any(export.is_symbolic_dim(size) for aval in avals for size in aval.shape):
        listed = ", ".join(aval.str_short() for aval in avals)
        raise InputError(f"the inputs have dynamic shapes: {listed}", remedy="Give the shape of each: `--shape 4x8`.")
    platform = "cpu" if "cpu" in exported.platforms else exported.platforms[0]
    try:
        given = zip(shapes or [aval.shape for aval in avals], avals, strict=True)
        arguments, keywords = jax.tree.unflatten(
            exported.in_tree, [jax.ShapeDtypeStruct(shape, aval.dtype) for shape, aval in given]
        )
        traced = jax.jit(exported.call, keep_unused=True).trace(*arguments, **keywords)
        return bytecode_of_lowered(traced.lower(lowering_platforms=(platform,)))
    except (ValueError, TypeError) as error:
        raise InputError(f"the shapes do not fit the artifact: {error}") from error
