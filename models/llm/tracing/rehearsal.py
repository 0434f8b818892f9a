"""Runs a few tokens on the CPU through the entries, and through the model as it is.

A model that counts on the length of its cache, say, would export without complaint and then give other text.
"""

import torch

from ttc.hardware.errors import CompileError
from ttc.models.llm.tracing.entries import LOGITS, Entries, State

_PROMPT, _STEPS = 3, 3
_MOST_ERROR = 0.25  # of the logits' spread; bfloat16 gives a few hundredths


@torch.no_grad()
def rehearse(entries: Entries, like: State) -> None:
    model, length = entries.model, _PROMPT + _STEPS
    vocabulary = model.get_input_embeddings().weight.shape[0]
    tokens = torch.randint(vocabulary // 2, (1, length), generator=torch.Generator().manual_seed(0))
    state = {name: x.new_zeros(1, *x.shape[1:]) for name, x in like.items()}
    positions, logits = torch.arange(length, dtype=torch.int32), []
    with torch.compiler.set_stance("force_eager"):
        expected = model(input_ids=tokens, use_cache=False, return_dict=True).logits[0, _PROMPT:].float()
        state |= entries.prefill(state, tokens[:, :_PROMPT].int(), user=positions[0], chunk=positions[0])[1]
        for position in range(_PROMPT, length):
            state |= entries.decode(state, tokens[:, position].int(), positions[position, None])[1]
            logits.append(state[LOGITS][0].float())
    error = ((torch.stack(logits) - expected).std(-1) / expected.std(-1)).median()  # one token may change its experts
    if error > _MOST_ERROR:
        raise CompileError(f"with a cache of a fixed length its logits are off by {error:.0%} of their spread")
