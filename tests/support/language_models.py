"""Tiny language models with random weights, and a tokenizer of bytes for them."""

import torch
import transformers

from support import toy_language_model as toy

SIZES = {
    **{"vocab_size": 288, "hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2, "head_dim": 64},
    **{"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 512, "initializer_range": 0.1},
    **{"eos_token_id": 256, "bos_token_id": 256, "pad_token_id": None, "tie_word_embeddings": False},
}
KINDS = {
    "llama": {"tie_word_embeddings": True},
    "qwen3": {},
    "mistral": {"sliding_window": 16},
    "gemma3_text": {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64},
    "bitnet": {"num_attention_heads": 2},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
}


def byte_tokenizer():
    backend = toy.byte_tokenizer()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>", chat_template=toy.TEMPLATE)


def tiny_model(kind, **changes):
    torch.manual_seed(0)
    sizes = {name: size for name, size in (SIZES | KINDS.get(kind, {}) | changes).items() if size is not ...}
    config = transformers.AutoConfig.for_model(kind, **sizes)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
