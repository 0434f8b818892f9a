"""A model's weights by name, as NumPy arrays that share its memory."""

from collections.abc import Iterator, Mapping
from typing import Any

import ml_dtypes
import numpy as np
import torch

from ttc.frontends.torch import arrays
from ttc.models.llm.tracing.ternary import TernaryLinear

_TABLE_TYPES = (torch.bool, torch.int64)


class Weights(Mapping[str, np.ndarray]):
    """A tensor that the model has under several names, such as a tied embedding, has only its first one here."""

    def __init__(self, model: Any) -> None:
        self.model = model
        saved = {name: x for name, x in model.state_dict(keep_vars=True).items() if x.dtype not in _TABLE_TYPES}
        self._names = {id(tensor): name for name, tensor in reversed(saved.items())}
        self._tensors = {name: tensor for name, tensor in saved.items() if self._names[id(tensor)] == name}
        self.ternary = {f"{name}.signs": x for name, x in model.named_modules() if isinstance(x, TernaryLinear)}

    def name_of(self, tensor: torch.Tensor) -> str | None:
        """None for a table, such as one that the model computes rather than loads. It becomes a constant."""
        return self._names.get(id(tensor))

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(tensor.shape) for name, tensor in self._tensors.items()}

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self.ternary:
            return self.ternary[name].find_signs().to(torch.int8).numpy().astype(ml_dtypes.int2)
        return arrays.to_numpy(self._tensors[name])

    def __contains__(self, name: object) -> bool:
        return name in self._tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)
