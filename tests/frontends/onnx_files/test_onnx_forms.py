"""Offsets, long loops, angles, fixed inputs, random numbers, and the ops of onnxruntime's quantisers."""

from pathlib import Path

import numpy as np
import pytest

import ttc
from support.compare import f32
from support.onnx_models import check, of_one_node, on_cpu, onnx, parsed
from ttc.tools.main import main

NUMBERS = {"zero": np.int64(0), "one": np.int64(1), "first": [0], "three": [3], "both": [0, 1], "steps": [1, 2]}


def compiled(text, weights=NUMBERS, **options):
    return ttc.compile(parsed(text, **weights).SerializeToString(), **options)


def test_a_slice_and_a_range_may_start_at_an_input():
    text = """g (float[4, 9] x, int64 at) => (float[] window, float[] positions) {
        start = Unsqueeze(at, first)  later = Add(at, one)  next = Unsqueeze(later, first)  end = Add(three, next)
        starts = Concat<axis = 0>(first, start)  ends = Concat<axis = 0>(three, end)
        window = Slice(x, starts, ends, both, steps)
        limit = Squeeze(end)  range = Range(at, limit, one)  positions = Cast<to = 1>(range) }"""
    model, x = parsed(text.replace("float[] window, float[]", "float[A, B] window, float[C]"), **NUMBERS), f32(4, 9)
    program = check(model, {"x": x, "at": np.array(5)})
    np.testing.assert_array_equal(program(x, -7)[0], x[:3, -7:-3:2])
    for start in (6, -4):
        with pytest.raises(ttc.TtcError, match="leaves no room for a slice of 4"):
            program(x, start)


def test_a_slice_whose_length_follows_from_an_input_is_refused():
    text = "g (float[9] x, int64[1] at) => (float[N] y) { twice = Add(at, at)  y = Slice(x, at, twice) }"
    with pytest.raises(ttc.TtcError, match="needs the values of 'at'"):
        compiled(text)
    assert compiled(text, constants={"at": 2})(np.arange(9.0)).tolist() == [2, 3]


@pytest.mark.parametrize(
    ("start", "kind", "step", "end"),
    [
        ("SequenceEmpty()", "seq(float[2])", "SequenceInsert(old, row)", "ConcatFromSequence<axis = 0>(all)"),
        ("Gather(x, zero)", "float[N]", "Concat<axis = 0>(row, old)", "Identity(all)"),
    ],
)
def test_a_long_loop_may_grow_its_state(start, kind, step, end):
    text = f"""g (float[66, 2] x) => (float[M] y) {{
        start = {start}
        all = Loop(count, , start) <body = step (int64 at, bool go, {kind} old) => (bool again, {kind} new) {{
            again = Identity(go)  row = Gather(x, at)  new = {step} }}>
        y = {end} }}"""
    check(parsed(text, count=np.int64(66), zero=np.int64(0)), {"x": f32(66, 2)})


@pytest.mark.parametrize("length", [300, 1100])
def test_a_table_of_angles_keeps_its_digits_at_any_size(length):
    angles = np.outer(np.arange(length), 0.9 ** np.arange(16)).astype("f")
    text = f"""g (float[{length}, 16] x, int64[{length}, 1] at)
        => (float[N, D] whole, float[N, D] chosen, float[N, D] cast) {{
        a = Cos(angles)  whole = Mul(x, a)
        rows = GatherND(angles, at)  b = Sin(rows)  chosen = Mul(x, b)
        positions = CastLike(at, x)  c = Sin(positions)  cast = Mul(x, c) }}"""
    inputs = {"x": np.ones_like(angles), "at": np.arange(length)[:, None]}
    check(parsed(text, angles=angles), inputs, 0.01, dtype="bfloat16")


MERGED = """g (float[2] x, float[past] kept, bool[1] use_cache) => (float[N] y) {
    y = If(use_cache) <then_branch = a () => (float[N] p) { p = Concat<axis = 0>(kept, x) },
                       else_branch = b () => (float[N] q) { q = Neg(x) }> }"""


def test_a_fixed_input_chooses_between_branches_of_different_shapes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.onnx").write_bytes(parsed(MERGED).SerializeToString())
    assert main(["compile", "m.onnx", "-o", "m.ttnn", "--dim", "past=1", "--constant", "use_cache=true"]) == 0
    assert ttc.load("m.ttnn")([1, 2], [3]).tolist() == [3, 1, 2]
    assert compiled(MERGED, constants={"use_cache": False, "kept": []})([1, 2]).tolist() == [-1, -2]
    with pytest.raises(ttc.TtcError, match="--constant"):
        compiled(MERGED, dims={"past": 1})


@pytest.mark.parametrize(
    ("constants", "words"),
    [({"cache": 1}, "no input 'cache'"), ({"use_cache": 2}, "bool cannot hold"), ({"x": [1]}, r"cannot be \[1\]")],
)
def test_a_constant_must_suit_its_input(constants, words):
    with pytest.raises(ttc.TtcError, match=words):
        compiled(MERGED, constants=constants)


def test_random_numbers_follow_their_distributions_and_the_count_of_calls():
    program = compiled(
        """g (float[1, 2] odds) => (float[N] a, float[N] b, float[N] c, float[N] d, int32[1, N] e) {
        a = RandomNormal<shape = [2048], mean = 3.0, scale = 2.0>()  b = RandomNormalLike<seed = 1.0>(a)
        c = RandomUniformLike<low = 0.1, high = 0.3>(a)  d = Bernoulli(c)
        e = Multinomial<sample_size = 2048>(odds) }"""
    )
    odds = np.log([[1, 3]])
    first, second = program(odds), program(odds)
    for x, mean in zip(first, [3, 0, 0.2, 0.2, 0.75], strict=True):
        assert abs(x.mean() - mean) < 4 * x.std() / x.size**0.5
    np.testing.assert_allclose([x.std() for x in first[:3]], [2, 1, 0.2 / 12**0.5], rtol=0.06)
    assert abs(np.corrcoef([*first[:3], *second[:3]]) - np.eye(6)).max() < 0.1
    program.state["random_counter"] = 1
    np.testing.assert_array_equal(program(odds)[0], second[0])


def test_a_loop_that_would_repeat_its_random_numbers_is_refused():
    with pytest.raises(ttc.TtcError, match="draws random numbers in its body"):
        compiled("""g (float[2] x, int64 count) => (float[2] y) {
            y = Loop(count, , x) <body = step (int64 at, bool go, float[2] old) => (bool again, float[2] new) {
                again = Identity(go)  noise = RandomNormalLike(old)  new = Add(old, noise) }> }""")


def levels(*shape):
    return np.random.default_rng(sum(shape)).integers(0, 256, shape).astype(np.uint8)


def grid(scale, zero):
    return np.float32(scale), np.uint8(zero)


IMAGE, OTHER = (levels(1, 3, 4, 5), *grid(0.03, 120)), (levels(1, 3, 1, 5), *grid(0.02, 90))
ROWS, WEIGHT, SCALES, BYTE = levels(4, 8), levels(8, 6) // 2, np.linspace(0.01, 0.02, 6).tolist(), np.uint8(60)
QUANTISED = {
    "QLinearAdd": ([*IMAGE, *OTHER, *grid(0.04, 100)], {}),
    "QLinearMul": ([*IMAGE, *OTHER, 0.05], {}),
    "QLinearSigmoid": ([*IMAGE, *grid(1 / 256, 0)], {}),
    "QLinearLeakyRelu": ([*IMAGE, *grid(0.02, 40)], {"alpha": 0.2}),
    "QLinearSoftmax": ([*IMAGE, *grid(1 / 256, 0)], {"axis": 2}),
    "QLinearGlobalAveragePool": ([*IMAGE, *grid(0.01, 128)], {"channels_last": 1}),
    "QLinearAveragePool": ([*IMAGE, *grid(0.02, 128)], {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1}),
    "QLinearConcat": ([*grid(0.04, 100), *IMAGE, *OTHER], {"axis": 2}),
    "QLinearWhere": ([IMAGE[0] > 99, *IMAGE, *OTHER, *grid(0.04, 100)], {}),
    "QGemm": (
        [ROWS, *grid(0.03, 120), WEIGHT.T.copy(), *grid(0.01, 60), np.arange(6, dtype="i") * 999, *grid(0.05, 128)],
        {"transB": 1, "alpha": 0.5},
    ),
    "MatMulIntegerToFloat": ([ROWS, WEIGHT, 0.03, SCALES, BYTE, BYTE, f32(6)], {}),
    "DynamicQuantizeMatMul": ([f32(4, 8), WEIGHT, SCALES, BYTE, f32(6)], {}),
    "QAttention": ([ROWS[None], WEIGHT, f32(6), 0.01, 0.01, np.int32([3]), BYTE, BYTE], {"num_heads": 1}),
}


@pytest.mark.parametrize("op", QUANTISED)
def test_quantised_op_is_within_one_level_of_onnxruntime(op):
    model, inputs = of_one_node(f"com.microsoft.{op}", 17, QUANTISED[op][0], **QUANTISED[op][1])
    if op == "QLinearSoftmax":
        model.graph.node[0].attribute.append(onnx.helper.make_attribute("opset", 13))
    found, (expected,) = ttc.compile(model.SerializeToString())(**inputs), on_cpu(model, inputs)
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found.astype("f"), expected, atol=1 if expected.dtype == np.uint8 else 0.02)
