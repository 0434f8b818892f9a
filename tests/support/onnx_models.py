"""Builds small ONNX models, and compares them with onnxruntime. Importing it skips a test that lacks those."""

import numpy as np
import pytest

import ttc
from support.compare import assert_same

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
onnxruntime.set_default_logger_severity(3)


def parsed(text, opset=17, **weights):
    """From ONNX's text syntax, less its header."""
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "own": 1]>{text}'
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items())
    return model


def of_one_node(op, opset, inputs, outputs=1, **attributes):
    """A list among the inputs is a constant, and None is absent. Gives the model, and the inputs that it takes."""
    domain, _, op = op.rpartition(".")
    names = ["" if x is None else f"in{index}" for index, x in enumerate(inputs)]
    fed = {name: x for name, x in zip(names, inputs) if isinstance(x, np.ndarray)}
    held = {name: np.array(x) for name, x in zip(names, inputs) if name and name not in fed}
    model = parsed("g () => () {}", opset, **{n: x.astype("f") if x.dtype == float else x for n, x in held.items()})
    results = [f"out{index}" for index in range(outputs)]
    model.graph.node.append(onnx.helper.make_node(op, names, results, "the_node", domain=domain, **attributes))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in results)
    for name, x in fed.items():
        code = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, code, x.shape))
    return model, fed


def on_cpu(model, inputs):
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level, settings.intra_op_num_threads = onnxruntime.GraphOptimizationLevel(0), 1
    return onnxruntime.InferenceSession(model.SerializeToString(), settings, ["CPUExecutionProvider"]).run(None, inputs)


def check(model, inputs, tolerance=1e-5, **options):
    """Gives the compiled program, whose results agree with onnxruntime's."""
    program = ttc.compile(model.SerializeToString(), *inputs.values(), **options)
    results, expected = program(**inputs), on_cpu(model, inputs)
    results = results if isinstance(results, tuple) else [results]
    assert_same(
        [x.astype(y.dtype) for x, y in zip(results, expected)] if "dtype" in options else results, expected, tolerance
    )
    return program
