"""Which results of a graph the program computes, and how they become the tensors that PyTorch expects."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ttc.frontends.torch.steps import Trace, is_constant
from ttc.runtime.buffer import Buffer

Wrap = Callable[[Buffer, torch.Tensor], torch.Tensor]  # makes a result like the one that eager PyTorch gives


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

    def assemble(self, inputs: Sequence[torch.Tensor], buffers: Sequence[Buffer], wrap: Wrap) -> list[Any]:
        known = dict(zip(map(id, self._trace.inputs), inputs))
        known.update((key, wrap(buffer, like)) for (key, like), buffer in zip(self._own.items(), buffers))
        return [self._real(x, known) if isinstance(x, torch.Tensor) else x for x in self._trace.outputs]

    def _real(self, x: torch.Tensor, known: dict[int, torch.Tensor]) -> torch.Tensor:
        if id(x) not in known and is_constant(x):
            known[id(x)] = x.clone()
        elif id(x) not in known:
            step = self._views[id(x)]
            views = step.op(self._real(step.args[0], known), *step.args[1:], **step.kwargs)
            known.update(zip(map(id, step.results), pytree.tree_leaves(views)))
        return known[id(x)]
