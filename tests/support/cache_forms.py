"""A step of decoding, with its cache written in each of the usual ways and kept in each of the usual layouts."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import ttc


def bf16(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(jnp.bfloat16)


def attend(q, k, v, visible):
    """Heads are [users, heads, positions, size]."""
    k, v = (jnp.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.swapaxes(2, 3) * q.shape[-1] ** -0.5
    return jax.nn.softmax(jnp.where(visible, scores, jnp.finfo(scores.dtype).min)) @ v


def up_to(length, positions):
    return jnp.arange(length) <= positions.reshape(-1, 1, 1, 1)


def _users(cache):
    return jnp.arange(len(cache))


def _one_hot(cache, positions):
    return jax.nn.one_hot(positions, cache.shape[2], dtype=cache.dtype)[:, None, :, None]


# Each writes [users, heads, 1, size] into [users, heads, positions, size].
WRITES = {
    "indexed": lambda c, x, p: c.at[_users(c), :, p].set(x[:, :, 0]),
    "indexed, clipped": lambda c, x, p: c.at[np.arange(len(c)), :, p].set(x[:, :, 0], mode="clip"),
    "every head indexed": lambda c, x, p: c.at[_users(c)[:, None], jnp.arange(c.shape[1]), p[:, None]].set(x[:, :, 0]),
    "vmap of a slice": jax.vmap(lambda c, x, p: lax.dynamic_update_slice(c, x, (0, p, 0))),
    "vmap of an index": jax.vmap(lambda c, x, p: c.at[:, p].set(x[:, 0])),
    "where": lambda c, x, p: jnp.where((jnp.arange(c.shape[2]) == p[:, None])[:, None, :, None], x, c),
    "where, one-hot": lambda c, x, p: jnp.where(_one_hot(c, p), x, c),
    "ring": lambda c, x, p: c.at[_users(c), :, p % c.shape[2]].set(x[:, :, 0]),
    "one position": lambda c, x, p: lax.dynamic_update_slice(c, x, (0, 0, p[1], 0)),
    "one position, indexed": lambda c, x, p: c.at[:, :, p[2]].set(x[:, :, 0]),
}


def blended(cache, x, positions):
    marks = _one_hot(cache, positions)
    return cache * (1 - marks) + x * marks


def decoding(write, visible=up_to):
    def step(keys, values, q, k, v, positions):
        keys, values = write(keys, k, positions), write(values, v, positions)
        return keys, values, attend(q, keys, values, visible(keys.shape[2], positions))

    return step


def step_arguments(users=4, heads=2, length=64, size=32, rows=1, group=2):
    """The positions begin with some that are out of range."""
    positions = np.resize([5, length + 3, -2, -length - 4, length - 1, 0, 33], users).astype(np.int32)
    caches = [bf16(users, heads, length, size, seed=seed) for seed in (1, 2)]
    new = [bf16(users, count, rows, size, seed=seed) for seed, count in enumerate((group * heads, heads, heads))]
    return *caches, *new, positions


def compiled(function, arguments, donated=(0, 1), **options):
    traced = jax.jit(function, donate_argnums=donated, keep_unused=True).trace(*arguments)
    return ttc.compile(traced.lower(lowering_platforms=("tt",)), **options)


def checked(function, arguments, donated=(0, 1), **options):
    """The caches are the first results. They must be exact, unless they are kept in a block format."""
    program = compiled(function, arguments, donated, **options)
    expected = jax.jit(function)(*jax.device_put(arguments, jax.devices("cpu")[0]))
    for index, (got, wanted) in enumerate(zip(jax.tree.leaves(program(*arguments)), jax.tree.leaves(expected))):
        is_exact = index < max(len(donated), 1) and "precision" not in options
        np.testing.assert_allclose(np.float32(got), np.float32(wanted), atol=0 if is_exact else 0.07, rtol=0)
    return program


def calls(program):
    """By their last names."""
    return {name.rpartition(".")[2]: count for name, count in program.report()["ops"].items()}
