"""Each loss is a mean over examples and positions, in float32."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax


def _mse(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    if jnp.issubdtype(targets.dtype, jnp.integer):
        targets = jax.nn.one_hot(targets, outputs.shape[-1])
    return optax.squared_error(outputs, targets)


def _nll(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """The models give logits, so their log-softmax comes first."""
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], axis=-1)


_LOSSES: dict[str, Callable[..., jax.Array]] = {
    "mse": _mse,
    "cross_entropy": optax.softmax_cross_entropy_with_integer_labels,
    "nll": _nll,
}


def mean_loss(name: str, outputs: jax.Array, targets: jax.typing.ArrayLike) -> jax.Array:
    return _LOSSES[name](outputs.astype(jnp.float32), targets).mean()
