"""The float64 reference, and the measures that compare with it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from support.compare import bf16, f32
from ttc.compiler.accuracy import collectives
from ttc.compiler.accuracy.metrics import compare
from ttc.compiler.accuracy.reference import has_reference
from ttc.compiler.options import Options
from ttc.compiler.pipeline import emit_ir
from ttc.dialects.kit.graph import DECLARED
from ttc.frontends.checking import check
from ttc.hardware.mesh import Mesh
from ttc.hardware.ops import operation

NAN, INF = np.nan, np.inf


def test_every_op_of_ttir_has_a_reference():
    assert [name for name in DECLARED if name.startswith("ttir.") and not has_reference(name)] == []


def test_the_reference_has_no_narrow_type():
    (output,) = check(lambda x: x + 1, np.full(4, 256, jnp.bfloat16)).outputs
    assert output.max_error == 1


def layers(x, qkv, gain, image, kernel):
    normed = (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * gain
    q, k, v = (part.reshape(1, 32, 2, 32) for part in jnp.split(normed @ qkv, 3, -1))
    attended = jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(1, 32, 64)
    layout = "NHWC", "HWIO", "NHWC"
    maps = lax.conv_general_dilated(image, kernel, (2, 1), ((1, 0), (2, 1)), None, (1, 2), layout, 2)
    pooled = lax.reduce_window(jax.nn.relu(maps), -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "SAME")
    return jax.nn.gelu(attended), jax.nn.log_softmax(x), jax.nn.silu(x), pooled


def test_fused_ttir_can_be_checked():
    arguments = bf16(1, 32, 64), bf16(64, 192, seed=1) / 8, bf16(64), f32(1, 8, 8, 4), f32(3, 3, 2, 6, seed=2)
    arguments = [x.astype(jnp.bfloat16) for x in arguments[:3]] + list(arguments[3:])
    text = emit_ir(jax.jit(layers).lower(*arguments).as_text(), Options(), "ttir")
    assert all(f"ttir.{name}" in text for name in ("scaled_dot_product_attention", "conv2d", "layer_norm"))
    assert all(0 < output.error < 0.02 for output in check(text, *arguments).outputs)


@pytest.mark.parametrize(
    ("name", "attributes", "expected"),
    [
        ("all_reduce", {"cluster_axis": 0}, [[4, 6], [8, 10], [4, 6], [8, 10]]),
        ("all_gather", {"cluster_axis": 1, "all_gather_dim": 0}, [[0, 1, 2, 3]] * 2 + [[4, 5, 6, 7]] * 2),
        ("reduce_scatter", {"cluster_axis": 1, "scatter_dim": 0}, [[2], [4], [10], [12]]),
        ("mesh_partition", {"cluster_axis": 0, "dim": 0}, [[0], [2], [5], [7]]),
        ("all_to_all", {"cluster_axis": 1, "split_dim": 0, "concat_dim": 0}, [[0, 2], [1, 3], [4, 6], [5, 7]]),
        ("collective_permute", {"source_target_pairs": ((3, 0), (1, 2))}, [[6, 7], [0, 0], [2, 3], [0, 0]]),
    ],
)
def test_collectives(name, attributes, expected):
    op, parts = operation(f"ttir.{name}", {}, attributes, ()), list(np.arange(8).reshape(4, 2))
    assert np.array(collectives.exchange(op, parts, Mesh.of(2, 2))).tolist() == expected


@pytest.mark.parametrize(
    ("got", "wanted", "measure", "score"),
    [
        ([1.0, 2, 4], [1.0, 2, 3], "PCC", 0.981981),
        ([1e30, 2e30, 4e30], [1e200, 2e200, 3e200], "PCC", 0.981981),
        ([0.0, 0, 0], [1.0, 2, 3], "PCC", 0),
        ([1.0, 2, 3, NAN, -INF], [1.0, 2, 3, NAN, -INF], "PCC", 1),
        ([1.0, 2, 3, NAN], [1.0, 2, 3, 4], "PCC", 0),
        ([1.0, 2, 3, 4], [1.0, 2, 3, NAN], "PCC", 0),
        ([1.0, 2, 3, INF], [1.0, 2, 3, -INF], "PCC", 0),
        ([1j, 2, 3], [1j, 2, 3], "PCC", 1),
        (2.1, 2.0, "1 - error", 0.95),
        ([10.0, 30], [1.0, 2], "1 - error", 0),
        ([5.0, 5, 5], [4.0, 4, 4], "1 - error", 0.75),
        ([1.0, 1.001, 0.999], [1.0, 1 + 1e-16, 1 - 2e-16], "1 - error", 0.999184),
        ([1e-7, -1e-7, 0], [1e-17, 2e-17, -1e-17], "1 - error", 1),
        ([0.0, 0, 0], [1e-17, 2e-17, -1e-17], "PCC", 0),
        ([0.5, 0, 0], [0.0, 0, 0], "1 - error", 0.5),
        (np.zeros(0), np.zeros(0), "1 - error", 1),
        ([2**62, 2, 3, 4], [2**62 + 1, 2, 3, 4], "share equal", 0.75),
        ([True, False], [True, True], "share equal", 0.5),
    ],
)
def test_scores(got, wanted, measure, score):
    output = compare("output", np.array(got), np.array(wanted))
    assert (output.measure, output.score) == (measure, pytest.approx(score, abs=1e-6))


def test_trees_keys_scalars_and_callbacks():
    printed = []

    def function(tree, key, scale):
        jax.debug.callback(printed.append, scale, ordered=True)
        return {"noisy": tree["x"] * scale + jax.random.normal(key, (8, 8)), "same": tree["x"]}

    report = check(function, {"x": f32(8, 8)}, jax.random.key(0), 2.0)
    assert [output.name for output in report.outputs][-2:] == ["output['noisy']", "output['same']"]
    assert report.passed
    assert printed == [2]


@pytest.mark.parametrize(("scale", "offset", "passes"), [(1.01, 0, True), (2, 0, False), (1, 5, False)])
def test_a_wrong_scale_or_offset_fails_although_it_correlates(scale, offset, passes):
    wanted = np.arange(-4.0, 5)
    assert compare("", wanted * scale + offset, wanted).reaches(0.99) == passes
