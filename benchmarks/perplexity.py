"""A pretrained language model's perplexity on a text, under each precision and with the formats that ttc tunes.

It is compared with float32 on the CPU, and exits with 1 if `balanced` is more than 2% off. Tuning sees only the tokens
that follow those of the measurement.
"""

import argparse
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import logsumexp

import ttc
from ttc import nn

ROWS = ("accurate", "balanced", "fast", "tuned")
MOST_LOSS = 0.02
TUNING_TOKENS = 128
LETTERS_A_TOKEN = 20  # more than any text needs


def forward(model, tokens):
    return model(tokens)


def perplexity(logits_of, windows):
    """Each window starts without context, and holds one token more than the model is given."""
    losses = []
    for window in windows:
        logits = np.asarray(logits_of(window[None, :-1]))[0].astype(np.float32)
        losses.append(logsumexp(logits, 1) - logits[np.arange(len(logits)), window[1:]])
    return float(np.exp(np.mean(losses, dtype=float)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--windows", type=int, default=4)
    parser.add_argument("--window", type=int, default=500, help="tokens")
    parser.add_argument("--min-pcc", type=float, default=0.99, help="of the logits, for the tuned row")
    given = parser.parse_args()
    measured = given.windows * given.window + 1
    text = given.text.read_text("utf-8-sig")[: LETTERS_A_TOKEN * (measured + TUNING_TOKENS)]
    tokens = np.int32(nn.load_tokenizer(given.model).encode(text).ids)
    if len(tokens) < measured + TUNING_TOKENS:
        sys.exit(f"{given.text} has {len(tokens)} tokens, and {measured + TUNING_TOKENS} are needed")
    windows = [tokens[start : start + given.window + 1] for start in range(0, measured - 1, given.window)]

    wide = jax.device_put(nn.load_pretrained(given.model, dtype=jnp.float32), jax.devices("cpu")[0])
    reference = perplexity(lambda window: jax.jit(forward)(wide, window), windows)
    print(f"float32 on the CPU: {reference:.3f}", flush=True)
    model, changes = nn.load_pretrained(given.model, dtype=jnp.bfloat16), {}
    for row in given.rows:
        options = {"precision": row}
        if row == "tuned":
            sample = tokens[None, measured : measured + TUNING_TOKENS]
            tuning = ttc.tune(forward, model, sample, min_pcc=given.min_pcc, enable_trace=True)
            print(f"tuning: {tuning.summary}")
            options = {"weight_formats": tuning.weight_formats}
        program = ttc.compile(forward, model, windows[0][None, :-1], **options)
        result = perplexity(lambda window, program=program: program(model, window), windows)
        changes[row], formats = result / reference - 1, list(program.report()["weights"].values())
        counts = ", ".join(f"{formats.count(name)} {name}" for name in sorted(set(formats)))
        print(f"{row}: {result:.3f} ({changes[row]:+.1%}), with {counts}", flush=True)
    return int(not abs(changes.get("balanced", 0)) <= MOST_LOSS)


if __name__ == "__main__":
    sys.exit(main())
