"""Answers a question with pretrained SmolLM2-135M-Instruct on `tt`: one prefill, then decoding with a KV cache.

Two programs are compiled in all. With --check, each step's logits are compared with float32 on the CPU.
"""

import argparse
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ttc import TtcError, nn

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
END_OF_ANSWER = "<|im_end|>"
TILE = 32
LEAST_PCC = 0.99

Cache = list[tuple[jax.Array, jax.Array]]


def forward(model: nn.Llama, cache: Cache, tokens: jax.Array, start: jax.Array, last: jax.Array) -> tuple[Any, Cache]:
    """Takes `tokens` from position `start` on, and gives the logits that follow `tokens[0, last]`."""
    features, cache = model.decode(tokens, cache, start)
    return model.logits(jax.lax.dynamic_slice_in_dim(features, last, 1, axis=1))[0, 0], cache


class Model:
    """Weights and a cache on one device."""

    def __init__(self, dtype: Any, device: Any, length: int) -> None:
        model = nn.load_pretrained(MODEL, dtype=dtype)
        self.model = jax.device_put(jax.tree.map(lambda weight: weight.astype(dtype), model), device)
        self.cache = jax.device_put(model.empty_cache(1, length), device)
        self.step = jax.jit(forward, donate_argnums=1)
        self.position = 0

    def feed(self, tokens: list[int]) -> np.ndarray:
        """A prompt is padded to whole tiles; later tokens overwrite what the padding left in the cache."""
        padded = np.int32([tokens + [0] * (-len(tokens) % TILE if len(tokens) > 1 else 0)])
        logits, self.cache = self.step(
            self.model, self.cache, padded, np.int32(self.position), np.int32(len(tokens) - 1)
        )
        self.position += len(tokens)
        return np.asarray(logits).astype(np.float32)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="What does a compiler do?")
    parser.add_argument("--tokens", type=int, default=32, help="the most to generate")
    parser.add_argument("--check", action="store_true", help=f"exit 1 if a step's PCC is below {LEAST_PCC}")
    arguments = parser.parse_args()
    try:
        tokenizer = nn.load_tokenizer(MODEL)
        tokens = list(tokenizer.encode(CHAT.format(arguments.question)).ids)
        length = -(-(len(tokens) + max(arguments.tokens, 0)) // TILE) * TILE
        model = Model(jnp.bfloat16, jax.devices("tt")[0], length)
    except TtcError as error:
        sys.exit(str(error))
    reference = Model(jnp.float32, jax.devices("cpu")[0], length) if arguments.check else None

    answer, shown, correlations = [], "", []
    while len(answer) <= arguments.tokens:  # the prefill, then the decoding steps
        logits = model.feed(tokens)
        if reference:
            correlations.append(np.corrcoef(logits, reference.feed(tokens))[0, 1])
        tokens = [int(logits.argmax())]
        if tokens == [tokenizer.token_to_id(END_OF_ANSWER)]:
            break
        answer += tokens
        text = tokenizer.decode(answer[: arguments.tokens]).rstrip("\N{REPLACEMENT CHARACTER}")
        print(text[len(shown) :], end="", flush=True)
        shown = text
    print()
    if correlations:
        print(f"lowest PCC against float32 on the CPU, over {len(correlations)} steps: {min(correlations):.5f}")
    return int(not all(pcc >= LEAST_PCC for pcc in correlations))


if __name__ == "__main__":
    sys.exit(main())
