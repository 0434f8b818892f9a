"""A cache for transformers' models in which each user has a place, and a position of their own."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import cache_utils

from ttc.hardware.errors import CompileError
from ttc.models.llm.tracing import ops

_KEY_KINDS = ("full_attention", "sliding_attention", "chunked_attention")  # the last two differ only in their masks
_RECURRENT_KINDS = ("conv", "linear_attention")
_HYBRID_KINDS = ("hybrid", "hybrid_sliding")


@dataclass
class Places:
    """The state as one call sees it. The call is for a chunk of `user`'s prompt, or for a token of every user.

    A state that is not given starts as zeros, which is how a first call finds out what the model keeps.
    """

    given: dict[str, Tensor]
    positions: Tensor  # [rows, tokens]
    cache_length: int
    user: Tensor | None = None
    start: Tensor | None = None
    updated: dict[str, Tensor] = field(default_factory=dict)
    recurrent: dict[str, Tensor] = field(default_factory=dict)  # the model may change these in place

    def extend(self, name: str, new: Tensor) -> Tensor:
        if new.dim() != 4 or (new.shape[0], new.shape[2]) != self.positions.shape or name in self.updated:
            raise CompileError(f"it does not cache one key and one value for each token, in {name}")
        old = self.given.get(name)
        old = new.new_zeros(*new.shape[:2], self.cache_length, new.shape[3]) if old is None else old
        if self.user is None:
            self.updated[name] = ops.append(old, new, self.positions[:, 0])
            return self.updated[name]
        self.updated[name] = ops.fill(old, new, self.user, self.start)
        return ops.part_of(self.updated[name], self.user)

    def recall(self, name: str) -> Tensor | None:
        if name in self.given and name not in self.recurrent:
            whole = self.given[name]
            self.recurrent[name] = whole.clone() if self.user is None else ops.part_of(whole, self.user)
        return self.recurrent.get(name)

    def new_state(self) -> dict[str, Tensor]:
        return self.updated | {
            name: new if self.user is None else ops.fill(self.given[name], new, self.user, None)
            for name, new in self.recurrent.items()
        }


class _Keys(cache_utils.CacheLayerMixin):
    is_compileable, is_sliding = True, False

    def __init__(self, places: Places, name: str) -> None:
        cache_utils.CacheLayerMixin.__init__(self)
        self._places, self._name, self.is_initialized = places, name, True

    def lazy_initialization(self, *states: Any, **named: Any) -> None:
        pass

    def update(self, key_states: Tensor, value_states: Tensor, *rest: Any, **named: Any) -> tuple[Tensor, Tensor]:
        self.keys = self._places.extend(f"{self._name}.keys", key_states)
        self.values = self._places.extend(f"{self._name}.values", value_states)
        return self.keys, self.values

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self._places.cache_length, 0

    def get_seq_length(self) -> Tensor:
        return ops.shared_position(self._places.positions)

    def get_max_length(self) -> int:
        return self._places.cache_length


class _Recurrent(cache_utils.LinearAttentionLayer):
    """A new user's state is zeros, which such layers read as no past."""

    def __init__(self, places: Places, name: str, number_of_states: int) -> None:
        cache_utils.LinearAttentionLayer.__init__(self, number_of_states)
        self._places, self._name = places, name
        for index in range(number_of_states):
            self.conv_states[index] = conv = places.recall(f"{name}.conv.{index}")
            self.recurrent_states[index] = places.recall(f"{name}.recurrent.{index}")
            self.has_previous_state[index] = bool(places.given)
            self.conv_kernel_size[index] = None if conv is None else conv.shape[-1]

    def update_conv_state(
        self, conv_states: Tensor, state_idx: int = 0, conv_kernel_size: int | None = None, **named: Any
    ) -> Tensor:
        old = self.conv_states[state_idx]
        if old is None:
            old = conv_states.new_zeros(*conv_states.shape[:-1], conv_kernel_size or conv_states.shape[-1])
        whole = torch.cat([old, conv_states], -1)
        self.conv_states[state_idx] = self._keep(f"conv.{state_idx}", whole[..., -old.shape[-1] :].clone())
        return whole

    def update_recurrent_state(self, recurrent_states: Tensor, state_idx: int = 0, **named: Any) -> Tensor:
        self.recurrent_states[state_idx] = self._keep(f"recurrent.{state_idx}", recurrent_states)
        return self.recurrent_states[state_idx]

    def get_seq_length(self) -> Tensor:
        return ops.shared_position(self._places.positions)

    def increase_count(self, state_idx: int) -> None:
        pass

    def _keep(self, kind: str, new: Tensor) -> Tensor:
        name = f"{self._name}.{kind}"
        self._places.recurrent[name] = new.to(self._places.given.get(name, new).dtype)
        return self._places.recurrent[name]


class _Hybrid(_Keys, _Recurrent):
    def __init__(self, places: Places, name: str, number_of_states: int) -> None:
        _Recurrent.__init__(self, places, name, number_of_states)
        _Keys.__init__(self, places, name)


def cache_on(places: Places, config: Any) -> cache_utils.Cache:
    kinds, settings = cache_utils.get_layer_types_and_kwargs(config.get_text_config(decoder=True))
    return cache_utils.Cache([_layer(places, f"cache.{n}", *layer) for n, layer in enumerate(zip(kinds, settings))])


def is_recurrent(cache: cache_utils.Cache) -> bool:
    return any(isinstance(layer, _Recurrent) for layer in cache.layers)


def _layer(places: Places, name: str, kind: str, settings: dict[str, Any]) -> Any:
    if kind in _KEY_KINDS:
        return _Keys(places, name)
    if kind in _RECURRENT_KINDS + _HYBRID_KINDS:
        return (_Hybrid if kind in _HYBRID_KINDS else _Recurrent)(places, name, settings["number_of_states"])
    if kind == "dummy":
        return cache_utils.DummyLayer()
    raise CompileError(f"it has layers of the type '{kind}', whose cache ttc cannot keep for each user")
