"""GPT and Llama as Flax NNX modules, spelled so that the compiler fuses them."""

from ttc.runtime.extras import needs_extra

with needs_extra("train"):
    from ttc.frontends.nn.attention import Attention, rope
    from ttc.frontends.nn.config import Config, RopeScaling
    from ttc.frontends.nn.gpt import GPT, GPTBlock
    from ttc.frontends.nn.hub import load_tokenizer
    from ttc.frontends.nn.llama import Llama, LlamaBlock
    from ttc.frontends.nn.parameters import named_parameters, with_parameters
    from ttc.frontends.nn.pretrained import load_pretrained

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
