"""What is an error in ONNX is one here, by each way of running a model."""

import numpy as np
import pytest

import ttc
from support.real_ttnn import HAS_TTNN, needs_ttnn, replay
from ttc.frontends.files import decode_request
from ttc.frontends.request import Request
from ttc.hardware import tracing
from ttc.tools.main import main

onnx = pytest.importorskip("onnx")

X = np.arange(12, dtype=np.float32).reshape(4, 3)
COMPUTED = (
    "top = ReduceMax<keepdims = 0>(x)  f = Cast<to = 1>(at)  s = Add(f, top)  n = Cast<to = 6>(s)  y = Gather(x, n)"
)
BRANCH = """no = Equal(at, nine)  y = If(no) <then_branch = a () => (float[1, 3] p) { p = Gather(x, zero) },
    else_branch = b () => (float[1, 3] q) { q = Gather(x, at) }>"""


def model_of(nodes, weights=None):
    header = '<ir_version: 10, opset_import: ["": 24]> g (float[4, 3] x, int64[1] at) => (float y)'
    model = onnx.parser.parse_model(f"{header} {{ {nodes} }}")
    constants = {"zero": [0], "nine": [9], "row": np.ones((1, 3), np.float32), **(weights or {})}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items())
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("nodes", "good", "expected", "bad"),
    [
        ("y = Gather(x, at)", -4, X[:1], 4),
        ("i = Unsqueeze(at, zero)  y = GatherElements<axis = 1>(x, i)", 2, [[2]], -4),
        ("y = GatherND(x, at)", 3, X[3], 4),
        ("i = Unsqueeze(at, zero)  y = ScatterND(x, i, row)", 0, [[1, 1, 1], *X[1:]], -5),
        ("c = Unsqueeze(x, zero)  u = Unsqueeze(row, zero)  y = TensorScatter(c, u, at)", 3, [[*X[:3], [1, 1, 1]]], 4),
        ("q = Div(nine, at)  y = Cast<to = 1>(q)", 2, [4], 0),
        (COMPUTED, -10, X[1:2], 0),
        (BRANCH, 9, X[:1], 8),
    ],
)
def test_a_bad_value_is_an_error_and_the_next_call_is_right(nodes, good, expected, bad):
    program = ttc.compile(model_of(nodes))
    with pytest.raises(ttc.TtcError, match="is out of range|fits in the cache|divided by zero"):
        program(X, np.array([bad]))
    np.testing.assert_array_equal(program(X, np.array([good])), expected)


def test_a_saved_binary_names_the_node_and_writes_no_result(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ttc.compile(model_of("y = Gather(x, at)"), host_fallback=False).save("m.ttnn")
    np.savez("in.npz", X, [99])
    assert main(["run", "m.ttnn", "in.npz", "-o", "out.npz"]) == 1 and not (tmp_path / "out.npz").exists()
    assert capsys.readouterr().err == "<bytes>:y: error: index 99 is out of range for a size of 4\n"


@pytest.fixture(scope="module")
def twice_checked():
    """Once on the host, and once on the device."""
    return model_of(COMPUTED.replace("y =", "a =") + "  i = Div(at, nine)  b = Gather(x, i)  y = Add(a, b)")


def test_checks_are_no_obstacle_to_a_trace(twice_checked):
    program = ttc.compile(twice_checked, enable_trace=True)._program
    assert not tracing.obstacle(program.main)
    outside = [op.attributes.get("target") for op in tracing.with_trace(program.main).operations]
    assert {"ttc.check", "ttc.check_flag"} <= set(outside)


def test_checks_on_several_chips(twice_checked):
    program = ttc.compile(twice_checked, target="n300", auto_shard=True)
    np.testing.assert_array_equal(program(X, np.array([-10])), X[1:2] + X[-1:])
    with pytest.raises(ttc.TtcError, match="out of range"):
        program(X, np.array([0]))


def test_accuracy_is_checked_as_without_them(twice_checked):
    assert len((report := ttc.check(twice_checked, X, np.array([-10]))).outputs) == 1 and report


@needs_ttnn
@pytest.mark.parametrize("traced", [False, True])
def test_the_mock_accepts_checks(twice_checked, traced):
    assert replay(ttc.compile(twice_checked, enable_trace=traced)._program).ops


def test_a_damaged_file_is_one_error():
    data = model_of("y = Gather<axis = 0>(x, at)")
    for position in range(0, len(data), 3):
        try:
            decode_request(data[:position] + bytes([data[position] ^ 0x80]) + data[position + 1 :], "m", Request())
        except ttc.TtcError as error:
            assert len(str(error).splitlines()) <= 2


def test_a_counted_loop_carries_the_flag_and_can_be_traced():
    text = """<ir_version: 10, opset_import: ["": 20]> g (float[4, 3] x, int64[70] at) => (float y) {
        y = Scan(at) <num_scan_inputs = 1, body = b (int64 i) => (float row) { row = Gather(x, i) }> }"""
    program, at = ttc.compile(onnx.parser.parse_model(text).SerializeToString()), np.arange(70) % 4
    assert not program.report()["host_ops"] and not tracing.obstacle(program._program.main)
    np.testing.assert_array_equal(program(X, at), X[at])
    at[5] = 4
    with pytest.raises(ttc.TtcError, match="out of range for a size of 4"):
        program(X, at)
    if HAS_TTNN:
        replay(program._program)


def test_a_failed_check_ends_a_loop_that_would_not_end():
    nodes = """yes = Less(at, nine)  y = Loop(, yes, row) <body = b (int64 i, bool go, float[1, 3] old)
        => (bool again, float[1, 3] new) { again = Identity(go)  j = Unsqueeze(i, zero)  new = Gather(x, j) }>"""
    with pytest.raises(ttc.TtcError, match="out of range"):
        ttc.compile(model_of(nodes))(X, [0])
