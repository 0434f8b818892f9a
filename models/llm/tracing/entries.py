"""The entries of a language model's binary, as functions of PyTorch tensors."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode

from ttc.hardware.errors import CompileError
from ttc.models.llm.description import CLEAR, DECODE, SAMPLE, prefill_entry
from ttc.models.llm.tracing import ops, sampling
from ttc.models.llm.tracing.cache import Places, cache_on, is_recurrent
from ttc.models.llm.tracing.layers import layers_for

LOGITS = "logits"  # a state, so that only a step in which somebody samples pays for it
_CACHE_ARGUMENTS = ("cache", "past_key_values", "cache_params")

State = dict[str, Tensor]


class Entry(NamedTuple):
    name: str
    function: Callable[..., tuple[Sequence[Tensor], State]]  # of the state and the inputs; gives results and updates
    state: Mapping[str, Tensor]
    inputs: Mapping[str, Tensor]
    is_batched: bool = False  # the model runs for several users at once


@dataclass(frozen=True)
class Entries:
    model: Any
    users: int
    cache_length: int
    chips: int

    def find_state(self) -> tuple[State, list[str]]:
        """Tensors like those that the model keeps, with a row for each user; and the names of the recurrent ones."""
        with FakeTensorMode(allow_non_fake_inputs=True), torch.compiler.set_stance("force_eager"), torch.no_grad():
            tokens = torch.zeros(1, 1, dtype=torch.int32)
            places = Places({}, tokens, self.cache_length)
            logits = self._forward(tokens, places)
        if not (found := places.new_state()):
            raise CompileError("it keeps nothing in transformers' cache, as a causal language model does")
        found[LOGITS] = logits
        state = {name: self._like(self.users, *x.shape[1:], dtype=x.dtype) for name, x in found.items()}
        return state, list(places.recurrent)

    def all(self, state: State, recurrent: Sequence[str], prefill_lengths: Sequence[int]) -> Iterator[Entry]:
        caches = {name: tensor for name, tensor in state.items() if name != LOGITS}
        each_user = {"tokens": self._like(self.users), "positions": self._like(self.users)}
        yield Entry(DECODE, self.decode, state, each_user, is_batched=self.users > 1)
        for length in prefill_lengths:
            inputs = {"tokens": self._like(1, length), "user": self._like(), "chunk": self._like()}
            yield Entry(prefill_entry(length), self.prefill, caches, inputs)
        if recurrent:
            yield Entry(CLEAR, _clear, {name: state[name] for name in recurrent}, {"user": self._like()})
        shapes = {"sharpness": (self.users,), "floors": (self.users,), "randoms": (self.users, 2)}
        settings = {name: self._like(*shape, dtype=torch.float32) for name, shape in shapes.items()}
        yield Entry(SAMPLE, self._sample, {LOGITS: state[LOGITS]}, settings)

    def _like(self, *shape: int, dtype: torch.dtype = torch.int32) -> Tensor:
        """Its memory is never touched, and so never taken."""
        return torch.empty(shape, dtype=dtype)

    def decode(self, state: State, tokens: Tensor, positions: Tensor) -> tuple[Sequence[Tensor], State]:
        positions = positions.clamp(0, self.cache_length - 1)  # shows the compiler that each user sees some key
        places = Places(state, positions[:, None], self.cache_length)
        logits = self._forward(tokens[:, None], places)
        return [logits.argmax(-1).int()], places.new_state() | {LOGITS: logits}

    def prefill(self, state: State, tokens: Tensor, user: Tensor, chunk: Tensor) -> tuple[Sequence[Tensor], State]:
        """Gives no logits: a prompt's last token goes through `decode`, with the other users' tokens."""
        length = tokens.shape[1]
        start = chunk.clamp(0, self.cache_length // length - 1) * length  # shows the compiler where it can lie
        positions = start + torch.arange(length, dtype=torch.int32)
        places = Places(state, positions[None], self.cache_length, user, start)
        self._forward(tokens, places)
        return [], places.new_state()

    def _sample(self, state: State, **settings: Tensor) -> tuple[Sequence[Tensor], State]:
        return sampling.forward(state[LOGITS], **settings, chips=self.chips), {}

    def _forward(self, tokens: Tensor, places: Places) -> Tensor:
        known = inspect.signature(self.model.forward).parameters
        if not (cache_argument := next((name for name in _CACHE_ARGUMENTS if name in known), None)):
            raise CompileError("it takes no cache of transformers")
        arguments = {cache_argument: (cache := cache_on(places, self.model.config))}
        if "position_ids" in known:
            arguments["position_ids"] = places.positions
            if not is_recurrent(cache):  # or some models make one, as long as the cache says it is
                arguments["attention_mask"] = tokens.new_ones(len(tokens), self.cache_length)
        with layers_for(places.positions):
            return self.model(input_ids=tokens, use_cache=True, return_dict=True, **arguments).logits[:, -1]


def _clear(state: State, user: Tensor) -> tuple[Sequence[Tensor], State]:
    """For a place's next user. Keys and values need none of this: a row is hidden until its user has written it."""
    return [], {name: ops.fill(x, x.new_zeros(1, *x.shape[1:]), user, None) for name, x in state.items()}
