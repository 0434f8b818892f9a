"""The device moves a position that is out of range into it, so token ids are checked before they get there."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from ttc.frontends.torch.steps import Origin, Trace
from ttc.runtime.errors import InputError

_KEEP_ALL_VALUES = ("view", "_unsafe_view", "clone", "alias", "unsqueeze", "squeeze", "permute", "transpose", "t")


class PositionError(InputError, IndexError):
    """Eager mode raises an IndexError."""


class Lookup(NamedTuple):
    """An input whose values choose rows of an embedding table."""

    position: int
    rows: int
    origin: Origin

    def check(self, inputs: Sequence[torch.Tensor]) -> None:
        ids = inputs[self.position]
        if (outside := ids[(ids < 0) | (ids >= self.rows)]).numel():
            raise PositionError(
                f"index {int(outside[0])} is out of range for an embedding of {self.rows} rows",
                location=self.origin.location,
                remedy="Check that the tokenizer is the model's own.",
            )


def find_lookups(trace: Trace) -> list[Lookup]:
    positions, found = {id(x): position for position, x in enumerate(trace.inputs)}, []
    for step in trace.steps:
        if step.op._opname in _KEEP_ALL_VALUES and step.op._overloadname != "dtype" and id(step.args[0]) in positions:
            positions[id(step.results[0])] = positions[id(step.args[0])]
        elif step.op._opname == "embedding" and id(step.args[1]) in positions:
            found.append(Lookup(positions[id(step.args[1])], len(step.args[0]), step.origin))
    return found
