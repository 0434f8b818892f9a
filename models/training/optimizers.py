"""The config's optimiser and schedule, from Optax's parts."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import optax

from ttc.models.nn.parameters import Parameters
from ttc.models.training.config import Config, Optimizer

_MOMENTS = ("mu", "nu", "trace")  # Optax's names


def make_schedule(config: Config, steps: int) -> optax.ScalarOrSchedule:
    """The last step of the warm-up has the full rate, and the last of all has `final_lr`."""
    peak, warmup = config.optimizer.lr, config.schedule.warmup_steps
    if config.schedule.kind == "constant":
        return peak
    warmup = max(warmup, 1)
    rising = optax.linear_schedule(peak / warmup, peak, warmup - 1)
    falling = optax.linear_schedule(peak, config.schedule.final_lr, steps - warmup)
    return optax.join_schedules([rising, falling], [warmup - 1])


def make_optimizer(config: Config, steps: int) -> optax.GradientTransformation:
    settings, rate = config.optimizer, make_schedule(config, steps)
    parts = [optax.clip_by_global_norm(config.clip_norm)] if config.clip_norm else []
    if settings.kind == "sgd":
        return optax.chain(*parts, *_sgd(settings, rate))
    adamw = optax.adamw(rate, settings.beta1, settings.beta2, settings.epsilon, weight_decay=settings.weight_decay)
    return optax.chain(*parts, adamw)


def _sgd(settings: Optimizer, rate: optax.ScalarOrSchedule) -> list[optax.GradientTransformation]:
    """As PyTorch's: decay is added to the gradient, and the first gradient is not dampened."""
    parts = [optax.add_decayed_weights(settings.weight_decay)] if settings.weight_decay else []
    if settings.dampening:
        parts.append(optax.scale_by_schedule(lambda count: jnp.where(count == 0, 1.0, 1 - settings.dampening)))
    return [*parts, optax.sgd(rate, settings.momentum or None, settings.nesterov)]


def moments_of(state: optax.OptState) -> dict[str, Parameters]:
    """With the step, this is all of the state, in a form that does not depend on how the parts are chained."""
    found = {name: optax.tree_utils.tree_get(state, name) for name in _MOMENTS}
    return {name: moment for name, moment in found.items() if moment is not None}


def with_moments(state: optax.OptState, moments: dict[str, Parameters], step: int) -> optax.OptState:
    values: dict[str, Any] = dict(moments)
    if optax.tree_utils.tree_get_all_with_path(state, "count"):
        values["count"] = np.int32(step)
    return optax.tree_utils.tree_set(state, **values) if values else state
