"""Writes a placement into the IR."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from ttc.dialects import ttnn
from ttc.dialects.kit import Tensor
from ttc.passes.placement.configure import configure
from ttc.passes.placement.flow import Flow
from ttc.passes.placement.search import Step


def commit(flow: Flow, steps: Sequence[Step]) -> None:
    homes: dict[Hashable, Tensor] = {}  # the copy that has taken a storage's place
    for step in steps:
        op, given = step.op, list(step.op.operands)
        names = [flow.storage_of.get(tensor) or tensor for tensor in given]
        lent: dict[Hashable, Tensor] = {}
        with op.before():
            for storage, _ in step.evicted:
                homes[storage] = ttnn.ToMemoryConfig(homes.get(storage, storage.root))
            for move in step.way.moves:
                name, tensor = names[move.operand], given[move.operand]
                copy = ttnn.ToMemoryConfig(homes.get(name, tensor)).place(move.memory)
                (homes if move.is_final else lent)[name] = copy
            for tensor, name in dict(zip(given, names)).items():
                if home := lent.get(name) or homes.get(name):
                    op.swap_operand(tensor, _viewed_like(home, tensor))
        for result, memory in zip(op.results, step.way.results):
            if result.spec.memory != memory:
                result.place(memory)
    for step in reversed(steps):
        if isinstance(step.op, ttnn.Reshape) and not step.op.is_used:
            step.op.erase()
        else:
            configure(step.op, step.option)


def _viewed_like(home: Tensor, tensor: Tensor) -> Tensor:
    return home if home.shape == tensor.shape else ttnn.Reshape(home, tensor.shape).place(home.spec.memory)
