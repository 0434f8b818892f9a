"""Which results of a graph the program computes, and how they become the tensors that PyTorch expects."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ttc.frontends.torch.steps import Trace, is_constant


class Results:
    """A result that is a view of an input or of another result stays one, and costs the device nothing."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._views = {id(x): step for step in trace.steps if step.op.is_view for x in step.results}
        self._inputs = {id(x) for x in trace.inputs}
        returned = {id(x): x for x in trace.outputs if isinstance(x, torch.Tensor) and not is_constant(x)}
        self._own = {
            key: x for key, x in returned.items() if key not in self._inputs and not self._is_view(x, returned)
        }
        self.updated = tuple(trace.updates)  # positions of inputs, whose new values are the program's first results
        self.computed = (*trace.updates.values(), *self._own.values())

    def _is_view(self, x: torch.Tensor, returned: dict[int, torch.Tensor]) -> bool:
        while step := self._views.get(id(x)):
            x = step.args[0]
            if id(x) in self._inputs or id(x) in returned:
                return True
        return False

    def assemble(self, inputs: Sequence[torch.Tensor], values: Sequence[torch.Tensor]) -> list[Any]:
        known = dict(zip(map(id, self._trace.inputs), inputs))
        known.update((key, _laid_out(value, like)) for (key, like), value in zip(self._own.items(), values))
        return [self._real(x, known) if isinstance(x, torch.Tensor) else x for x in self._trace.outputs]

    def _real(self, x: torch.Tensor, known: dict[int, torch.Tensor]) -> torch.Tensor:
        if id(x) not in known and is_constant(x):
            known[id(x)] = x.clone()
        elif id(x) not in known:
            step = self._views[id(x)]
            views = step.op(self._real(step.args[0], known), *step.args[1:], **step.kwargs)
            known.update(zip(map(id, step.results), pytree.tree_leaves(views)))
        return known[id(x)]


def _laid_out(values: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """A copy with the type and the order in memory that eager PyTorch gives, on which the caller's views rely."""
    order = sorted(range(like.dim()), key=lambda dimension: -like.stride(dimension))
    return torch.empty_permuted(like.shape, order, dtype=like.dtype).copy_(values)
