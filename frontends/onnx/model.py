"""From the bytes of an ONNX file to StableHLO."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import onnx
from google.protobuf.message import DecodeError
from jaxlib.mlir import ir

from ttc.frontends.entry import finish, name_constants
from ttc.frontends.lowering import lower_whole
from ttc.frontends.onnx.draws import COUNTER, RANDOM_OPS
from ttc.frontends.onnx.graph import SCOPE, Walker, opsets_of
from ttc.frontends.onnx.precision import Precision
from ttc.frontends.onnx.tensors import element_type, messages_in
from ttc.frontends.request import OpenShape, Request
from ttc.hardware.errors import InputError, choices
from ttc.hardware.tensors import TensorSpec
from ttc.runtime.conversion import as_input

_NAMES = ("name", "op_type", "domain", "dim_param")


def parse_model(data: bytes) -> onnx.ModelProto:
    try:
        model = onnx.ModelProto.FromString(data)
    except DecodeError:
        model = None
    if model is None or not model.graph.output or not model.opset_import or _has_garbled_names(model):
        raise InputError(
            "this is no ONNX model, or only part of one, or a damaged one", remedy="Export or download it again."
        )
    if (opset := opsets_of(model).get("", 1)) > onnx.defs.onnx_opset_version():
        raise InputError(
            f"the model has opset {opset}, and onnx {onnx.__version__} ends at {onnx.defs.onnx_opset_version()}",
            remedy="Export it for an older opset, or run: pip install --upgrade onnx",
        )
    return model


def _has_garbled_names(model: onnx.ModelProto) -> bool:
    """Protobuf gives bytes for a string that is not UTF-8."""
    for part in messages_in(model):
        files = (entry.value for entry in getattr(part, "external_data", ()))
        if any(isinstance(text, bytes) for text in (*(getattr(part, name, "") for name in _NAMES), *files)):
            return True
    return False


def inputs_of(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Old files list their weights among the inputs too."""
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [entry for entry in model.graph.input if entry.name not in weights]
    for entry in inputs:
        if not entry.type.HasField("tensor_type"):
            raise InputError(f"input '{entry.name}' is no tensor", remedy="Export the model with tensors as inputs.")
    return inputs


def declared_shape(entry: onnx.ValueInfoProto) -> OpenShape | None:
    """An open dimension has a name, or nothing, or from PaddlePaddle -1."""
    tensor = entry.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param.strip("?") or None
        for dim in tensor.shape.dim
    )


def _fix_inputs(model: onnx.ModelProto, constants: Mapping[str, Any]) -> None:
    """They become weights. One number fills an input whose shape is static."""
    inputs = {entry.name: entry for entry in inputs_of(model)}
    for name, value in constants.items():
        if name not in inputs:
            raise InputError(f"the model has no input '{name}'", remedy=choices(name, inputs))
        try:
            array, declared = np.asarray(value), declared_shape(inputs[name])
        except ValueError:
            raise InputError(f"the constant '{name}' is no array: its rows differ in length") from None
        if not array.ndim and declared:
            array = np.broadcast_to(array, [size if isinstance(size, int) else 1 for size in declared])
        (shape,) = Request({name: array.shape}).fix({name: declared}).values()
        spec = TensorSpec(shape, element_type(inputs[name].type.tensor_type.elem_type).name)
        model.graph.initializer.append(onnx.numpy_helper.from_array(as_input(array, spec, f"input '{name}'"), name))


def first_state(model: onnx.ModelProto) -> dict[str, np.ndarray]:
    draws = any(getattr(part, "op_type", "") in RANDOM_OPS for part in messages_in(model))
    return {COUNTER: np.zeros((), np.int32)} if draws else {}


def read_onnx(model: onnx.ModelProto, name: str, path: Path | None, request: Request) -> bytes:
    """Its first arguments are those of `first_state`, and their new values end the results."""
    _fix_inputs(model, request.constants)
    inputs, precision, state = inputs_of(model), Precision(request.dtype), first_state(model)
    shapes = request.fix({entry.name: declared_shape(entry) for entry in inputs})
    functions = {(function.domain, function.name, function.overload): function for function in model.functions}
    walker = Walker(name, path, functions, opsets_of(model), precision)

    def main(counters: list[jax.Array], *arrays: jax.Array) -> list[jax.Array]:
        walker.draws.counter = next(iter(counters), None)
        results = walker.run_graph(model.graph, {}, *arrays)
        return [precision.of_node([x]).operand(x) for x in jax.tree.leaves(results)] + [x + 1 for x in counters]

    arguments = [
        jax.ShapeDtypeStruct(
            shapes[entry.name], precision.requested.type_for(element_type(entry.type.tensor_type.elem_type))
        )
        for entry in inputs
    ]
    with jax.enable_x64(True), jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        # As for a TPU, JAX keeps whole the ops that it would expand for a CPU.
        lowered = lower_whole(jax.jit(main, keep_unused=True).trace([*state.values()], *arguments), "tpu")
    module: Any = lowered.compiler_ir()
    with module.context:
        _locate_by_node(module, walker.labels)
        module.operation.attributes["sym_name"] = ir.StringAttr.get(Path(name).stem)
        _ask_for_float32_products(module)
        name_constants(module, sorted(walker.constants(), key=lambda named: named[0]))
        return finish(module, [*state, *(entry.name for entry in inputs)], donated=range(len(state)))


def _ask_for_float32_products(module: ir.Module) -> None:
    """As the same model has in PyTorch, which leaves convolutions at the default."""

    def mark(op: Any) -> Any:
        is_open = op.name == "stablehlo.dot_general" and "algorithm" not in op.attributes
        if is_open and any(str(x.type.element_type) == "f32" for x in op.operands):
            op.attributes["precision_config"] = ir.ArrayAttr.get(
                [ir.Attribute.parse("#stablehlo<precision HIGHEST>")] * 2
            )
        return ir.WalkResult.ADVANCE

    module.operation.walk(mark)


def _locate_by_node(module: ir.Module, labels: Sequence[str]) -> None:
    """JAX's locations are lines of the translations. An op in one of JAX's functions gets the location of the call."""

    def locate(op: Any) -> Any:
        location = op.location
        while isinstance(location, ir.NameLoc) and SCOPE not in location.name_str:
            location = location.child_loc
        numbers = re.findall(rf"{SCOPE}(\d+)", getattr(location, "name_str", ""))
        op.location = ir.Location.file(labels[int(numbers[-1])], 0, 0) if numbers else ir.Location.unknown()
        return ir.WalkResult.ADVANCE

    module.operation.walk(locate)
