"""Runs a JAX function through ttc and on the CPU."""

import jax
import jax.numpy as jnp
import numpy as np

import ttc


def draw(dtype, *shape, seed=0, low=None, high=None):
    """Seeded values: normal floats, or integers over the type's whole range."""
    generator, dtype = np.random.default_rng([seed, *shape]), jnp.dtype(dtype)
    if dtype == np.bool_:
        return np.asarray(generator.random(shape) < 0.5)
    if jnp.issubdtype(dtype, jnp.integer):
        info = jnp.iinfo(dtype)
        wide = np.uint64 if info.max >= 1 << 63 else np.int64
        bounds = int(info.min) if low is None else low, int(info.max) if high is None else high
        return np.asarray(generator.integers(*bounds, shape, wide, endpoint=True)).astype(dtype)
    values = generator.standard_normal(shape) if low is None else generator.uniform(low, high, shape)
    return np.asarray(values + 1j * values[..., ::-1] if dtype.kind == "c" else values).astype(dtype)


def f32(*shape, **options):
    return draw("float32", *shape, **options)


def bf16(*shape, **options):
    return draw("bfloat16", *shape, **options)


def assert_same(got, want, tolerance):
    """Integers are equal. Floats have NaN and infinities in the same places, and differ little for their scale."""
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if not jnp.issubdtype(theirs.dtype, jnp.inexact):
            np.testing.assert_array_equal(ours, theirs)
            continue
        wide = np.complex128 if theirs.dtype.kind == "c" else np.float64
        with np.errstate(invalid="ignore"):
            ours, theirs = ours.astype(wide), theirs.astype(wide)
        scale = np.abs(theirs[np.isfinite(theirs)])
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance * (scale.mean() if scale.size else 0))


def check(function, *arguments, tolerance=1e-5, **options):
    """Gives the compiled program, whose results agree with the CPU's."""
    program = ttc.compile(function, *arguments, **options)
    assert_same(program(*arguments), jax.jit(function)(*arguments), tolerance)
    return program


def assert_near_float32(got, function, arguments, tolerance):
    """Against the CPU in float32. No value is further off than `tolerance` times the largest of its tensor."""
    wide = jax.tree.map(lambda x: x.astype("float32") if x.dtype == "bfloat16" else x, arguments)
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(jax.jit(function)(*wide)), strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(np.float32(ours), theirs, 0, tolerance * np.abs(theirs).max())
