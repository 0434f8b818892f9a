"""GPT and Llama models in Hugging Face's format: the inverse of `pretrained`."""

from typing import Any

import numpy as np

from ttc.models.nn.config import Config
from ttc.models.nn.parameters import Parameters
from ttc.models.nn.pretrained import GPT_LAYERS, LLAMA_LAYERS, is_stored_transposed


def their_tensors(parameters: Parameters, *, is_gpt: bool) -> dict[str, np.ndarray]:
    body, blocks, layers = ("transformer.", "h.", GPT_LAYERS) if is_gpt else ("model.", "layers.", LLAMA_LAYERS)
    by_first = {ours.split()[0]: (theirs, ours.split()) for theirs, ours in layers.items()}
    tensors = {}
    for name in parameters:
        *path, leaf = name.split(".")
        depth = 2 * (path[0] == "blocks")
        if (layer := ".".join(path[depth:])) in by_first:
            theirs, ours = by_first[layer]
            array = np.concatenate([parameters[".".join([*path[:depth], each, leaf])] for each in ours], -1)
            prefix = "" if layer == "head" else f"{body}{blocks}{path[1]}." if depth else body
            array = array.T if leaf == "kernel" and is_stored_transposed(layer, is_gpt=is_gpt) else array
            tensors[f"{prefix}{theirs}.{'bias' if leaf == 'bias' else 'weight'}"] = np.ascontiguousarray(array)
    return tensors


def their_settings(config: Config, hidden: int, *, is_gpt: bool) -> dict[str, Any]:
    """The config.json of a model that was trained from nothing, and so knows no special tokens."""
    shared = {"vocab_size": config.vocabulary, "tie_word_embeddings": config.tie_embeddings}
    shared |= dict.fromkeys(("bos_token_id", "eos_token_id"))  # type: ignore[arg-type]
    if is_gpt:
        return shared | {
            "model_type": "gpt2",
            "architectures": ["GPT2LMHeadModel"],
            "n_layer": config.layers,
            "n_head": config.heads,
            "n_embd": config.width,
            "n_inner": hidden,
            "n_positions": config.context,
            "layer_norm_epsilon": config.norm_epsilon,
        }
    return shared | {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "num_hidden_layers": config.layers,
        "num_attention_heads": config.heads,
        "num_key_value_heads": config.groups,
        "hidden_size": config.width,
        "intermediate_size": hidden,
        "max_position_embeddings": config.context,
        "rms_norm_eps": config.norm_epsilon,
        "rope_theta": config.rope_theta,
    }
