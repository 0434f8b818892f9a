"""Continues a prompt with pretrained distilgpt2, through jax.jit on `tt`, and shows what the compiler made of it."""

from __future__ import annotations

import argparse
import re
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

import ttc

MODEL = "distilbert/distilgpt2"
TILE = 32
TOP_K = 20


@jax.jit
def next_logits(model: ttc.nn.GPT, tokens: jax.Array, position: jax.Array) -> jax.Array:
    """The logits of the token after `position`. Later tokens are padding, so one program serves every step."""
    return model.logits(model.features(tokens)[0][position]).astype(jnp.float32)


def sample(logits: np.ndarray, random: np.random.Generator) -> int:
    best = np.argsort(logits)[-TOP_K:]
    return int(best[np.argmax(logits[best] + random.gumbel(size=TOP_K))])


def summary(stablehlo: str, report: dict[str, Any], pcc: float) -> Table:
    table = Table(show_header=False)
    table.add_row("StableHLO ops", str(len(re.findall(r"= \"?stablehlo\.", stablehlo))))
    table.add_row("ttnn calls a token", str(sum(report["ops"].values())))
    table.add_row("Ops on the host", str(sum(report["host_ops"].values())))
    table.add_row("Peak L1 a core", f"{report['peak_l1_bytes'] / 1024:,.0f} KiB")
    table.add_row(f"Estimated time a token on {report['target']}", f"{report['estimated_us'] / 1000:.1f} ms")
    table.add_row("PCC of the last logits against float32 on the CPU", f"{pcc:.5f}")
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best thing about building a compiler is")
    parser.add_argument("--tokens", type=int, default=24, help="how many to generate")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    console = Console()

    host_model, tokenizer = ttc.nn.load_pretrained(MODEL, dtype=jnp.bfloat16), ttc.nn.load_tokenizer(MODEL)
    prompt = tokenizer.encode(arguments.prompt).ids
    end, context = len(prompt) + arguments.tokens, host_model.config.context
    if not 0 < len(prompt) < end <= context:
        parser.error(f"give a prompt and at least one token to generate, and at most {context} tokens in all")
    tokens = np.zeros((1, -(-end // TILE) * TILE), np.int32)
    tokens[0, : len(prompt)] = prompt

    device = jax.devices("tt")[0]
    model = jax.device_put(host_model, device)
    random = np.random.default_rng(arguments.seed)
    for index in track(range(len(prompt), end), f"Generating on {device!r}", console=console):
        position = np.int32([index - 1])
        logits = np.asarray(next_logits(model, tokens, position))[0]
        tokens[0, index] = sample(logits, random)
    console.print(Text.assemble((arguments.prompt, "bold"), tokenizer.decode(tokens[0, len(prompt) : end].tolist())))

    with jax.default_device(jax.devices("cpu")[0]):
        reference = next_logits(ttc.nn.load_pretrained(MODEL, dtype=jnp.float32), tokens, position)
    stablehlo = next_logits.lower(model, tokens, position).as_text()
    report = ttc.compile(stablehlo, target=device.target).report()
    console.print(summary(stablehlo, report, np.corrcoef(logits, np.asarray(reference)[0])[0, 1]))


if __name__ == "__main__":
    try:
        main()
    except ttc.TtcError as error:
        sys.exit(str(error))
