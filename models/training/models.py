"""The model that a config asks for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from flax import nnx

from ttc.hardware.errors import InputError
from ttc.models import nn
from ttc.models.nn import adapters
from ttc.models.nn.parameters import Parameters, named_parameters
from ttc.models.nn.pretrained import Pretrained
from ttc.models.training.config import Config, Lora
from ttc.models.training.data import Dataset, TextData
from ttc.models.training.randomness import KEY_KIND


@dataclass(frozen=True)
class Blueprint:
    """Holds no arrays, so that a model that is too large is refused before any are made."""

    shapes: Any
    """The model, with shapes for parameters."""
    initialise: Callable[[], Parameters]
    """Those that are trained. On the host, so every device and mesh starts from the same values."""
    frozen_shapes: Parameters = field(default_factory=dict)
    frozen: Callable[[], Parameters] = dict
    """Those that are not, in the types of `frozen_shapes`."""
    whole: Callable[[Parameters], Parameters] = dict
    """From the trained ones, all the parameters of a model without adapters."""


def make_blueprint(config: Config, dataset: Dataset) -> Blueprint:
    if not isinstance(dataset, TextData):
        features = len(config.data.coefficients or [])
        return _random(config.seed, lambda rngs: nnx.Linear(features, 1, dtype=config.precision, rngs=rngs))
    model = config.model
    how: dict[str, Any] = {
        "dropout": model.dropout,
        "gradient_checkpointing": config.gradient_checkpointing,
        "dtype": config.precision,
    }
    if model.name:
        return _pretrained(Pretrained(model.name, **how), dataset)
    sizes = nn.Config(
        vocabulary=-(-dataset.vocabulary.size // model.vocabulary_multiple) * model.vocabulary_multiple,
        context=config.data.sequence,
        **model.model_dump(include={"layers", "heads", "kv_heads", "width", "hidden", "rope_theta", "tie_embeddings"}),
        **how,
    )
    kind = nn.GPT if model.kind == "gpt" else nn.Llama
    return _random(config.seed, lambda rngs: kind(sizes, rngs=rngs))


def _random(seed: int, build: Callable[[nnx.Rngs], nnx.Module]) -> Blueprint:
    def seeded() -> nnx.Module:
        return build(nnx.Rngs(params=jax.random.key(seed, impl=KEY_KIND)))

    def initialise() -> Parameters:
        with jax.default_device(jax.local_devices(backend="cpu")[0]):
            return jax.tree.map(np.array, named_parameters(seeded()))

    return Blueprint(nnx.eval_shape(seeded), initialise)


def _pretrained(model: Pretrained, dataset: TextData) -> Blueprint:
    sizes, sequence = model.config, dataset.config.data.sequence
    if dataset.vocabulary.size > sizes.vocabulary:
        raise InputError(
            f"the tokenizer has {dataset.vocabulary.size} tokens, and the model {sizes.vocabulary}",
            remedy="Remove data.tokenizer, to use the model's own.",
        )
    if sequence > sizes.context:
        raise InputError(f"data.sequence is {sequence}", remedy=f"The model takes at most {sizes.context} positions.")
    if dataset.config.lora:
        return _adapted(model, dataset.config, dataset.config.lora)
    return Blueprint(model.shapes, lambda: _in_float32(model))


def _in_float32(model: Pretrained) -> Parameters:
    return {name: array.astype(np.float32) for name, array in model.parameters().items()}


def _adapted(model: Pretrained, config: Config, lora: Lora) -> Blueprint:
    """A matrix that never changes is kept in the type in which it is used."""
    shapes = adapters.with_adapters(model.shapes, lora.layers, lora.rank, lora.scale)
    frozen = {
        name: jax.ShapeDtypeStruct(x.shape, config.precision if x.ndim > 1 else x.dtype)
        for name, x in named_parameters(model.shapes).items()
    }
    return Blueprint(
        shapes,
        lambda: adapters.first_adapters(named_parameters(shapes), config.seed),
        frozen,
        lambda: {name: array.astype(frozen[name].dtype) for name, array in model.parameters().items()},
        lambda trained: adapters.merged(_in_float32(model), trained, lora.scale),
    )
