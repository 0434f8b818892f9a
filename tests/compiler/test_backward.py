"""Autodiff's gradients agree with the CPU's and take few calls, while the forward layer stays fused."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, nn

import ttc
from support.compare import assert_same, bf16, draw, f32
from support.real_ttnn import needs_ttnn, replay

SDPA = "ttnn.transformer.scaled_dot_product_attention"
ELEMENT_BY_ELEMENT = {"ttnn.gather", "ttnn.scatter_add", "ttnn.permute", "ttnn.to_layout"}


def with_gradients(layer):
    """The last argument is the result's cotangent."""

    def both(*arguments):
        result, pullback = jax.vjp(layer, *arguments[:-1])
        return result, [each for each in pullback(arguments[-1]) if each.dtype != jax.dtypes.float0]

    return both


def widened(tree):
    return jax.tree.map(lambda a: a.astype(np.float32) if a.dtype == jnp.bfloat16 else a, tree)


def calls(function, *arguments, tolerance=2e-5):
    """The calls but reshapes, after checking the results against float32 on the CPU."""
    program = ttc.compile(function, *arguments, host_fallback=False)
    is_narrow = any(leaf.dtype == jnp.bfloat16 for leaf in jax.tree.leaves(arguments))
    assert_same(
        widened(program(*arguments)), widened(jax.jit(function)(*widened(arguments))), 0.1 if is_narrow else tolerance
    )
    return {name: count for name, count in program.report()["ops"].items() if name != "ttnn.reshape"}


def mean(x):
    return x.mean(-1, keepdims=True)


def layer_norm(x, gain, bias):
    return (x - mean(x)) * lax.rsqrt(mean(jnp.square(x - mean(x))) + 1e-5) * gain + bias


def rms_norm(x, gain, _):
    wide = x.astype(jnp.float32)
    return (wide * lax.rsqrt(mean(wide**2) + 1e-6)).astype(x.dtype) * gain


NORMS = {
    "layer_norm": layer_norm,
    "layer_norm divided": lambda x, gain, bias: (x - mean(x)) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5) * gain + bias,
    "rms_norm": rms_norm,
}


@pytest.mark.parametrize(("dtype", "shape"), [("float32", (2, 32, 64)), ("bfloat16", (9, 70))])
@pytest.mark.parametrize("name", NORMS)
def test_a_norm_is_one_call_forward_and_one_kernel_backward(name, dtype, shape):
    x, dy, gain, bias = draw(dtype, 2, *shape)[0], draw(dtype, *shape), *draw(dtype, 2, shape[-1])
    found = calls(with_gradients(NORMS[name]), x, gain, bias, dy)
    assert found.pop("ttnn.sum") <= 2  # over the rows, for the gain and the bias
    assert found == {"ttnn.generic_op": 1} | ({f"ttnn.{name.split()[0]}": 1} if dtype == "bfloat16" else {})


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("kind", ["LayerNorm", "RMSNorm"])
def test_the_norms_of_flax_with_float32_weights(kind, dtype):
    nnx = pytest.importorskip("flax.nnx")
    graph, state = nnx.split(getattr(nnx, kind)(64, dtype=dtype, rngs=nnx.Rngs(0)))
    state = jax.tree.map(lambda a: a + f32(64) / 4, state)

    def step(state, x, dy):
        y, pullback = jax.vjp(lambda state, x: nnx.merge(graph, state)(x), state, x)
        return y, pullback(dy.astype(y.dtype))

    found = calls(step, state, *draw(dtype, 2, 64, 64))
    assert bool({"ttnn.layer_norm", "ttnn.rms_norm"} & set(found)) == (dtype == "bfloat16")
    assert sum(found.values()) <= 7 and "ttnn.mean" not in found


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_softmax_keeps_its_result_alone(dtype):
    x, dy = draw(dtype, 2, 3, 32, 40)
    assert calls(with_gradients(nn.softmax), x, dy) == {"ttnn.generic_op": 1} | (
        {"ttnn.softmax": 1, "ttnn.fill_implicit_tile_padding": 1} if dtype == "bfloat16" else {}
    )


def test_softmax_down_columns_and_with_a_gradient_through_its_maximum():
    def softmax(x):
        e = jnp.exp(x - x.max(0, keepdims=True))
        return e / e.sum(0, keepdims=True)

    calls(with_gradients(softmax), *f32(2, 40, 8))
    assert "ttnn.softmax" in calls(with_gradients(softmax), *draw("bfloat16", 2, 40, 8))


def cross_entropy(logits, labels):
    return -jnp.take_along_axis(nn.log_softmax(logits), labels[..., None], -1).mean()


def optax_cross_entropy(logits, labels):
    return pytest.importorskip("optax").softmax_cross_entropy_with_integer_labels(logits, labels).mean()


@pytest.mark.parametrize(("dtype", "shape"), [("float32", (2, 32, 65)), ("float32", (3, 5, 7)), ("bfloat16", (64, 96))])
@pytest.mark.parametrize("loss", [cross_entropy, optax_cross_entropy])
def test_cross_entropy_compares_its_labels(loss, dtype, shape):
    labels = draw("int32", *shape[:-1], low=-shape[-1], high=shape[-1] - 1)
    found = calls(jax.value_and_grad(loss), draw(dtype, *shape), labels)
    assert not ELEMENT_BY_ELEMENT & set(found)
    assert sum(found.values()) <= (4 if shape[-2] % 32 == 0 else 6)  # rows that are padded are also reshaped


def test_labels_of_a_narrow_type():
    calls(jax.value_and_grad(cross_entropy), f32(32, 300), draw("uint8", 32))


def test_a_label_out_of_range_and_a_hidden_class_stay_in_their_rows():
    logits, labels = f32(6, 10), np.int32([0, 10, 3, -11, 9, 2])
    logits[:, 5] = -np.inf

    def losses(logits):
        return jnp.take_along_axis(nn.log_softmax(logits), labels[:, None], -1)

    calls(with_gradients(losses), logits, f32(6, 1))


ACTIVATIONS = {
    "tanh gelu": lambda x, _: nn.gelu(x),
    "exact gelu": lambda x, _: nn.gelu(x, approximate=False),
    "silu": lambda x, _: nn.silu(x),
    "swiglu": lambda x, y: nn.silu(x) * y,
}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_and_its_gradient_are_at_most_a_call_each(name, dtype):
    assert sum(calls(with_gradients(ACTIVATIONS[name]), *draw(dtype, 3, 40, 40)).values()) <= 2


@pytest.mark.parametrize("rows", [(2, 32), (3, 5), (7,)])
def test_a_linear_layer_takes_in_its_relu_and_its_transposes(rows):
    found = calls(
        with_gradients(lambda x, w, b: nn.relu(x @ w + b)),
        f32(*rows, 24).round(),
        f32(24, 40).round(),
        f32(40),
        f32(*rows, 40),
        tolerance=5e-3,
    )
    assert found == {"ttnn.linear": 1, "ttnn.generic_op": 1, "ttnn.matmul": 2, "ttnn.sum": 1}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_embedding_adds_up_repeated_tokens_and_drops_those_out_of_range(dtype):
    tokens = draw("int32", 2, 32, low=-3, high=21)
    layer = with_gradients(lambda table, tokens: table.at[tokens].get(mode="fill", fill_value=0))
    found = calls(layer, draw(dtype, 20, 32), tokens, draw(dtype, 2, 32, 32))
    assert ("ttnn.scatter_add" in found) == (dtype == "float32")  # which the matrix unit would round


def test_many_tokens_share_out_a_float32_table():
    assert "ttnn.gather" in calls(lambda table, tokens: table[tokens], f32(9, 40), draw("int32", 4, 512, low=0, high=8))


def test_a_table_of_positions_needs_no_scatter():
    layer = with_gradients(lambda table: jnp.take(table, jnp.arange(5), 0))
    assert "ttnn.scatter_add" not in calls(layer, f32(8, 32), f32(5, 32))


def self_attention(x, wq, wk, wv, wo):
    batch, positions, _ = x.shape
    q, k, v = ((x @ w).reshape(batch, positions, -1, 32).transpose(0, 2, 1, 3) for w in (wq, wk, wv))
    scores = jnp.where(jnp.tri(positions, dtype=bool), q @ k.mT * 32**-0.5, jnp.finfo(x.dtype).min)
    return (nn.softmax(scores) @ v).transpose(0, 2, 1, 3).reshape(batch, positions, -1) @ wo.T


def attention_arguments(dtype, batch=2):
    return draw(dtype, batch, 64, 32), *(draw(dtype, 4, 32, 96) / 8).astype(dtype), draw(dtype, batch, 64, 32, seed=1)


@pytest.mark.parametrize(("dtype", "batch"), [("float32", 2), ("bfloat16", 2), ("bfloat16", 1)])
def test_attention_moves_no_element_by_itself(dtype, batch):
    found = calls(with_gradients(self_attention), *attention_arguments(dtype, batch), tolerance=2e-2)
    assert (SDPA in found) == found.get("ttnn.softmax", 0) == (dtype == "bfloat16")
    assert "ttnn.permute" not in found


def test_the_attention_of_jax_fuses_under_a_gradient():
    layer = with_gradients(lambda q, k, v: nn.dot_product_attention(q, k, v, is_causal=True))
    assert SDPA in calls(layer, bf16(2, 32, 4, 32), *bf16(2, 2, 32, 2, 32), bf16(2, 32, 4, 32, seed=1))


def test_fused_attention_keeps_no_weights_for_the_backward_pass():
    def peak(layers):
        def loss(x):
            for _ in range(layers):
                x = nn.softmax(x @ x.mT) @ x
            return jnp.square(x).sum()

        heads = jax.ShapeDtypeStruct((1, 4, 2048, 32), "bfloat16")
        return ttc.compile(jax.grad(loss), heads, optimization_level=1).report()["peak_dram_bytes"]

    assert peak(3) - peak(1) < 4 * 2048 * 2048 * 2


def test_a_projection_whose_weight_comes_from_other_heads():
    def function(x, wq, wv):
        def heads(w):
            return (x @ w).reshape(2, 32, 3, 32).transpose(0, 2, 1, 3)

        q = heads(jnp.tanh(wq))
        return q, heads(jnp.tanh(wq) * q[0, 0, 0, 0]), heads(jnp.tanh(wv))

    calls(function, f32(2, 32, 8), *f32(2, 8, 96), tolerance=1e-2)


@pytest.mark.parametrize("layers", [2, 7, 32])
def test_a_layer_of_a_stack_is_chosen_without_a_gather(layers):
    stack = f32(layers, 64, 128)
    program = ttc.compile(lambda stack, i: stack[i], stack, np.int32(0))
    assert "ttnn.gather" not in program.report()["ops"]
    for i in range(-1, layers + 1):
        np.testing.assert_array_equal(program(stack, np.int32(i)), stack[min(i, layers - 1)])


@pytest.mark.parametrize("name", ["adamw", "sgd", "nesterov"])
def test_an_update_of_optax_with_clipping_is_a_kernel_for_each_tensor(name):
    optax = pytest.importorskip("optax")
    rules = {"adamw": optax.adamw(0.01), "sgd": optax.sgd(0.1), "nesterov": optax.sgd(0.1, 0.9, nesterov=True)}
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), rules[name])
    params, grads = ([f32(40, 33, seed=seed), f32(33, seed=seed), f32(8, 8, seed=seed)] for seed in (0, 1))

    def step(params, state, grads):
        updates, state = optimiser.update(grads, state, params)
        return optax.apply_updates(params, updates), state

    found = calls(step, params, optimiser.init(params), grads)
    assert sum(found.values()) <= 3 * len(params) + 2  # a square and a sum for the norm, and the scalars


def language_model(params, tokens):
    x = params["table"][tokens]
    x = x + self_attention(layer_norm(x, *params["norm"]), *params["qkv"])
    return cross_entropy(nn.gelu(x @ params["up"] + params["norm"][1], False) @ params["table"].T, tokens)


@needs_ttnn
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_mock_accepts_a_whole_step_within_the_planned_l1(dtype):
    def step(params, tokens):
        return jax.tree.map(lambda p, g: p - 0.1 * g, params, jax.grad(language_model)(params, tokens))

    square = draw(dtype, 96, 96)
    params = {"table": draw(dtype, 65, 96), "norm": list(draw(dtype, 2, 96)), "qkv": [square] * 4, "up": square}
    program = ttc.compile(jax.jit(step, donate_argnums=0).lower(params, np.zeros((2, 64), np.int32)).as_text())
    assert any("overwrites" in op.attributes for op in program._program.main.walk())
    assert 0 < replay(program._program).peak_bytes <= program.report()["peak_l1_bytes"]
