"""One run of a program as a graph without loops or branches, any part of which can be computed again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ttc.compiler.accuracy.reference import REDUCE_PRECISION, compute, has_reference
from ttc.dialects import ttir
from ttc.hardware.errors import CompileError
from ttc.hardware.mesh import Mesh
from ttc.hardware.program import Barrier, HostOp, Operation, Region, Value
from ttc.hardware.walker import Walker


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One result of one execution of an op. An argument of the program has no op."""

    order: int
    value: Value
    execution: int = 0  # how many times the op has run before
    op: Operation | None = None
    inputs: tuple[Node, ...] = ()

    @property
    def name(self) -> str:
        return self.op.name if self.op else ""

    @property
    def location(self) -> str:
        return self.op.location if self.op else ""


Values = Mapping[Node, np.ndarray]  # each array has a first dimension for the chips


class Tape(Walker[Node]):
    has_values = True

    def __init__(
        self,
        region: Region,
        inputs: Sequence[np.ndarray],
        mesh: Mesh,
        dictate: Callable[[Node], np.ndarray | None] = lambda node: None,
    ) -> None:
        """Loops and branches go as the reference decides, unless `dictate` gives the value that they depend on."""
        super().__init__()
        self.mesh, self._dictate = mesh, dictate
        self.nodes = [Node(order, value) for order, value in enumerate(region.arguments)]
        self.inputs: Values = dict(zip(self.nodes, inputs))
        self.executions: Counter[int] = Counter()  # by value id
        self.decisions: list[tuple[Operation, int]] = []
        self._decided = dict(self.inputs)
        self.outputs = self.run(region, list(self.nodes))
        del self._decided

    def step(self, op: Operation, inputs: list[Node]) -> list[Node]:
        if isinstance(op, Barrier):
            return inputs
        if not has_reference(op.name):
            raise CompileError(
                f"there is no reference for '{op.name}'", location=op.location, remedy="Check the model's StableHLO."
            )
        if op.name == ttir.Where.name and _ends_reduce_precision(*inputs):
            op = HostOp(REDUCE_PRECISION, op.operands, {}, results=op.results, location=op.location)
        first = len(self.nodes)
        for value in op.results:
            # An empty result needs nothing. It may be the token of a callback, which is then not run again.
            needed = tuple(inputs) if value.spec.size else ()
            self.nodes.append(Node(len(self.nodes), value, self.executions[value.id], op, needed))
            self.executions[value.id] += 1
        return self.nodes[first:]

    def decide(self, op: Operation, value: Value, node: Node) -> int:
        array = self._dictate(node)
        if array is None:
            self._decided.update(self.walk([node], self._decided))
            array = self._decided[node]
        self.decisions.append((op, int(array.flat[0])))
        return self.decisions[-1][1]

    def walk(
        self,
        targets: Sequence[Node],
        known: Values,
        rounding: Container[Node] = (),
        substitute: Callable[[Node, np.ndarray], np.ndarray] = lambda node, array: array,
    ) -> Iterator[tuple[Node, np.ndarray]]:
        """Compute what lies between `known` and `targets`, in order. A value is dropped after its last use."""
        nodes, live = between(known, targets), dict[Node, np.ndarray]()
        last_user = {source: node for node in nodes for source in node.inputs}
        for node in nodes:
            assert node.op
            inputs = [live[source] if source in live else known[source] for source in node.inputs]
            array = compute(node.op, node.op.results.index(node.value), inputs, self.mesh, rounds=node in rounding)
            live[node] = substitute(node, array)
            yield node, live[node]
            for source in node.inputs:
                if last_user[source] is node:
                    live.pop(source, None)

    def evaluate(self, targets: Sequence[Node], known: Values, rounding: Container[Node] = ()) -> list[np.ndarray]:
        wanted = set(targets)
        found = {node: array for node, array in self.walk(targets, known, rounding) if node in wanted}
        return [found[node] if node in found else known[node] for node in targets]


def between(known: Container[Node], targets: Sequence[Node]) -> list[Node]:
    found, pending = set(), list(targets)
    while pending:
        if (node := pending.pop()) not in found and node not in known:
            found.add(node)
            pending += node.inputs
    return sorted(found, key=lambda node: node.order)


def _ends_reduce_precision(condition: Node, kept: Node, rounded: Node) -> bool:
    """where(x != x, x, bitcast(bits)), all made from one op of the source."""
    is_nan = condition.name == ttir.NotEqual.name and condition.inputs == (kept, kept)
    return is_nan and rounded.name == ttir.Bitcast.name and rounded.location == condition.location
