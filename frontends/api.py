"""`ttc.compile`."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax import export
from jaxlib.mlir import ir

from ttc.compiler.options import Options
from ttc.compiler.pipeline import compile_source
from ttc.dialects.context import bytecode_of
from ttc.frontends.exported import source_of
from ttc.frontends.files import Model, decode_request, read_model
from ttc.frontends.lowering import bytecode_of_lowered, lower_whole
from ttc.frontends.pjrt import PLATFORM
from ttc.frontends.request import Request
from ttc.hardware.errors import InputError
from ttc.hardware.program import Program
from ttc.runtime.api import CompiledProgram


class CompiledFunction(CompiledProgram):
    """Takes and gives trees of arrays, as the function does."""

    def __init__(self, program: Program, lowered: jax.stages.Lowered) -> None:
        super().__init__(program)
        self._lowered = lowered  # also keeps the program's callbacks alive

    def __call__(self, *inputs: Any) -> Any:
        leaves, tree = jax.tree.flatten((inputs, {}))
        expected: Any = self._lowered.in_tree
        if expected != tree:
            given = jax.tree.structure(inputs)
            raise InputError(f"the program was compiled for arguments {expected.children()[0]}, but got {given}")
        tokens = tokens_for(self._program, leaves)
        results = self._run([*tokens, *map(plain_array, leaves)])
        return jax.tree.unflatten(self._lowered.out_tree, results[len(tokens) :])


def tokens_for(program: Program, leaves: Sequence[Any]) -> list[np.ndarray]:
    """A function with ordered callbacks takes these before its own arguments, and gives as many back."""
    return [np.zeros(0, bool)] * (len(program.inputs) - len(leaves))


def plain_array(leaf: Any) -> Any:
    """A program takes a random key as its words."""
    is_key = isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return jax.random.key_data(leaf) if is_key else leaf


def compile(
    model: Callable[..., Any] | str | bytes | os.PathLike[str] | Any, *example_args: Any, **options: Any
) -> CompiledProgram:
    """Compile a JAX function for arguments like the examples, which may be `jax.ShapeDtypeStruct`s.

    `model` may also be StableHLO (text, bytecode, a path, or what `jax.jit(f).lower` or `jax.export` gives), or the
    path of a .pt2 or ONNX file; examples then only fix its dynamic shapes. Those two files also take `shapes` by input,
    `dims` by name, and a `dtype`. The other options are those of docs/options.md.
    """
    source, resolved, lowered = read_arguments(model, example_args, options)
    program = compile_source(source.source, resolved, name=source.name, shapes=source.shapes)
    return CompiledFunction(program, lowered) if lowered else CompiledProgram(program)


def read_arguments(
    model: Any, example_args: Sequence[Any], options: Mapping[str, Any]
) -> tuple[Model, Options, jax.stages.Lowered | None]:
    """What `compile` is given: the model's source, the compiler's options and, of a function, its lowering."""
    about_model = {name: options[name] for name in ("shapes", "dims", "dtype") if options.get(name) is not None}
    resolved = Options.resolve(
        {name: value for name, value in options.items() if name not in ("shapes", "dims", "dtype")}
    )
    if "dtype" in about_model:
        dtype = about_model["dtype"]  # a name, or a type of NumPy, JAX or PyTorch
        about_model["dtype"] = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    if callable(model):
        Request(**about_model).shapes_in_turn()
        jax.default_backend()  # finds the plugin, and with it the lowerings for its platform
        lowered = lower_whole(jax.jit(model, keep_unused=True).trace(*example_args), PLATFORM)
        return Model("", bytecode_of_lowered(lowered)), resolved, lowered
    if example_args and "shapes" in about_model:
        raise InputError("give examples or shapes, not both")
    if example_args:
        about_model["shapes"] = [tuple(np.shape(leaf)) for leaf in jax.tree.leaves(example_args)]
    return _source(model, Request(**about_model)), resolved, None


def _source(model: Any, request: Request) -> Model:
    if isinstance(model, bytes | bytearray):
        return decode_request(bytes(model), "<bytes>", request)
    if isinstance(model, os.PathLike) or (isinstance(model, str) and "{" not in model and model):
        return read_model(os.fspath(model), request.shapes, dims=request.dims, dtype=request.dtype)
    shapes = request.shapes_in_turn()
    if isinstance(model, export.Exported):
        return Model("<export>", source_of(model, shapes), shapes)
    if isinstance(model, jax.stages.Lowered):
        return Model("<lowered>", bytecode_of_lowered(model), shapes)
    if isinstance(model, ir.Module):
        return Model("<module>", bytecode_of(model), shapes)
    if isinstance(model, str) or hasattr(model, "operation"):  # a module of another build of MLIR
        return Model("<text>", str(model), shapes)
    remedy = "Give a JAX function, StableHLO, or the path of a .pt2 or ONNX file."
    raise InputError(f"cannot compile a {type(model).__name__}", remedy=remedy)
