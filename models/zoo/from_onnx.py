"""An ONNX model, against onnxruntime."""

import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from ttc.compiler.options import Options
from ttc.compiler.pipeline import compile_source
from ttc.frontends.files import read_model
from ttc.frontends.onnx.model import declared_shape, inputs_of, parse_model
from ttc.frontends.onnx.tensors import element_type
from ttc.frontends.request import OpenShape
from ttc.hardware import dtypes
from ttc.models.zoo.measuring import Stage, Trial, describe, picture
from ttc.models.zoo.results import Setup
from ttc.runtime.api import CompiledProgram

IMAGE = (1, 3, 224, 224)
_BY_WORD = {"batch": 1, "channel": 3, "height": 224, "width": 224, "sample": 16000}


def _size(shape: OpenShape, position: int, setup: Setup) -> int:
    """A guess from the dimension's name, or else from its place."""
    dim = shape[position]
    if isinstance(dim, int):
        return dim
    name = dim or ""
    if name in setup.dims:
        return setup.dims[name]
    if word := next((word for word in _BY_WORD if word in name.lower()), None):
        return _BY_WORD[word]
    if "+" in name or "total" in name:  # the cached positions, and the new ones
        return 2 * setup.length
    if len(shape) == len(IMAGE) and "seq" not in name:
        return IMAGE[-1] if position == 1 and shape[-1] in (1, 3) else IMAGE[position]
    return setup.length if position else 1


def _inputs(model: onnx.ModelProto, setup: Setup) -> dict[str, np.ndarray]:
    generator, inputs = np.random.default_rng(0), {}
    heights = {tensor.name: tensor.dims[0] for tensor in model.graph.initializer if tensor.dims}
    tables = {node.input[1]: heights.get(node.input[0], 2) for node in model.graph.node if node.op_type == "Gather"}
    for entry in inputs_of(model):
        declared, dtype = declared_shape(entry) or (), element_type(entry.type.tensor_type.elem_type)
        shape = [_size(declared, position, setup) for position in range(len(declared))]
        values: np.ndarray
        if "mask" in entry.name.lower():
            values = np.ones(shape)
        elif dtypes.is_float(dtype.name):
            values = picture(generator, shape) if len(shape) == len(IMAGE) else generator.standard_normal(shape)
        elif "position" in entry.name.lower() and shape:
            values = np.broadcast_to(np.arange(shape[-1]), shape)
        else:
            values = generator.integers(0, tables.get(entry.name, 100 if "input" in entry.name else 1), shape)
        inputs[entry.name] = np.asarray(values).astype(dtype, order="C")
    return inputs


def _flat(results: list[object]) -> list[np.ndarray]:
    return [np.asarray(x) for result in results for x in (result if isinstance(result, list) else [result])]


def try_onnx(path: Path, setup: Setup, stage: Stage) -> Trial:
    inputs = _inputs(parse_model(path.read_bytes()), setup)
    shapes: Mapping[str, tuple[int, ...]] = {name: array.shape for name, array in inputs.items()}
    stage("compiling")
    start = time.process_time()
    model = read_model(str(path), shapes, dtype=setup.dtype)
    program = compile_source(model.source, Options.resolve(setup.options), name=model.name)
    seconds = time.process_time() - start
    stage("running on the CPU")
    expected = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"]).run(None, inputs)
    stage("running")
    results = CompiledProgram(program)(**inputs)
    return Trial(
        describe(inputs), _flat(expected), results if isinstance(results, tuple) else [results], [program], seconds
    )
