"""The sizes of a transformer."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp

from ttc.hardware.errors import InputError


@dataclass(frozen=True)
class RopeScaling:
    """Llama 3's longer context: pairs that turn slowly are slowed by `factor`, and fast ones are left alone."""

    factor: float
    slow_turns: float
    """Over `original_context` positions. Between this and `fast_turns`, the slowing fades."""
    fast_turns: float
    original_context: int


@dataclass(frozen=True, kw_only=True)
class Config:
    vocabulary: int
    layers: int
    heads: int
    width: int
    context: int = 1024
    """The most positions."""
    kv_heads: int | None = None
    """Fewer than `heads` gives grouped-query attention."""
    head_size: int | None = None
    hidden: int | None = None
    """The width inside the MLP."""
    dropout: float = 0.0
    norm_epsilon: float = 1e-5
    rope_theta: float = 10_000.0
    rope_scaling: RopeScaling | None = None
    tie_embeddings: bool = True
    gradient_checkpointing: bool = False
    """The backward pass computes each block again, and so keeps only the blocks' inputs."""
    dtype: Any = jnp.float32
    """Of the computation. Parameters are made in float32."""

    def __post_init__(self) -> None:
        for name in ("vocabulary", "layers", "heads", "width", "context", "kv_heads", "head_size", "hidden"):
            if (size := getattr(self, name)) is not None and size < 1:
                raise InputError(f"{name} is {size}", remedy="It must be at least 1.")
        if self.head_size is None and self.width % self.heads:
            raise InputError(
                f"a width of {self.width} cannot be split into {self.heads} heads",
                remedy="Make width a multiple of heads.",
            )
        if self.heads % self.groups:
            raise InputError(
                f"{self.heads} heads cannot share {self.kv_heads} key and value heads",
                remedy="Make heads a multiple of kv_heads.",
            )
        if not 0 <= self.dropout < 1:
            raise InputError(f"dropout is {self.dropout}", remedy="It must be at least 0 and less than 1.")

    @property
    def groups(self) -> int:
        """How many key and value heads there are."""
        return self.kv_heads or self.heads

    @property
    def head_width(self) -> int:
        return self.head_size or self.width // self.heads
