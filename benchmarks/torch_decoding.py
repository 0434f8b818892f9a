"""Hugging Face's own decoders through torch.compile, with a static cache, beside the same shape in JAX.

    python benchmarks/torch_decoding.py [NAME ...] [--precision fast] [--ops]

Each is Llama 3.2 1B in size, with 32 users. It is compiled with 2 and with 4 layers, and the estimates are extrapolated
to 16. Nothing runs. It fails where PyTorch's is more than a tenth slower.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
import transformers
from flagships import LLAMA_1B, compile_model, llama_decode

from ttc.frontends.torch import recording
from ttc.hardware.program import Program
from ttc.runtime.report import report

USERS, LAYERS, TARGET, MOST_RATIO = 32, 16, "n150", 1.1
Report = dict[str, Any]


def sizes(layers: int) -> dict[str, int]:
    size = LLAMA_1B
    widths = {"hidden_size": size.width, "intermediate_size": size.hidden, "head_dim": size.head_size}
    heads = {"num_attention_heads": size.heads, "num_key_value_heads": size.kv_heads}
    return widths | heads | {"vocab_size": size.vocabulary, "num_hidden_layers": layers}


CONFIGS: dict[str, Callable[[int], Any]] = {
    "llama": lambda layers: transformers.LlamaConfig(**sizes(layers)),
    "qwen3": lambda layers: transformers.Qwen3Config(**sizes(layers)),
    "gemma3": lambda layers: transformers.Gemma3TextConfig(
        **sizes(layers), sliding_window=512, layer_types=["sliding_attention", "full_attention"] * (layers // 2)
    ),
}


class Compiled(BaseException):
    """Ends the call before its program runs."""


def stop(program: Program) -> None:
    raise Compiled


def build(config: Any) -> torch.nn.Module:
    """Each weight repeats one row of numbers, since no estimate depends on them."""
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    for module in model.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            row = torch.randn(weight.shape[-1], dtype=weight.dtype)
            setattr(module, name, torch.nn.Parameter(row.expand(weight.shape), requires_grad=False))
        for name, buffer in list(module.named_buffers(recurse=False)):
            setattr(module, name, torch.rand(buffer.shape, dtype=buffer.dtype))
    return model


def in_torch(config: Any, options: dict[str, Any]) -> Report:
    model, cache = build(config), transformers.StaticCache(config, max_cache_len=LLAMA_1B.context)
    cache.early_initialization(USERS, config.num_key_value_heads, config.head_dim, torch.bfloat16, torch.device("cpu"))

    def step(tokens: torch.Tensor) -> torch.Tensor:
        return model(tokens, past_key_values=cache, use_cache=True).logits[:, -1].argmax(-1)

    torch.compiler.reset()
    with recording(stop) as programs, torch.no_grad():
        try:
            torch.compile(step, backend="tt", fullgraph=True, options=options)(torch.ones(USERS, 1, dtype=torch.int64))
        except Compiled:
            return report(programs[0])
    raise RuntimeError("nothing was compiled")


def extrapolated(measure: Callable[[int], Report], shows_ops: bool) -> float:
    two, four = measure(2), measure(4)
    if shows_ops:
        print("    for two layers:", dict(Counter(four["ops"]) - Counter(two["ops"])), four["host_ops"])
    return two["estimated_us"] + (four["estimated_us"] - two["estimated_us"]) * (LAYERS - 2) / 2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CONFIGS))
    parser.add_argument("--precision", default="fast")
    parser.add_argument("--ops", action="store_true", help="list the calls")
    given = parser.parse_args()
    options = {"precision": given.precision, "enable_trace": True}
    in_jax = extrapolated(lambda n: compile_model(llama_decode(LLAMA_1B, n), TARGET, options).report(), given.ops)
    print(f"jax     {in_jax:6.0f} us")
    ratios = []
    for name in given.names or CONFIGS:
        time = extrapolated(lambda n, name=name: in_torch(CONFIGS[name](n), options | {"target": TARGET}), given.ops)
        ratios.append(time / in_jax)
        print(f"{name:7} {time:6.0f} us, {ratios[-1]:.2f} times", flush=True)
    return int(max(ratios) > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
