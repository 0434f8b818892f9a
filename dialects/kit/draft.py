"""Ops that no MLIR stands behind: quick to build and rewrite, anywhere, but not to be printed."""

from collections.abc import Sequence
from typing import Any

from ttc.dialects.kit.graph import Block, Op
from ttc.hardware.tensors import TensorSpec


class _Absent:
    """Stands for every MLIR object, and ignores what is done to it."""

    def __call__(self, *arguments: Any) -> Any:
        return self

    __getattr__ = __getitem__ = __setitem__ = __call__


_ABSENT = _Absent()


class _DraftBlock(Block):
    is_draft = True

    def insert(self, handle: Any, before: Op | None) -> None:
        pass


class Draft:
    """Takes a module's place. It needs no MLIR context, so the locations of its ops are text."""

    def type_of(self, spec: TensorSpec) -> Any:
        return _ABSENT

    def new_block(self, specs: Sequence[TensorSpec], location: Any) -> Block:
        return _DraftBlock(self, _ABSENT, specs)

    def build(self, op: Op, specs: tuple[TensorSpec, ...]) -> Any:
        return _ABSENT


def amend(op: Op, attributes: dict[str, Any]) -> None:
    """Changes attributes in place, which is much quicker than `update`, of a draft's op that can have no twin."""
    assert op.block.is_draft and op.has_effects
    for name, value in attributes.items():
        setattr(op, name, value)
