"""Takes a program's ops in the order in which they run, through its loops and branches."""

import abc
import itertools
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from ttc.hardware.errors import TtcError
from ttc.hardware.ops.layouts import Deallocate
from ttc.hardware.program import Case, Operation, Region, Value, While

T = TypeVar("T")
WALKED = (While, Case, Deallocate)  # the ops that never reach `step`


class Walker(abc.ABC, Generic[T]):
    """Keeps a T for each value until the program frees it: a tensor, its place in memory, or its name in a script."""

    has_values = False  # without values to decide by, each loop body and each branch is taken once

    def __init__(self) -> None:
        self.values: dict[int, T] = {}

    @abc.abstractmethod
    def step(self, op: Operation, inputs: list[T]) -> Sequence[T]:
        """The results of an op that is not a loop, a branch or a deallocation."""

    def decide(self, op: Operation, value: Value, held: T) -> int:
        """The number in a loop's predicate or a branch's index. Only a walker that has values is asked."""
        raise NotImplementedError

    def run(self, region: Region, arguments: list[T]) -> list[T]:
        """Empties `arguments`, so that a deallocation in the region drops the last reference."""
        values, value_of = self.values, self.values.__getitem__
        values.update(zip([value.id for value in region.arguments], arguments))
        arguments.clear()
        for op, input_ids, result_ids in region.steps:
            try:
                if (kind := type(op)) is Deallocate:
                    self.free(input_ids[0])
                elif kind is not While and kind is not Case:
                    values.update(zip(result_ids, self.step(op, [*map(value_of, input_ids)])))
                else:
                    take: Any = self.loop if isinstance(op, While) else self.branch
                    values.update(zip(result_ids, take(op, [values[each] for each in input_ids])))
            except TtcError as error:
                error.location = error.location or op.location
                raise
        results = [values[value.id] for value in region.results]
        for value in (*region.arguments, *region.own_results):
            values.pop(value.id, None)
        return results

    def free(self, value_id: int) -> None:
        del self.values[value_id]

    def loop(self, op: While, carried: list[T]) -> Sequence[T]:
        (condition, body), trips = op.regions, op.trip_count
        if not self.has_values:
            if trips is None:
                self.run(condition, list(carried))
            return self.run(body, carried)
        for _ in itertools.count() if trips is None else range(trips):
            if trips is None and not self.decide(op, condition.results[0], self.run(condition, list(carried))[0]):
                break
            carried = self.run(body, carried)
        return carried

    def branch(self, op: Operation, inputs: list[T]) -> Sequence[T]:
        """An index that is out of range takes the last branch."""
        *others, last = op.regions
        if not self.has_values:
            for region in others:
                self.run(region, [])
            return self.run(last, [])
        index = self.decide(op, op.inputs[0], inputs[0])
        return self.run(others[index] if 0 <= index < len(others) else last, [])
