"""The programs of a run, as pure functions: one for a whole training step, one for validation, one for sampling."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from ttc.models.nn.parameters import Parameters, with_parameters
from ttc.models.training.config import Config
from ttc.models.training.data import Batch
from ttc.models.training.layout import Layout
from ttc.models.training.losses import mean_loss
from ttc.models.training.pipeline import pipelined_features
from ttc.models.training.randomness import wrap_keys


class State(NamedTuple):
    parameters: Parameters
    optimizer: optax.OptState


@dataclass(frozen=True, eq=False)
class Steps:
    config: Config
    shapes: Any
    layout: Layout
    optimizer: optax.GradientTransformation

    def train_step(
        self, state: State, frozen: Parameters, batch: Batch, key_words: jax.Array
    ) -> tuple[State, dict[str, jax.Array]]:
        keys = wrap_keys(key_words) if self.config.model.dropout else None
        loss, gradients = self._gradients(state.parameters, frozen, batch, keys)
        updates, optimizer = self.optimizer.update(gradients, state.optimizer, state.parameters)
        figures = {"loss": loss}
        if self.config.clip_norm:
            figures["gradient_norm"] = optax.tree.norm(gradients)
        return State(optax.apply_updates(state.parameters, updates), optimizer), figures

    def loss(self, parameters: Parameters, batch: Batch, keys: jax.Array | None = None) -> jax.Array:
        """Of one micro-batch, or of any number in a pipeline."""
        model, features = self._features(parameters, batch.inputs, keys)
        outputs = model(features) if self.config.is_regression else model.logits(features)
        return mean_loss(self.config.loss_name, outputs, batch.targets if self.layout.stages > 1 else batch.targets[0])

    def predict(self, parameters: Parameters, inputs: jax.Array, position: jax.Array) -> jax.Array:
        """A regression's outputs, or the logits of the token after `position`."""
        model, features = self._features(parameters, inputs[None], None)
        if self.config.is_regression:
            return model(features).astype(jnp.float32)
        last = jax.lax.dynamic_slice_in_dim(features, position, 1, axis=-2)
        return model.logits(last).reshape(-1).astype(jnp.float32)

    def _features(self, parameters: Parameters, inputs: Any, keys: jax.Array | None) -> tuple[Any, jax.Array]:
        parameters = self.layout.gather(parameters)
        model = with_parameters(self.shapes, parameters)
        if self.config.is_regression:
            return model, inputs[0]
        if keys is None:
            model.eval()
        if self.layout.stages > 1:
            return model, pipelined_features(model, self.layout, parameters, inputs, keys)
        return model, model.features(inputs[0], key=None if keys is None else keys[0])

    def _gradients(
        self, parameters: Parameters, frozen: Parameters, batch: Batch, keys: jax.Array | None
    ) -> tuple[jax.Array, Parameters]:
        def differentiate(*given: Any) -> tuple[jax.Array, Parameters]:
            loss, gradients = jax.value_and_grad(lambda trained: self.loss(frozen | trained, *given))(parameters)
            return loss, self.layout.scatter(gradients)

        if self.layout.stages > 1 or self.config.accumulation == 1:
            return differentiate(batch, keys)

        def accumulate(total: Any, given: Any) -> tuple[Any, None]:
            return optax.tree.add(total, differentiate(*jax.tree.map(lambda part: part[None], given))), None

        zeros = (jnp.float32(0), self.layout.scatter(optax.tree.zeros_like(parameters)))
        total, _ = jax.lax.scan(accumulate, zeros, (batch, keys))
        return optax.tree.scale(1 / self.config.accumulation, total)
