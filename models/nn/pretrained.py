"""GPT-2 and Llama models from Hugging Face's config.json and safetensors."""

import dataclasses
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx
from safetensors import SafetensorError
from safetensors.numpy import load_file

from ttc.hardware.errors import InputError, choices
from ttc.models.nn import hub
from ttc.models.nn.config import Config, RopeScaling
from ttc.models.nn.decoder import Decoder
from ttc.models.nn.gpt import GPT
from ttc.models.nn.llama import Llama
from ttc.models.nn.parameters import Parameters, named_parameters, with_parameters

# For each of their layers, ours. GPT-2 keeps three of ours in one.
GPT_LAYERS = {
    "wte": "tokens",
    "wpe": "positions",
    "ln_f": "norm",
    "lm_head": "head",
    "ln_1": "attention_norm",
    "attn.c_attn": "attention.query attention.key attention.value",
    "attn.c_proj": "attention.output",
    "ln_2": "mlp_norm",
    "mlp.c_fc": "up",
    "mlp.c_proj": "down",
}
LLAMA_LAYERS = {
    "embed_tokens": "tokens",
    "norm": "norm",
    "lm_head": "head",
    "input_layernorm": "attention_norm",
    "self_attn.q_proj": "attention.query",
    "self_attn.k_proj": "attention.key",
    "self_attn.v_proj": "attention.value",
    "self_attn.o_proj": "attention.output",
    "post_attention_layernorm": "mlp_norm",
    "mlp.gate_proj": "gate",
    "mlp.up_proj": "up",
    "mlp.down_proj": "down",
}
_TENSOR_NAME = re.compile(r"(?:transformer\.|model\.)?(?:(?:h|layers)\.(\d+)\.)?(.+)\.(weight|bias)")

# Settings that change the computation, with the values that the models here have.
_IMPLEMENTED: dict[str, tuple[Any, ...]] = {
    "activation_function": ("gelu_new", "gelu_pytorch_tanh", "gelu_fast"),
    "scale_attn_weights": (True,),
    "scale_attn_by_inverse_layer_idx": (False,),
    "hidden_act": ("silu", "swish"),
    "attention_bias": (False,),
    "mlp_bias": (False,),
    "rope_interleaved": (False,),
    "rope_type": ("default", "llama3"),
    "quantization_config": (None,),
}


def load_pretrained(source: str | os.PathLike[str], **changes: Any) -> Decoder:
    """A GPT or a Llama from a folder or the hub. `changes` are fields of its `Config`, such as `dtype`.

    The parameters are NumPy arrays of the stored type, ready for `jax.device_put`.
    """
    pretrained = Pretrained(source, **changes)
    return with_parameters(pretrained.shapes, pretrained.parameters())


class Pretrained:
    """Reads the weights only when they are asked for."""

    def __init__(self, source: str | os.PathLike[str], **changes: Any) -> None:
        self._source, path = source, hub.fetch(source, "config.json")
        settings = hub.read_json(path)
        if (family := settings.get("model_type")) not in ("gpt2", "llama"):
            cause = f"the model's type is {family!r}"
            raise InputError(cause, location=str(path), remedy=choices(str(family), ("gpt2", "llama")))
        self._is_gpt = family == "gpt2"
        try:
            settings |= _rope_settings(settings)
            stored = (_gpt_config if self._is_gpt else _llama_config)(settings)
        except KeyError as error:
            raise InputError(f"{error} is missing", location=str(path), remedy="Add it.") from None
        except (TypeError, ValueError) as error:
            raise InputError(f"a setting has the wrong type: {error}", location=str(path)) from None
        for name, values in _IMPLEMENTED.items():
            if settings.get(name, values[0]) not in values:
                cause = f"ttc.nn does not implement {name} = {settings[name]!r}"
                raise InputError(cause, location=str(path), remedy=f"It has: {', '.join(map(str, values))}.")
        self.config = dataclasses.replace(stored, **changes)
        kind = GPT if self._is_gpt else Llama
        self.shapes = nnx.eval_shape(lambda: kind(self.config, rngs=nnx.Rngs(params=0)))

    def parameters(self) -> Parameters:
        found = {name: array for theirs, stored in self._tensors() for name, array in self._renamed(theirs, stored)}
        wanted = named_parameters(self.shapes)
        for name, shape in wanted.items():
            if name not in found or found[name].shape != shape.shape:
                has = f"the shape {found[name].shape}" if name in found else "nothing"
                raise InputError(
                    f"the weights of {self._source} have {has} for {name}, which has the shape {shape.shape}",
                    remedy="Check that config.json belongs to them.",
                )
        return {name: found[name] for name in wanted}

    def _tensors(self) -> Iterator[tuple[str, np.ndarray]]:
        found = hub.fetch(self._source, "model.safetensors", "model.safetensors.index.json")
        is_index = found.suffix == ".json"
        for shard in sorted(set(hub.read_json(found).get("weight_map", {}).values())) if is_index else [found.name]:
            path = hub.fetch(self._source, Path(shard).name) if is_index else found
            try:
                yield from load_file(path).items()
            except (SafetensorError, OSError, TypeError) as error:
                raise InputError(f"cannot read {path}: {error}", remedy="Download or save it again.") from None

    def _renamed(self, theirs: str, array: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Gives nothing for stored masks and rotary tables."""
        if not (match := _TENSOR_NAME.fullmatch(theirs)):
            return
        index, layer, part = match.groups()
        ours = (GPT_LAYERS if self._is_gpt else LLAMA_LAYERS).get(layer, "").split()
        for name, piece in zip(ours, np.array_split(array, len(ours), -1) if ours else []):
            leaf = "embedding" if name in ("tokens", "positions") else "scale" if name.endswith("norm") else "kernel"
            if leaf == "kernel" and is_stored_transposed(name, is_gpt=self._is_gpt):
                piece = piece.T
            prefix = "" if index is None else f"blocks.{index}."
            yield f"{prefix}{name}.{leaf if part == 'weight' else part}", np.ascontiguousarray(piece)


def is_stored_transposed(layer: str, *, is_gpt: bool) -> bool:
    """PyTorch's Linear is [outputs, inputs]."""
    return layer == "head" or not is_gpt


def _rope_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Releases of transformers keep these in different places."""
    rope = {**(settings.get("rope_scaling") or {}), **(settings.get("rope_parameters") or {})}
    return {"rope_type": rope.get("type", "default"), **rope}


def _gpt_config(settings: dict[str, Any]) -> Config:
    return Config(
        vocabulary=settings["vocab_size"],
        layers=settings["n_layer"],
        heads=settings["n_head"],
        width=settings["n_embd"],
        context=settings["n_positions"],
        hidden=settings.get("n_inner"),
        norm_epsilon=float(settings.get("layer_norm_epsilon", 1e-5)),
        tie_embeddings=settings.get("tie_word_embeddings", True),
    )


def _llama_config(settings: dict[str, Any]) -> Config:
    scaling = ("factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings")
    return Config(
        vocabulary=settings["vocab_size"],
        layers=settings["num_hidden_layers"],
        heads=settings["num_attention_heads"],
        kv_heads=settings.get("num_key_value_heads"),
        head_size=settings.get("head_dim"),
        width=settings["hidden_size"],
        hidden=settings["intermediate_size"],
        context=settings.get("max_position_embeddings", 2048),
        norm_epsilon=float(settings.get("rms_norm_eps", 1e-6)),
        rope_theta=float(settings.get("rope_theta", 10_000)),
        rope_scaling=RopeScaling(*(settings[key] for key in scaling)) if settings["rope_type"] == "llama3" else None,
        tie_embeddings=settings.get("tie_word_embeddings", False),
    )
