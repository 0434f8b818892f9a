"""A program at any stage as a graph in Model Explorer's JSON."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ttc.hardware.estimate import estimate_program
from ttc.hardware.ops.generic import GenericOp
from ttc.hardware.ops.layouts import Deallocate
from ttc.hardware.program import LoadCached, LoadWeight, Operation, Program, Region, Value
from ttc.hardware.tensors import stored_bytes
from ttc.hardware.wording import bound_name, placement_text, size_text, time_text
from ttc.tools.profiler.calls import Call, list_calls
from ttc.tools.profiler.profile import DISCLAIMER

Json = dict[str, Any]
INPUT = "input"  # the stage before any pass
MAX_ATTRIBUTE_LETTERS = 400
_HEAT = ("#fff6e0", "#ffe3b0", "#ffc988", "#ffa966", "#ff8552")  # by an op's time, against the costliest op's
_REGION_NAMES = {"while": ("condition", "body")}


@dataclass(frozen=True)
class Stage:
    """A program as one pass left it. StableHLO has a stage for each function, and `callees` maps symbols to them."""

    name: str
    program: Program
    callees: Mapping[str, str] = field(default_factory=dict)


def graph_of(stage: Stage) -> Json:
    program = stage.program
    about = {"program": program.name, "stage": stage.name}
    calls: list[Call] = []
    if any(value.spec.on_device for op in program.main.walk() for value in op.results):
        cost = estimate_program(program)
        calls = list_calls(cost.steps)
        about |= {
            "target": program.target + f", one chip of {program.mesh}" * (program.mesh.size > 1),
            "estimated time": time_text(cost.estimated_us),
            "DRAM traffic": size_text(cost.dram_bytes),
            "times": DISCLAIMER,
        }
    else:
        about["layouts and costs"] = "none: no op is on the device at this stage"
    nodes = _Nodes(calls, stage.callees)
    nodes.function(program)
    return {"id": stage.name, "nodes": nodes.listed, "groupNodeAttributes": {"": about}}


def _pairs(facts: Mapping[str, str]) -> list[Json]:
    return [{"key": key, "value": value} for key, value in facts.items() if value]


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.size > 8:
        return f"{value.dtype}{list(value.shape)}"
    text = str(value)
    return text if len(text) <= MAX_ATTRIBUTE_LETTERS else f"{text[:MAX_ATTRIBUTE_LETTERS]}..."


def _tensor(value: Value) -> dict[str, str]:
    spec = value.spec
    facts = {"tensor_shape": str(spec)}
    return facts | {"layout": placement_text(spec), "size": size_text(stored_bytes(spec))} if spec.on_device else facts


def _costs(call: Call) -> dict[str, str]:
    if call.on_host:
        return {"runs on": "the host, whose time is not estimated"}
    return {
        "estimated time": f"{call.total_ns / 1e3:.2f} us",
        "runs": f"{call.runs}" * (call.runs != 1),
        "bound": bound_name(call.bound),
        "cores": f"{call.cost.cores or ''}",
        "DRAM traffic": size_text(call.cost.dram_bytes * call.runs),
        "FLOP": f"{call.cost.flops * call.runs:,}",
    }


def _settings(op: Operation) -> dict[str, str]:
    hidden = ("kernel", "sources") if isinstance(op, GenericOp) else ()
    facts = {name: _shown(value) for name, value in op.attributes.items() if name not in hidden}
    if isinstance(op, LoadWeight):
        return {"weight": op.weight.name, "prepared by": _shown(", ".join(op.prepared_by))}
    if isinstance(op, LoadCached):
        prepared = ", ".join(inner.name for inner in op.regions[0].operations)
        facts["prepared once by"] = textwrap.shorten(prepared, MAX_ATTRIBUTE_LETTERS)
    return facts


class _Nodes:
    def __init__(self, calls: list[Call], callees: Mapping[str, str]) -> None:
        self.listed: list[Json] = []
        self._calls, self._callees = {id(call.op): call for call in calls}, callees
        self._most_ns = max((call.total_ns for call in calls), default=0.0)
        self._makers: dict[int, tuple[str, str]] = {}  # by value: its node, and which output of it

    def function(self, program: Program) -> None:
        names = dict(enumerate(program.input_names))
        for index, value in enumerate(program.main.arguments):
            self._add(names.get(index) or f"input {index}", "", [], (value,))
        self._operations(program.main, "")
        for index, value in enumerate(program.main.results):
            self._add(f"output {index}", "", [("value", value)], ())

    def _add(self, label: str, namespace: str, inputs: list[tuple[str, Value]], results: tuple[Value, ...]) -> Json:
        name = str(len(self.listed))
        sources = [(str(slot), self._makers.get(value.id)) for slot, (_, value) in enumerate(inputs)]
        node = {
            "id": name,
            "label": label,
            "namespace": namespace,
            "incomingEdges": [
                {"sourceNodeId": source[0], "sourceNodeOutputId": source[1], "targetNodeInputId": slot}
                for slot, source in sources
                if source
            ],
            "inputsMetadata": [
                {"id": str(slot), "attrs": _pairs({"__tensor_tag": role})} for slot, (role, _) in enumerate(inputs)
            ],
            "outputsMetadata": [{"id": str(slot), "attrs": _pairs(_tensor(v))} for slot, v in enumerate(results)],
        }
        self.listed.append(node)
        self._makers.update({value.id: (name, str(slot)) for slot, value in enumerate(results)})
        return node

    def _operations(self, region: Region, namespace: str) -> None:
        for op in region.operations:
            if not isinstance(op, Deallocate):
                self._operation(op, namespace)

    def _operation(self, op: Operation, namespace: str) -> None:
        inputs = [
            (role, value)
            for role, given in op.operands.items()
            for value in (given if isinstance(given, list) else [given])
        ]
        if op.regions and not isinstance(op, LoadCached):
            kind = op.name.rpartition(".")[2]
            namespace = f"{namespace}/{kind} {len(self.listed)}".lstrip("/")
            inputs += self._regions(op, kind, namespace)
        node, call = self._add(op.name, namespace, inputs, op.results), self._calls.get(id(op))
        layouts = "; ".join(dict.fromkeys(placement_text(v.spec) for v in op.results if v.spec.on_device))
        facts = {"source": op.location, "layout": layouts, **(_costs(call) if call else {})}
        node["attrs"] = _pairs(facts) + _pairs(_settings(op))
        if call and call.total_ns:
            node["style"] = {"backgroundColor": _HEAT[round(call.total_ns / self._most_ns * (len(_HEAT) - 1))]}
        if callees := [self._callees[v] for v in op.attributes.values() if isinstance(v, str) and v in self._callees]:
            node["subgraphIds"] = callees

    def _regions(self, op: Operation, kind: str, namespace: str) -> list[tuple[str, Value]]:
        """Each is a layer that opens. Returns what they yield, which flows into the op's own node."""
        yielded = []
        for number, region in enumerate(op.regions):
            name = dict(enumerate(_REGION_NAMES.get(kind, ()))).get(number, f"region {number}")
            for index, argument in enumerate(region.arguments):
                initial = [("initial", op.inputs[index])] if kind == "while" else []
                self._add(f"argument {index}", f"{namespace}/{name}", initial, (argument,))
            self._operations(region, f"{namespace}/{name}")
            yielded += [(name, value) for value in region.results]
        return yielded
