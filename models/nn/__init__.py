"""GPT and Llama as Flax NNX modules, spelled so that the compiler fuses them."""

from ttc.frontends.extras import needs_extra

with needs_extra("train"):
    from ttc.models.nn.attention import Attention, rope
    from ttc.models.nn.config import Config, RopeScaling
    from ttc.models.nn.gpt import GPT, GPTBlock
    from ttc.models.nn.hub import load_tokenizer
    from ttc.models.nn.llama import Llama, LlamaBlock
    from ttc.models.nn.parameters import named_parameters, with_parameters
    from ttc.models.nn.pretrained import load_pretrained

__all__ = [
    "GPT",
    "Attention",
    "Config",
    "GPTBlock",
    "Llama",
    "LlamaBlock",
    "RopeScaling",
    "load_pretrained",
    "load_tokenizer",
    "named_parameters",
    "rope",
    "with_parameters",
]
