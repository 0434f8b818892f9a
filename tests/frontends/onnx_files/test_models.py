"""Whole ONNX files: their dimensions, external data, precision and fusions."""

import sys
from pathlib import Path

import numpy as np
import pytest

import ttc
from support.compare import assert_same, draw, f32
from support.onnx_models import check, on_cpu, onnx, parsed
from support.real_ttnn import needs_ttnn
from ttc.tools.main import main

LINEAR = """g (float[batch, 8] x, float[batch, ?] z) => (float[batch, 8] y, float[batch, ?] n) {
    [product] y = MatMul(x, w)  n = Neg(z) }"""
X, Z, W = f32(2, 8), f32(2, 3), f32(8, 8)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model").mkdir()
    onnx.save(parsed(LINEAR, w=W), "model/m.onnx", save_as_external_data=True, location="data", size_threshold=0)


def compiled(path="model/m.onnx"):
    return ttc.compile(path, X, Z)


@pytest.mark.parametrize("flags", ["--dim batch=2 --shape z=2x3", "--shape z=2x3", "--shape 2x8 --shape 2,3"])
def test_the_binary_holds_the_weights_and_takes_inputs_by_name(flags):
    assert main(f"compile model/m.onnx -o m.ttnn {flags}".split()) == 0
    Path("model/data").unlink()
    assert_same(ttc.load("m.ttnn")(z=Z, x=X), (X @ W, -Z), 1e-2)


def test_the_binary_runs_without_onnx(run_python):
    compiled().save("m.ttnn")
    code = """
        import sys
        sys.modules.update(jax=None, jaxlib=None, onnx=None, torch=None)
        import ttc
        print(ttc.load("m.ttnn")(x=[[0] * 8] * 2, z=[[1] * 3] * 2)[1].sum())
    """
    assert run_python(code) == "-6.0\n"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "dimension 'batch' of input 'x', which is [batch, 8], is dynamic\n  Fix it with `--dim batch=SIZE`"),
        ("--dim batch=2", "dimension 1 of input 'z', which is [batch, ?], is dynamic\n  Fix it with `--shape z="),
        ("--dim bach=2", "Did you mean 'batch'"),
        ("--shape y=2x3", "no input 'y'"),
        ("--shape x=2x9", "input 'x' is [batch, 8], so it cannot be [2, 9]"),
        ("--dim batch=2 --shape z=3x3", "where batch is 2"),
        ("--shape 2x8", "takes 2 inputs (x, z)"),
        ("--shape 2x8 --shape z=2x3", "some shapes name their input"),
    ],
)
def test_sizes_that_are_missing_or_wrong_are_named(flags, words, capsys):
    assert main(f"compile model/m.onnx -o m.ttnn {flags}".split()) == 1
    assert words in capsys.readouterr().err


def test_an_op_is_located_at_its_node():
    operations = compiled()._program.main.walk()
    assert [op.location for op in operations if op.name == "ttnn.matmul"] == ["model/m.onnx:product"]


def relocate(**entries):
    model = onnx.load("model/m.onnx", load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    Path("model/m.onnx").write_bytes(model.SerializeToString())


@pytest.mark.parametrize("location", ["../secret", "sub/../../secret", "{}/secret", "link", "up/secret"])
def test_external_data_never_comes_from_outside_the_folder(location, tmp_path):
    Path("model/data").rename("secret")
    Path("model/link").symlink_to("../secret")
    Path("model/up").symlink_to("..")
    relocate(location=location.format(tmp_path))
    with pytest.raises(ttc.TtcError, match="'w' .* outside the model's folder"):
        compiled()


def test_a_model_and_its_data_may_both_be_links_as_in_the_hugging_face_cache():
    Path("snapshot").mkdir()
    for name in ("m.onnx", "data"):
        Path("model", name).rename(f"model/blob-{name}")
        Path("snapshot", name).symlink_to(f"../model/blob-{name}")
    assert_same(compiled("snapshot/m.onnx")(X, Z)[0], X @ W, 1e-2)


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"location": "absent"}, "missing"),
        ({"offset": "8"}, "too short"),
        ({"offset": "-1"}, "too short"),
        ({"length": "8"}, "damaged"),
        ({"length": "many"}, "cannot be read"),
    ],
)
def test_bad_external_data_is_named(entries, words):
    relocate(**entries)
    with pytest.raises(ttc.TtcError, match=f"m.onnx: error: the tensor 'w' .*{words}"):
        compiled()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "no ONNX model"),
        (b"<html>Not found</html>", "no ONNX model"),
        (parsed(LINEAR, w=W).SerializeToString()[:200], "only part of one"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (parsed(LINEAR, 999, w=W).SerializeToString(), "opset 999"),
        (parsed(LINEAR).SerializeToString(), "'w' is used before"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_named(content, words):
    Path("bad.onnx").write_bytes(content)
    with pytest.raises(ttc.TtcError, match=f"(?s)^bad.onnx.*{words}"):
        compiled("bad.onnx")


def test_without_the_extra_the_error_names_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "ttc.frontends.onnx.model", raising=False)
    with pytest.raises(ttc.TtcError, match=r'pip install "\.\[onnx\]"'):
        compiled()


def test_int64_stays_whole_where_it_reaches_a_result():
    model = parsed("g (int64[2] a, int64[2] i) => (int64[2] b, float[2, 8] r) { b = Mul(a, a)  r = Gather(w, i) }", w=W)
    program = check(model, {"a": np.array([3, 3_000_000_000]), "i": np.array([-1, 2])})
    with pytest.raises(ttc.TtcError, match="input 1 'i' .* values that int32 cannot hold"):
        program([1, 1], [2**32, 0])


# As PyTorch exports it for opset 14: shapes are computed, and the norm and the gelu are written out.
ENCODER = """g (int64[B, S] ids, int64[B, S] mask) => (float[B, S, 64] y) {
    x = Gather(table, ids)  size = Shape(ids)  split = Concat<axis = 0>(size, heads)  whole = Shape(x)
    q0 = MatMul(x, wq)  q1 = Reshape(q0, split)  q = Transpose<perm = [0, 2, 1, 3]>(q1)
    k0 = MatMul(x, wk)  k1 = Reshape(k0, split)  k = Transpose<perm = [0, 2, 3, 1]>(k1)
    v0 = MatMul(x, wv)  v1 = Reshape(v0, split)  v = Transpose<perm = [0, 2, 1, 3]>(v1)
    m = Unsqueeze(mask, axes)  qs = Mul(q, scale)  s0 = MatMul(qs, k)  %s
    a0 = MatMul(p, v)  a1 = Transpose<perm = [0, 2, 1, 3]>(a0)  a = Reshape(a1, whole)
    mean = ReduceMean<axes = [-1]>(a)  c = Sub(a, mean)  c2 = Pow(c, two)  var = ReduceMean<axes = [-1]>(c2)
    ve = Add(var, epsilon)  sd = Sqrt(ve)  n0 = Div(c, sd)  n1 = Mul(n0, gain)  n = Add(n1, gain)
    g0 = Div(n, root)  g1 = Erf(g0)  g2 = Add(g1, one)  g3 = Mul(n, g2)  y = Mul(g3, half)
}"""
MASKINGS = {
    "multiplied": "f = Cast<to = 1>(m)  h = Sub(one, f)  b = Mul(h, lowest)  s = Add(s0, b)  p = Softmax<axis = -1>(s)",
    "guarded": """f = Cast<to = 9>(m)  b = Where(f, zero, endless)  s = Add(s0, b)  p0 = Softmax<axis = -1>(s)
        bad = IsNaN(p0)  p = Where(bad, zero, p0)""",
}


def encoder(masking):
    numbers = {"zero": 0, "half": 0.5, "one": 1, "two": 2, "root": 2**0.5, "scale": 32**-0.5, "epsilon": 1e-5}
    numbers |= {"lowest": np.finfo("f").min, "endless": -np.inf}
    weights = {name: f32(64, 64, seed=seed) / 8 for seed, name in enumerate(("wq", "wk", "wv"))}
    weights |= {"table": f32(20, 64), "gain": f32(64), "heads": [2, 32], "axes": [1, 2]}
    return parsed(ENCODER % MASKINGS[masking], 14, **weights, **{name: np.float32(x) for name, x in numbers.items()})


@pytest.mark.parametrize("masking", MASKINGS)
def test_bfloat16_fuses_attention_norm_and_gelu_and_leaves_nothing_to_the_host(masking):
    lengths = np.array([[8], [5], [0 if masking == "guarded" else 1]])
    inputs = {"ids": draw("int64", 3, 8, low=0, high=19), "mask": (np.arange(8) < lengths).astype("int64")}
    program = ttc.compile(encoder(masking).SerializeToString(), dims={"B": 3, "S": 8}, dtype="bfloat16")
    assert_same(program(**inputs).astype("f"), on_cpu(encoder(masking), inputs)[0], 0.1)
    report = program.report()
    assert {"scaled_dot_product_attention", "layer_norm", "gelu"} <= {name.split()[0] for name in report["fused"]}
    assert not report["host_ops"]


@needs_ttnn
def test_the_mock_device_accepts_it():
    onnx.save(encoder("guarded"), "e.onnx")
    assert main(["compile", "e.onnx", "-o", "e.ttnn", "--dim", "B=1", "--dim", "S=8", "--dtype", "bfloat16"]) == 0
    assert main(["run", "e.ttnn", "--random", "--device", "mock"]) == 0


def test_bfloat16_leaves_angles_that_come_of_integers_in_float32():
    text = """g (int64[4] at, float[4] x) => (float[4] y) {
        f = Cast<to = 1>(at)  a = Mul(f, rate)  s = Sin(a)  y = Mul(x, s) }"""
    inputs = {"at": np.array([1001, 1003, 2005, 4007]), "x": np.ones(4, "f")}
    check(parsed(text, rate=np.float32(0.7311)), inputs, 1e-2, dtype="bfloat16")


def compiled_text(text, weights, **options):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in weights.items())
    return ttc.compile(model.SerializeToString(), **options)


def test_a_folded_matrix_of_angles_is_no_weight_and_keeps_float32():
    text = """g (float[600, 32] x) => (float[600, 32] y) {
        column = Unsqueeze(steps, last)  half = Mul(column, rates)  angles = Concat<axis = 1>(half, half)
        cosines = Cos(angles)  y = Mul(x, cosines) }"""
    steps, rates = np.arange(600, dtype="f"), np.linspace(0.1, 1, 16, dtype="f")
    program = compiled_text(text, {"steps": steps, "rates": rates, "last": np.array([1])}, dtype="bfloat16")
    expected = np.cos(steps[:, None] * np.tile(rates, 2))
    np.testing.assert_allclose(program(np.ones((600, 32))).astype("f"), expected, atol=0.01)


def test_resizing_by_a_third_takes_every_third_pixel():
    text = """g (float[12] x) => (float[4] y) {
        y = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, , scales) }"""
    assert compiled_text(text, {"scales": np.float32([1 / 3])})(np.arange(12)).tolist() == [0, 3, 6, 9]


def test_a_float32_product_keeps_float32():
    x, w = np.random.default_rng(0).standard_normal((2, 64, 64), np.float32)
    program = compiled_text("g (float[64, 64] x) => (float[64, 64] y) { y = MatMul(x, w) }", {"w": w})
    np.testing.assert_allclose(program(x), x.astype("d") @ w, atol=2e-5)
