"""The arguments of an imported op, of which a model may leave out the last."""

from collections.abc import Sequence
from typing import Any


def with_defaults(given: Sequence[Any], defaults: Sequence[Any]) -> list[Any]:
    return [*given, *defaults[len(given) :]]
