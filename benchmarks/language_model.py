"""Estimates of a language model's entries, from transformers' code, beside the plain JAX of flagships.py.

    python benchmarks/language_model.py [--option NAME=VALUE ...]

The model has Llama 3.2 1B's shape, 32 users and 256 positions. As in flagships.py, it is compiled from shapes alone
with 2 and with 4 layers, and extrapolated. Fails if the estimates of decoding are more than 10% apart.
"""

import argparse
import sys
from typing import Any

import flagships
import torch
import transformers

from ttc.models.llm.api import resolve_options
from ttc.models.llm.tracing.building import Compilation
from ttc.runtime.report import report

ROW, SIZE = flagships.LLM["llama-1b"], flagships.LLAMA_1B
ENTRIES = "decode", "sample", "prefill_128"
MOST_APART = 0.1


def estimates(layers: int, options: dict[str, Any]) -> list[float]:
    config = transformers.LlamaConfig(
        **{"hidden_size": SIZE.width, "intermediate_size": SIZE.hidden, "num_hidden_layers": layers},
        **{"num_attention_heads": SIZE.heads, "num_key_value_heads": SIZE.kv_heads, "vocab_size": SIZE.vocabulary},
        tie_word_embeddings=True,
    )
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.to_empty(device="cpu").eval().tie_weights()  # the memory is never touched
    model.model.rotary_emb = type(model.model.rotary_emb)(config)  # its table is a constant, and so needs values
    compilation = Compilation(model, ROW.batch, SIZE.context, resolve_options(options | {"target": ROW.target}))
    return [report(compilation.program(name))["estimated_us"] for name in ENTRIES]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--option", action="append", default=[], metavar="NAME=VALUE")
    options = flagships.FAST | dict(option.split("=", 1) for option in parser.parse_args().option)
    steps = (ROW.layers - 2) / 2
    ours = [two + (four - two) * steps for two, four in zip(estimates(2, options), estimates(4, options))]
    plain = flagships.measure(ROW, options).microseconds
    for name, microseconds in [*zip(ENTRIES, ours), ("flagships.py's decoding", plain)]:
        print(f"{name}: {microseconds / 1e3:.2f} ms")
    print(f"decode takes {ours[0] / plain:.3f} times flagships.py's estimate")
    return int(abs(ours[0] / plain - 1) > MOST_APART)


if __name__ == "__main__":
    sys.exit(main())
