"""Each fusion fires however its mathematics is spelled, never on a look-alike, and agrees with the CPU in float32."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, nn

import ttc
from support.compare import assert_same, bf16, draw, f32
from support.real_ttnn import needs_ttnn, replay

SDPA, SPLIT = "scaled_dot_product_attention", "split_query_key_value_and_split_heads"
ROTARY = "rotary_embedding"


def fused_and_right(function, *arguments, tolerance=None):
    """The names of the fused ops, after checking the results."""
    program = ttc.compile(function, *arguments, host_fallback=False)
    is_narrow = any(leaf.dtype == jnp.bfloat16 for leaf in arguments)

    def widen(tree):
        return jax.tree.map(lambda a: a.astype(np.float32) if a.dtype == jnp.bfloat16 else a, tree)

    want = jax.jit(function)(*widen(arguments))
    assert_same(widen(program(*arguments)), widen(want), tolerance or (6e-2 if is_narrow else 5e-3))
    return program


def kinds(program):
    return {text.split(" + ")[0] for text in program.report()["fused"]}


def ops(program):
    for_ragged_shapes = "ttnn.reshape", "ttnn.fill_implicit_tile_padding"
    return sum(count for name, count in program.report()["ops"].items() if name not in for_ragged_shapes)


def mean(x):
    return x.mean(-1, keepdims=True)


def in_float32(function):
    return lambda x, *others: function(x.astype("float32"), *(a.astype("float32") for a in others)).astype(x.dtype)


ROOT = float(np.sqrt(2 / np.pi))
ONE_OP = {
    "gelu_tanh": [
        nn.gelu,
        lambda x: 0.5 * x * (1.0 + jnp.tanh(ROOT * (x + 0.044715 * jnp.power(x, 3.0)))),
        lambda x: x * 0.5 * (1 + jnp.tanh(0.79788456 * x * (1 + 0.044715 * x * x))),
        lambda x: (x + x * jnp.tanh((x**3 * 0.044715 + x) * ROOT)) / 2,
        in_float32(nn.gelu),
    ],
    "gelu": [
        lambda x: nn.gelu(x, approximate=False),
        lambda x: x * 0.5 * (1.0 + lax.erf(x / 2**0.5)),
        lambda x: x * (lax.erf(x * 0.5**0.5) + 1) / 2,
    ],
    "silu": [nn.silu, lambda x: x / (1 + jnp.exp(-x)), lambda x: nn.sigmoid(x) * x],
    "softmax": [
        nn.softmax,
        lambda x: nn.softmax(x, 1),
        lambda x: jnp.exp(x) / jnp.exp(x).sum(-1)[..., None],
        lambda x: (e := jnp.exp(x - x.max(-1, keepdims=True))) * (1 / e.sum(-1, keepdims=True)),
        in_float32(nn.softmax),
    ],
    "layer_norm": [
        nn.standardize,
        lambda x: nn.standardize(x, algorithm="stable"),
        lambda x: (x - mean(x)) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5),
        lambda x: (x - mean(x)) * (mean((x - mean(x)) ** 2) + 1e-6) ** -0.5,
    ],
    "rms_norm": [
        lambda x: x * lax.rsqrt(mean(x * x) + 1e-6),
        lambda x: x / jnp.sqrt(1e-6 + jnp.sum(x**2, -1, keepdims=True) / x.shape[-1]),
        in_float32(lambda x: x * (1 / jnp.sqrt(jnp.power(x, 2).mean(-1)[..., None] + 1e-5))),
    ],
}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("kind", "index"), [(kind, i) for kind, spellings in ONE_OP.items() for i in range(len(spellings))]
)
def test_a_spelling_becomes_one_op(kind, index, dtype):
    program = fused_and_right(ONE_OP[kind][index], draw(dtype, 2, 5, 40))
    is_spelled_out = (kind, index, dtype) == ("softmax", 1, "float32")  # only along rows is that one kernel
    assert kinds(program) == {kind} and (ops(program) == 1 or is_spelled_out)


def flax_layer_norm(x, gain, bias):
    centre = x.mean(-1)
    variance = jnp.maximum(0.0, lax.square(x).mean(-1) - lax.square(centre))
    return (x - centre[..., None]) * (lax.rsqrt(variance[..., None] + 1e-6) * gain) + bias


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    "function",
    [in_float32(flax_layer_norm), lambda x, g, b: b + g * (x - mean(x)) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5)],
)
def test_a_norm_takes_its_gain_and_bias(function, dtype):
    program = fused_and_right(function, draw(dtype, 2, 5, 40), draw(dtype, 40), draw(dtype, 40, seed=1))
    assert (list(program.report()["fused"]), ops(program)) == (["layer_norm + weight + bias"], 1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: 0.5 * x * (1 + jnp.tanh(ROOT * (x + 0.05 * x**3))),
        lambda x: 0.5 * x[::-1] * (1 + jnp.tanh(ROOT * (x + 0.044715 * x**3))),
        lambda x: 0.5 * x * (1 - lax.erf(x / 2**0.5)),
        lambda x: x * nn.sigmoid(1.702 * x),
        lambda x: jnp.exp(x) / (jnp.exp(x).sum(-1, keepdims=True) + 1),
        lambda x: jnp.exp(x) / jnp.exp(x).sum(-1),
        lambda x: jnp.exp(x) / jnp.exp(2 * x).sum(-1, keepdims=True),
        lambda x: (x - mean(x)) / jnp.sqrt(x.var(-1, keepdims=True, ddof=1) + 1e-5),
        lambda x: (x - mean(x)) / (x.std(-1, keepdims=True) + 0.1),
        lambda x: x / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5),
        lambda x: (x - mean(x)) * lax.rsqrt(mean(x * x) + 1e-5),
        lambda x: x * lax.rsqrt((x * x).mean(-1) + 1e-5),
        lambda x: x * jnp.sqrt(mean(x * x) + 1e-5),
        lambda x: x * lax.rsqrt(mean((x * x).astype("float8_e5m2").astype("float32")) + 1e-5),
    ],
)
def test_a_look_alike_stays(function):
    assert not kinds(fused_and_right(function, f32(24, 24) + 1, tolerance=1e-4))


def test_log_softmax_is_one_op_in_bfloat16_and_keeps_float32():
    assert kinds(fused_and_right(nn.log_softmax, bf16(5, 40))) == {"log_softmax"}
    assert not kinds(fused_and_right(nn.log_softmax, f32(5, 40), tolerance=1e-5))


def test_swiglu_is_three_products_and_a_multiply():
    arguments = bf16(2, 32, 64), bf16(64, 96) / 8, bf16(64, 96, seed=1) / 8, bf16(96, 64) / 8
    arguments = [a.astype(jnp.bfloat16) for a in arguments]
    assert ops(fused_and_right(lambda x, gate, up, down: (nn.silu(x @ gate) * (x @ up)) @ down, *arguments)) == 4


def test_a_product_that_is_also_needed_plain_is_not_computed_twice():
    program = fused_and_right(lambda x, w, b: (nn.relu(x @ w + b), x @ w), f32(4, 8), f32(8, 6), f32(6))
    assert program.report()["ops"].get("ttnn.matmul") == 1 and "ttnn.linear" not in program.report()["ops"]


def attend(q, k, v, change=lambda s: s):
    return nn.softmax(change(q @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5)) @ v


def tril(n):
    return jnp.tril(jnp.ones((n, n), bool))


def heads_last(function, **options):
    return lambda q, k, v: function(*(x.swapaxes(1, 2) for x in (q, k, v)), **options)


def flax_attention(q, k, v):
    scores = jnp.einsum("...qhd,...khd->...hqk", q / jnp.sqrt(q.shape[-1]).astype(q.dtype), k)
    weights = nn.softmax(jnp.where(tril(q.shape[1]), scores, jnp.finfo(q.dtype).min)).astype(q.dtype)
    return jnp.einsum("...hqk,...khd->...qhd", weights, v)


def hugging_face_attention(q, k, v):
    k, v = (
        jnp.broadcast_to(x[:, :, None], (*x.shape[:2], 4 // x.shape[1], *x.shape[2:])).reshape(q.shape) for x in (k, v)
    )
    bias = lax.select(tril(40), jnp.zeros((40, 40), q.dtype), jnp.full((40, 40), jnp.finfo(q.dtype).min))
    return nn.softmax(((q @ k.swapaxes(2, 3)) * 0.125 + bias).astype("float32")).astype(q.dtype) @ v


def grouped_einsum(q, k, v):
    q = q.reshape(q.shape[0], k.shape[1], -1, *q.shape[2:])
    weights = nn.softmax(jnp.where(tril(40), jnp.einsum("bkgtd,bksd->bkgts", q, k) / 8, -jnp.inf))
    return jnp.einsum("bkgts,bksd->bkgtd", weights, v)


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize(
    ("function", "kv_heads", "detail"),
    [
        (attend, 4, ""),
        (lambda q, k, v: attend(q, k, v, lambda s: jnp.where(~tril(40), -1e9, s)), 4, " + is_causal"),
        (lambda q, k, v: attend(q, k, v, lambda s: jnp.where(tril(40).T, s, -jnp.inf)), 4, " + attention_mask"),
        (lambda q, k, v: attend(q, k, v, lambda s: s + v[:, :1, None, :, 0]), 4, " + attention_mask"),
        (lambda q, k, v: attend(q, *(jnp.repeat(x, 2, 1) for x in (k, v))), 2, ""),
        (lambda q, k, v: attend(q, *(jnp.tile(x, (1, 2, 1, 1)) for x in (k, v))), 2, ""),
        (heads_last(flax_attention), 4, " + is_causal"),
        (hugging_face_attention, 2, " + is_causal"),
        (grouped_einsum, 2, " + is_causal"),
        (heads_last(nn.dot_product_attention), 4, ""),
        (heads_last(nn.dot_product_attention, is_causal=True), 4, " + is_causal"),
        (heads_last(nn.dot_product_attention, is_causal=True), 2, " + is_causal"),
        (heads_last(nn.dot_product_attention, is_causal=True), 1, " + is_causal"),
    ],
)
def test_attention(function, kv_heads, detail, batch):
    arguments = bf16(batch, 4, 40, 64), bf16(batch, kv_heads, 40, 64, seed=1), bf16(batch, kv_heads, 40, 64, seed=2)
    assert SDPA + detail in fused_and_right(function, *arguments).report()["fused"]


@pytest.mark.parametrize(
    "function",
    [
        lambda q, k, v: attend(q, k, v, jnp.tanh),
        lambda q, k, v: attend(q, k, v, lambda s: jnp.where(tril(32), s, -1.0)),
        lambda q, k, v: attend(q, k, v, lambda s: -s),
        lambda q, k, v: attend(q, k, v, lambda s: s[..., ::-1, :]),
        lambda q, k, v: attend(q, k, v, lambda s: s.swapaxes(0, 1).reshape(s.shape)),
        lambda q, k, v: nn.softmax(q @ k.swapaxes(-1, -2) / 8, -2) @ v,
        lambda q, k, v: nn.softmax(q @ k.swapaxes(-1, -2) / 8).swapaxes(-1, -2) @ v,
        lambda q, k, v: v @ nn.softmax(q @ k.swapaxes(-1, -2) / 8),
        lambda q, k, v: attend(q, k, v[..., :16]),
        lambda q, k, v: attend(*(x.astype("float32") for x in (q, k, v))),
    ],
)
def test_not_attention(function):
    assert SDPA not in kinds(fused_and_right(function, *(bf16(2, 3, 32, 32, seed=seed) for seed in range(3))))


@pytest.mark.parametrize("fill", [-jnp.inf, float(jnp.finfo("bfloat16").min)])
def test_a_row_that_is_hidden_whole_keeps_its_meaning(fill):
    visible = np.tri(32, dtype=bool)
    visible[5] = False
    arguments = *(bf16(1, 2, 32, 32, seed=seed) for seed in range(3)), visible
    assert SDPA in kinds(
        fused_and_right(lambda q, k, v, m: attend(q, k, v, lambda s: jnp.where(m, s, fill)), *arguments)
    )


def rotate(x, cos, sin):
    first, second = jnp.split(x, 2, -1)
    return x * cos + jnp.concatenate([-second, first], -1) * sin


def rotate_halves(x, cos, sin):
    (first, second), cos, sin = jnp.split(x, 2, -1), cos[..., :32], sin[..., :32]
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


@pytest.mark.parametrize("function", [rotate, rotate_halves])
@pytest.mark.parametrize(
    ("shape", "angles", "fuses"),
    [
        ((2, 3, 20, 64), (20, 64), True),
        ((2, 20, 3, 64), (20, 1, 64), True),
        ((2, 3, 1, 64), (2, 1, 1, 64), True),
        ((2, 1, 3, 64), (64,), True),
        ((2, 3, 20, 64), (64,), False),
        ((2, 3, 20, 64), (2, 1, 20, 64), False),
    ],
)
def test_rotary(function, shape, angles, fuses):
    assert (ROTARY in kinds(fused_and_right(function, bf16(*shape), bf16(*angles), bf16(*angles, seed=1)))) == fuses


def decoder_layer(x, wq, wk, wv, wo, cos, sin, keys, values, position):
    batch, count, _ = x.shape
    q, k, v = ((x @ w).reshape(batch, count, -1, 64) for w in (wq, wk, wv))
    q, k = (rotate(a, cos[:, None], sin[:, None]) for a in (q, k))
    keys = lax.dynamic_update_slice(keys, k.swapaxes(1, 2), (0, 0, position, 0))
    values = (
        values.at[:, :, position].set(v[:, 0])
        if count == 1
        else lax.dynamic_update_slice(values, v.swapaxes(1, 2), (0, 0, position, 0))
    )
    visible = jnp.arange(64) <= position + jnp.arange(count)[:, None]
    heads = attend(
        q.swapaxes(1, 2), *(jnp.repeat(a, 2, 1) for a in (keys, values)), lambda s: jnp.where(visible, s, -1e30)
    )
    return heads.swapaxes(1, 2).reshape(batch, count, -1) @ wo, keys, values


def decoder_arguments(batch, count):
    weights = [
        (draw("float32", *shape, seed=seed) / 12).astype(jnp.bfloat16)
        for seed, shape in enumerate([(96, 256), (96, 128), (96, 128), (256, 96)])
    ]
    angles = [f(f32(count, 64)).astype(jnp.bfloat16) for f in (np.cos, np.sin)]
    return (
        bf16(batch, count, 96),
        *weights,
        *angles,
        bf16(batch, 2, 64, 64),
        bf16(batch, 2, 64, 64, seed=1),
        np.int32(9),
    )


@pytest.mark.parametrize(("batch", "count"), [(1, 1), (8, 1), (2, 20)])
def test_a_decoder_layer_joins_its_projections(batch, count):
    program = fused_and_right(decoder_layer, *decoder_arguments(batch, count))
    assert kinds(program) >= {SDPA, SPLIT, ROTARY, "update_cache" if count == 1 else "concatenate_heads"}
    assert program.report()["ops"]["ttnn.matmul"] == 3  # one finds the rows that see a NaN, or drops repeated heads


@needs_ttnn
@pytest.mark.parametrize(("batch", "count"), [(1, 1), (20, 1), (2, 20)])
def test_the_real_ttnn_accepts_a_decoder_layer(batch, count):
    program = ttc.compile(decoder_layer, *decoder_arguments(batch, count))
    assert replay(program._program).peak_bytes <= program.report()["peak_l1_bytes"]


@pytest.mark.parametrize("layout", [("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW")])
def test_convolutions_take_batch_norm_and_relu(layout):
    is_last = layout[0] == "NHWC"

    def network(x, w, centre, variance, gain, bias):
        centre, variance, gain, bias = (a if is_last else a[:, None, None] for a in (centre, variance, gain, bias))
        for _ in range(2):
            y = lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=layout)
            x = nn.relu((y - centre) / jnp.sqrt(variance + 1e-5) * gain + bias)
        return x

    image, weight = ((1, 6, 7, 8), (3, 3, 8, 8)) if is_last else ((1, 8, 6, 7), (8, 8, 3, 3))
    vectors = f32(8), f32(8, low=1, high=2), f32(8, seed=1), f32(8, seed=2)
    program = fused_and_right(network, f32(*image), f32(*weight) / 8, *vectors, tolerance=2e-2)
    assert program.report()["fused"] == {"conv2d + bias + relu": 2} and ops(program) == (2 if is_last else 4)


def test_batch_norm_in_float32_between_casts_folds_and_without_the_last_cast_stays():
    def normalised(x, w, centre, gain):
        y = lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        return (y.astype("float32") - centre) * gain

    arguments = bf16(1, 6, 7, 8), bf16(3, 3, 8, 8), f32(8), f32(8, seed=1)
    assert ops(fused_and_right(lambda x, *rest: nn.relu(normalised(x, *rest).astype(x.dtype)), *arguments)) == 1
    assert fused_and_right(normalised, *arguments).report()["fused"] == {"conv2d": 1}


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_projections_with_a_bias_for_each_head_are_joined(dtype, batch):
    def layer(x, wq, wk, wv, bq, bk, bv, wo):
        heads = (jnp.einsum("bsw,whd->bshd", x, w) + b for w, b in ((wq, bq), (wk, bk), (wv, bv)))
        return jnp.einsum("bshd,hdw->bsw", flax_attention(*heads), wo)

    shapes = [(48, 3, 32)] * 3 + [(3, 32)] * 3 + [(3, 32, 48)]
    weights = [(f32(*shape, seed=seed) / 8).astype(jnp.dtype(dtype)) for seed, shape in enumerate(shapes)]
    program = fused_and_right(
        layer, draw(dtype, batch, 20, 48), *weights, tolerance=6e-2 if dtype == "bfloat16" else 2e-2
    )
    assert SPLIT in kinds(program) and program.report()["ops"]["ttnn.linear"] == 1
