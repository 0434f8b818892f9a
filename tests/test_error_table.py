"""Provokes each error in the table of docs/debugging.md, so that the table says what the product says."""

import re
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ttc
from support.places import CHECKOUT
from ttc.passes import fuse

PAGE = CHECKOUT / "docs" / "debugging.md"
X = np.ones(4, np.float32)
PROVOKED = []


def provokes(function):
    PROVOKED.append(function)
    return function


def at_its_line(function):
    """The error must name a line of this file."""
    function.names_a_line = True
    return provokes(function)


def module(body, type="tensor<4xf32>"):
    return f"func.func @main(%x: {type}) -> {type} {{\n  %0 = {body}\n  return %0 : {type}\n}}"


def saved(function=jnp.sin):
    ttc.compile(function, X).save("m.ttnn")
    return Path("m.ttnn")


def on_tt(x):
    return jax.device_put(x, jax.devices("tt")[0])


@provokes
def not_a_model(patch):
    ttc.compile(b"\0\1\2\3" * 8)


@provokes
def dynamic_shape(patch):
    ttc.compile(module("stablehlo.abs %x : tensor<?xf32>", "tensor<?xf32>"))


@provokes
def unsupported_op(patch):
    ttc.compile(module('"foo.bar"(%x) : (tensor<4xf32>) -> tensor<4xf32>'))


def onnx_file(op, size):
    onnx = pytest.importorskip("onnx")
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [size]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node(op, ["x"], ["y"])], "graph", [x], [y])
    return onnx.helper.make_model(graph).SerializeToString()


@provokes
def unsupported_onnx_op(patch):
    ttc.compile(onnx_file("StringSplit", 4))


@provokes
def dynamic_onnx_dimension(patch):
    ttc.compile(onnx_file("Relu", "batch"))


@at_its_line
def custom_call(patch):
    ttc.compile(lambda x: jax.ffi.ffi_call("my_kernel", x)(x), X)


@at_its_line
def host_op(patch):
    ttc.compile(lambda x: jnp.fft.fft(x), X, host_fallback=False)


@provokes
def unknown_option(patch):
    ttc.compile(jnp.sin, X, fidelity="LoFi")


@provokes
def unknown_option_of_jit(patch):
    jax.jit(jnp.sin, compiler_options={"math_fidelty": "LoFi"})(on_tt(X))


@provokes
def wrong_value(patch):
    patch.setenv("TTC_TARGET", "n151")
    ttc.compile(jnp.sin, X)


@at_its_line
def too_large(patch):
    ttc.compile(lambda x: jnp.outer(x, x), jax.ShapeDtypeStruct((1 << 16,), np.float32))


@provokes
def too_few_chips(patch):
    sharding = NamedSharding(Mesh(np.array(jax.devices("cpu")[:2]), ("x",)), PartitionSpec("x"))
    ttc.compile(jnp.sin, jax.device_put(X, sharding))


@provokes
def internal_error(patch):
    patch.setattr(fuse, "rewrite", None)
    ttc.compile(jnp.sin, X, dump="dumps")


@provokes
def missing_extra(patch):
    for name in [name for name in sys.modules if name.startswith("ttc.frontends.onnx")]:
        patch.delitem(sys.modules, name)
    patch.setitem(sys.modules, "onnx", None)
    Path("m.onnx").write_bytes(b"\x08\x08\x12\x04test")
    ttc.compile("m.onnx")


@provokes
def wrong_input(patch):
    ttc.load(saved())(X[:2])


@provokes
def wrong_input_count(patch):
    ttc.load(saved())(X, X)


@provokes
def truncated_binary(patch):
    path = saved()
    path.write_bytes(path.read_bytes()[:-9])
    ttc.load(path)


@at_its_line
def unbound_callback(patch):
    ttc.compile(jax.jit(lambda x: jax.pure_callback(np.sin, x, x)).lower(X).as_text(debug_info=True))(X)


@at_its_line
def failing_callback(patch):
    ttc.compile(lambda x: jax.pure_callback(lambda x: 1 / 0, x, x), X)(X)


@at_its_line
def full_device(patch):
    held = [jax.jit(lambda x: jnp.full((1 << 15, 1 << 15), x[0]))(on_tt(X)) for _ in range(4)]
    del held


@provokes
def no_library(patch):
    patch.setitem(sys.modules, "ttnn", None)
    ttc.load(saved(), "ttnn")(X)


def messages():
    cells = re.findall(r"(?m)^\| `([^`]+)` \|", PAGE.read_text(encoding="utf-8").partition("## Errors")[2])
    return [re.compile(".+".join(map(re.escape, cell.split("…")))) for cell in cells]


def test_the_table_has_a_row_for_each_error():
    assert len(messages()) == len(PROVOKED)


@pytest.mark.parametrize("row", range(len(PROVOKED)), ids=[function.__name__ for function in PROVOKED])
def test_the_row_gives_the_message(row, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((ttc.TtcError, jax.errors.JaxRuntimeError)) as raised:
        PROVOKED[row](monkeypatch)
    message = str(raised.value)
    del raised  # its traceback holds device memory
    assert messages()[row].search(message)
    if hasattr(PROVOKED[row], "names_a_line"):
        assert re.search(r"test_error_table\.py:\d+:\d+: error", message)
