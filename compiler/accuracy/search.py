"""Finds the ops whose own error reaches the outputs.

Take the device's values up to some op, and compute the rest in float64. The outputs' error grows as that op moves
from the start of the program to its end, and it leaps at an op that loses accuracy, however small the op's own error
and however much it inherits. Bisection finds the leaps.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ttc.compiler.accuracy.metrics import relative_error
from ttc.compiler.accuracy.tape import Node, Tape, Values

LARGE_SHARE = 0.2  # of the outputs' squared error
_WORST_TRIED = 2
_OVERSHOOT = 3


@dataclass(frozen=True)
class Suspect:
    node: Node
    own_error: float
    share: float
    is_undone: bool  # later ops take most of its error out again, as in a compensated sum


def own_errors(tape: Tape, on_device: Values) -> dict[Node, float]:
    """Of each value that the device has, against float64 on the device's own operands."""
    errors = {}

    def substitute(node: Node, exact: np.ndarray) -> np.ndarray:
        if node not in on_device:
            return exact
        errors[node] = relative_error(on_device[node], exact)
        return on_device[node]

    for _ in tape.walk(tape.outputs, tape.inputs, substitute=substitute):
        pass
    return errors


def share_of(error: float, total: float) -> float:
    """Independent errors add up in their squares."""
    return 1.0 if error >= total else (error / total) ** 2


def leaps(level: Callable[[int], float], low: int, high: int) -> list[int]:
    """The steps in [low, high) at which `level` rises by a large share; failing that, one of its larger steps."""
    if high - low <= 1:
        return list(range(low, high))
    middle = (low + high) // 2
    halves = sorted([(low, middle), (middle, high)], key=lambda half: level(half[0]) - level(half[1]))
    is_other_large = level(halves[1][1]) - level(halves[1][0]) >= LARGE_SHARE
    return [step for half in halves[: 1 + is_other_large] for step in leaps(level, *half)]


class Search:
    """For the cause of the error in the outputs whose references are given, by position."""

    def __init__(
        self,
        tape: Tape,
        on_device: Values,
        errors: Mapping[Node, float],
        references: Mapping[int, np.ndarray],
        distance: Callable[[np.ndarray, np.ndarray], float],
    ) -> None:
        self.tape, self.on_device, self._errors, self._references = tape, on_device, errors, references
        self._distance = distance
        self.targets = [tape.outputs[index] for index in references]
        self._inexact = [node for node, error in errors.items() if error > 0]
        known = {**tape.inputs, **on_device}
        self._totals = self._errors_in(tape.evaluate(self.targets, known))
        self._errors_with = functools.cache(self._errors_with_first)

    def share_in(self, outputs: Sequence[np.ndarray]) -> float:
        """The part of the device's error that these values of the targets have."""
        return self._share(self._errors_in(outputs))

    def _errors_in(self, outputs: Sequence[np.ndarray]) -> list[float]:
        return list(map(self._distance, outputs, self._references.values()))

    def _share(self, errors: Sequence[float]) -> float:
        return float(np.mean(list(map(share_of, errors, self._totals))))

    def share_without_errors(self) -> float:
        """What is left with every op exact: the work of loops and branches that went another way."""
        return self.share_in(self.tape.evaluate(self.targets, self.tape.inputs))

    def _errors_with_first(self, count: int) -> list[float]:
        """Of the targets, with the errors of the first `count` inexact ops alone."""
        if count == len(self._inexact):
            return self._totals
        end = self._inexact[count].order
        earlier = {node: array for node, array in self.on_device.items() if node.order < end}
        return self._errors_in(self.tape.evaluate(self.targets, {**self.tape.inputs, **earlier}))

    def _level(self, count: int) -> float:
        return self._share(self._errors_with(count))

    def _suspect(self, position: int) -> Suspect:
        node, share = self._inexact[position], self._level(position + 1) - self._level(position)
        pairs = zip(self._errors_with(position + 1), self._totals)
        return Suspect(node, self._errors[node], share, all(error > _OVERSHOOT * total for error, total in pairs))

    def suspects(self) -> list[Suspect]:
        """The ops with a large share; where there is none, the largest that turned up."""
        worst = sorted(self._inexact, key=self._errors.__getitem__, reverse=True)[:_WORST_TRIED]
        positions = {*leaps(self._level, 0, len(self._inexact)), *map(self._inexact.index, worst)}
        found = sorted(map(self._suspect, sorted(positions)), key=lambda suspect: -suspect.share)
        return [suspect for suspect in found if suspect.share >= LARGE_SHARE] or found[:1]
