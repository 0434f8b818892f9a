"""LoRA: a product of two narrow matrices, which is trained beside a layer whose own weights stay as they are."""

from collections.abc import Collection
from typing import Any

import jax
import numpy as np
from flax import nnx

from ttc.hardware.errors import InputError, choices
from ttc.models.nn.decoder import Decoder
from ttc.models.nn.parameters import Parameters

_DOWN, _UP = ".lora.lora_a", ".lora.lora_b"  # Flax's names


class Adapted(nnx.LoRALinear):
    scale: float

    def __call__(self, x: jax.Array, *_: Any, **__: Any) -> jax.Array:
        return nnx.Linear.__call__(self, x) + self.scale * self.lora(x)


def is_adapter(name: str) -> bool:
    return name.endswith((_DOWN, _UP))


def with_adapters(shapes: Decoder, layers: Collection[str], rank: int, scale: float) -> Decoder:
    """Takes and gives a model with shapes for parameters. `layers` are the names of a block's linear layers."""

    def adapted(base: nnx.Linear) -> Adapted:
        how = {"use_bias": base.use_bias, "dtype": base.dtype, "lora_dtype": base.dtype, "lora_rank": rank}
        layer = nnx.eval_shape(lambda: Adapted(base.in_features, base.out_features, rngs=nnx.Rngs(params=0), **how))
        layer.scale = scale
        return layer

    model = nnx.clone(shapes)
    for block in model.blocks:
        owners = {
            name: owner
            for owner in (block.attention, block)
            for name, layer in vars(owner).items()
            if isinstance(layer, nnx.Linear)
        }
        for name in dict.fromkeys(layers):
            if name not in owners:
                raise InputError(f"the model's blocks have no layer '{name}'", remedy=choices(name, owners))
            setattr(owners[name], name, adapted(getattr(owners[name], name)))
    return model


def first_adapters(shapes: Parameters, seed: int) -> Parameters:
    """As peft's: the second matrix is zero, so the model begins unchanged."""
    draws = np.random.default_rng(seed)

    def first(name: str, shape: tuple[int, ...]) -> np.ndarray:
        return draws.uniform(-1, 1, shape) / shape[0] ** 0.5 if name.endswith(_DOWN) else np.zeros(shape)

    return {name: np.float32(first(name, x.shape)) for name, x in shapes.items() if is_adapter(name)}


def merged(base: Parameters, adapters: Parameters, scale: float) -> Parameters:
    """The parameters of a plain model that computes the same."""
    layers = [name.removesuffix(_DOWN) for name in adapters if name.endswith(_DOWN)]
    changes = {f"{layer}.kernel": scale * adapters[layer + _DOWN] @ adapters[layer + _UP] for layer in layers}
    return base | {name: base[name] + change for name, change in changes.items()}
