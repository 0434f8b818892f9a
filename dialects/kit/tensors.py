"""SSA values. Each wraps its MLIR value, and keeps its type and users in Python."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from ttc.runtime.hardware.tensors import Memory, Shape, TensorSpec

if TYPE_CHECKING:
    from ttc.dialects.kit.graph import Block, Op


class Tensor:
    """An SSA value. The result of an op with one result *is* that op, so `match` sees through it."""

    spec: TensorSpec
    shape: Shape
    dtype: str
    users: list[Op]  # one entry a use
    producer: Op | None
    successor: Tensor | None = None  # what last took its place, with the same elements; `ttc check` follows these
    _value: Any

    def _adopt(self, value: Any, spec: TensorSpec, producer: Op | None) -> None:
        self._value, self.users, self.producer = value, [], producer
        self.spec, self.shape, self.dtype = spec, spec.shape, spec.dtype

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.spec.size

    @property
    def owner(self) -> Block:
        assert self.producer
        return self.producer.block

    def replace(self, new: Tensor) -> None:
        """Make every user but `new` itself take `new`."""
        self.successor = new
        for user in dict.fromkeys(self.users):
            if user is not new.producer:
                user.swap_operand(self, new)

    def place(self, memory: Memory) -> Self:
        """Put a device tensor in another memory."""
        self.spec = self.spec._replace(memory=memory)
        self._value.set_type(self.owner.module.type_of(self.spec))
        return self


class Argument(Tensor):
    def __init__(self, block: Block, index: int, value: Any, spec: TensorSpec) -> None:
        self.block, self.index = block, index
        self._adopt(value, spec, None)

    @property
    def owner(self) -> Block:
        return self.block


class Result(Tensor):
    """One result of an op that may have several."""

    __match_args__ = ("producer", "index")

    def __init__(self, producer: Op, index: int, value: Any, spec: TensorSpec) -> None:
        self.index = index
        self._adopt(value, spec, producer)
