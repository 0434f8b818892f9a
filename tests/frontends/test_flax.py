"""Flax NNX, Optax and Orbax, written as their own manuals do, on `tt` and on the CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from support.compare import assert_same, check, draw, f32

nnx = pytest.importorskip("flax.nnx")
optax = pytest.importorskip("optax")
ocp = pytest.importorskip("orbax.checkpoint")

WIDTH, LAYERS, CLASSES = 32, 3, 10
X, LABELS = f32(4, 8, WIDTH), draw("int32", 4, 8, low=0, high=CLASSES - 1)


@pytest.fixture(scope="module", autouse=True)
def quick_xla():
    """Programs for the CPU take far longer to optimise than to run."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


class Layer(nnx.Module):
    def __init__(self, dtype, rngs):
        self.linear = nnx.Linear(WIDTH, WIDTH, dtype=dtype, rngs=rngs)
        self.norm = nnx.LayerNorm(WIDTH, dtype=dtype, rngs=rngs)
        self.dropout = nnx.Dropout(0.1, rngs=rngs)

    def __call__(self, x):
        return x + self.dropout(nnx.gelu(self.linear(self.norm(x))))


class Scanned(nnx.Module):
    def __init__(self, rngs, dtype=jnp.float32):
        self.layers = nnx.split_rngs(splits=LAYERS)(nnx.vmap(lambda rngs: Layer(dtype, rngs)))(rngs)
        self.head, self.dtype = nnx.Linear(WIDTH, CLASSES, dtype=dtype, rngs=rngs), dtype

    def __call__(self, x):
        apply = nnx.scan(nnx.remat(lambda x, layer: layer(x)), in_axes=(nnx.Carry, 0), out_axes=nnx.Carry)
        return self.head(apply(x.astype(self.dtype), self.layers))


class Normalised(nnx.Module):
    def __init__(self, rngs):
        self.norm, self.head = nnx.BatchNorm(WIDTH, momentum=0.5, rngs=rngs), nnx.Linear(WIDTH, CLASSES, rngs=rngs)

    def __call__(self, x):
        return self.head(self.norm(x))


@nnx.jit(donate_argnums=(0, 1))
def step(model, optimizer, x, labels):
    def loss_of(model):
        return optax.softmax_cross_entropy_with_integer_labels(model(x).astype(jnp.float32), labels).mean()

    loss, gradients = nnx.value_and_grad(loss_of)(model)
    optimizer.update(model, gradients)
    return loss


def copy_to(platform, *nodes):
    return jax.device_put(nnx.clone(nodes), jax.devices(platform)[0], may_alias=False)


def run(model, optimizer, steps=range(4)):
    return np.array([step(model, optimizer, X[index], LABELS[index]) for index in steps])


def assert_follows_the_cpu(model, transformation, tolerance):
    optimizer = nnx.Optimizer(model, transformation, wrt=nnx.Param)
    ours, theirs = (copy_to(platform, model, optimizer) for platform in ("tt", "cpu"))
    np.testing.assert_allclose(run(*ours), run(*theirs), tolerance)
    assert {device.platform for leaf in jax.tree.leaves(ours) for device in leaf.devices()} == {"tt"}
    # What training changed is compared, since the parameters are mostly their first values.
    learned = nnx.Any(nnx.Param, nnx.BatchStat)
    start, *ends = (jax.tree.map(np.asarray, nnx.state(one, learned)) for one in (model, ours[0], theirs[0]))
    changes = [jax.tree.map(np.subtract, end, start) for end in ends]
    assert all(change.any() for change in jax.tree.leaves(changes))
    assert_same(*changes, 10 * tolerance)
    return ours


def test_scan_remat_dropout_accumulation_and_clipping():
    clipped = optax.chain(optax.clip_by_global_norm(0.5), optax.sgd(optax.cosine_decay_schedule(0.5, 4), momentum=0.9))
    _, optimizer = assert_follows_the_cpu(Scanned(nnx.Rngs(0)), optax.MultiSteps(clipped, 2), 2e-3)
    assert optimizer.opt_state.gradient_step[...] == 2


def test_bfloat16_with_float32_master_weights():
    model, _ = assert_follows_the_cpu(Scanned(nnx.Rngs(0), jnp.bfloat16), optax.adamw(1e-2, eps=1e-1), 2e-2)
    assert {leaf.dtype for leaf in jax.tree.leaves(nnx.state(model, nnx.Param))} == {np.dtype("float32")}


def test_orbax_restores_to_the_device_and_training_goes_on(tmp_path):
    model, optimizer = assert_follows_the_cpu(Normalised(nnx.Rngs(0)), optax.adamw(1e-2, eps=1e-3), 2e-3)
    state = nnx.state((model, optimizer))
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "saved", state)
        checkpointer.wait_until_finished()
        like = jax.tree.map(
            lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=array.sharding), state
        )
        expected = run(model, optimizer)
        restored = checkpointer.restore(tmp_path / "saved", like)
    assert {device.platform for leaf in jax.tree.leaves(restored) for device in leaf.devices()} == {"tt"}
    nnx.update((model, optimizer), restored)
    np.testing.assert_array_equal(run(model, optimizer), expected)


def test_the_global_norm_of_vectors():
    check(optax.tree.norm, [f32(WIDTH, seed=seed) for seed in range(3)] + [f32(WIDTH, WIDTH)])
