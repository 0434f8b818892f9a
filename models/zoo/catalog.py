"""The built-in lists."""

from collections.abc import Sequence
from typing import Any

from ttc.hardware.errors import InputError, choices

RANDOM = "random:"

PRETRAINED = (
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google-bert/bert-base-uncased",
    "microsoft/resnet-50",
    "google/vit-base-patch16-224",
    "openai/whisper-tiny",
    "Xenova/all-MiniLM-L6-v2",
)

_LAYERS = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
_TEXT = {**_LAYERS, "vocab_size": 512, "max_position_embeddings": 2048}
_IMAGES = {"image_size": 64, "num_labels": 100}
# For each, a class of transformers, and where its config differs from the default.
SMALL: dict[str, tuple[str, dict[str, Any]]] = {
    "phi": ("PhiForCausalLM", {**_TEXT, "intermediate_size": 256}),
    "qwen2": ("Qwen2ForCausalLM", {**_TEXT, "intermediate_size": 256, "num_key_value_heads": 2}),
    "qwen3": ("Qwen3ForCausalLM", {**_TEXT, "intermediate_size": 256, "num_key_value_heads": 2, "head_dim": 32}),
    "falcon": ("FalconForCausalLM", _TEXT),
    "opt": ("OPTForCausalLM", {**_TEXT, "ffn_dim": 256, "word_embed_proj_dim": 128}),
    "beit": (
        "BeitForImageClassification",
        {**_LAYERS, **_IMAGES, "intermediate_size": 256, "use_relative_position_bias": True},
    ),
    "mobilenet": ("MobileNetV2ForImageClassification", {**_IMAGES, "depth_multiplier": 0.35}),
    "efficientnet": (
        "EfficientNetForImageClassification",
        {**_IMAGES, "width_coefficient": 0.25, "depth_coefficient": 0.25, "hidden_dim": 320},
    ),
}

LISTS = {"small": tuple(RANDOM + name for name in SMALL), "pretrained": PRETRAINED}


def expand(names: Sequence[str]) -> list[str]:
    """Each list as its models, and every model once. No name at all stands for every list."""
    models = [model for name in names or LISTS for model in LISTS.get(name, (name,))]
    for model in models:
        if model.startswith(RANDOM) and model not in LISTS["small"]:
            raise InputError(f"there is no built-in model '{model}'", remedy=choices(model, LISTS["small"]))
    return list(dict.fromkeys(models))
