"""Walks a graph, with its subgraphs and functions, and hands each node to its translation."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
import onnx
from onnx import AttributeProto, helper

from ttc.frontends.angles import Link, angles_in
from ttc.frontends.onnx import ops  # noqa: F401  (registers the translations)
from ttc.frontends.onnx.draws import Draws
from ttc.frontends.onnx.folding import fold
from ttc.frontends.onnx.guards import sink_guards
from ttc.frontends.onnx.node import TRANSLATIONS, Node, Translation, Value
from ttc.frontends.onnx.offsets import Offsets
from ttc.frontends.onnx.precision import Floats, Precision
from ttc.frontends.onnx.tensors import read_sparse, read_tensor
from ttc.hardware.errors import CompileError, TtcError

MAX_DEPTH = 64
SCOPE = "onnx_node_"  # JAX's name for a node's ops: this, and the node's place in `labels`
_TRIGONOMETRY, _OF_SHAPES = ("Sin", "Cos", "Tan"), ("Shape", "Size")
_LAYERS = re.compile("MatMul|Gemm|Einsum|Conv|Attention|LSTM|GRU|RNN")
_WITHOUT_EFFECT = ("consumed_inputs", "stash_type")  # formulas of several steps always compute in float32 at least


def opsets_of(holder: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {entry.domain.removeprefix("ai.onnx").lstrip("."): entry.version for entry in holder.opset_import}


@dataclass(frozen=True)
class Walker:
    name: str  # of the model, in errors
    path: Path | None
    functions: Mapping[tuple[str, str, str], onnx.FunctionProto]
    opsets: Mapping[str, int]
    precision: Precision
    labels: list[str] = field(default_factory=list)
    bound: Mapping[str, AttributeProto] = field(default_factory=dict)  # the attributes of the function's caller
    label: str = ""  # inside one of ONNX's own functions, that of the node which stands for it
    depth: int = 0
    named: dict[int, tuple[str, np.ndarray]] = field(default_factory=dict)  # the constants, by id
    offsets: Offsets = field(default_factory=Offsets)
    draws: Draws = field(default_factory=Draws)

    def run_graph(self, graph: onnx.GraphProto, outer: Mapping[str, Value], *inputs: Value) -> list[Value]:
        constants = {tensor.name: read_tensor(tensor, self.path) for tensor in graph.initializer}
        constants |= {tensor.values.name: read_sparse(tensor, self.path) for tensor in graph.sparse_initializer}
        self.named.update((id(array), (name, array)) for name, array in constants.items())
        names = [entry.name for entry in graph.input if entry.name not in constants]
        values = ChainMap(constants | dict(zip(names, inputs, strict=True)), outer)  # type: ignore[arg-type]
        return self._run(graph.node, values, [entry.name for entry in graph.output])

    def _run(self, nodes: Sequence[onnx.NodeProto], values: Any, outputs: Sequence[str]) -> list[Value]:
        if self.depth > MAX_DEPTH:
            raise CompileError(f"functions and subgraphs are nested more than {MAX_DEPTH} deep")
        nodes = _needed(sink_guards(nodes), outputs)
        angles = _angles(nodes, values) if self.precision.requested.dtype is not None else set()
        for proto in nodes:
            self.precision.keep_exact([values.get(name) for name in angles.intersection(proto.input)])
            label = self.label or f"{self.name}:{proto.name or next(filter(None, proto.output), proto.op_type)}"
            self.labels.append(label)
            try:
                inputs = [_look_up(values, name) for name in proto.input]
                with jax.named_scope(f"{SCOPE}{len(self.labels) - 1}"):
                    results = self._results(self._with_bound_attributes(proto), inputs, values, label)
                if any(proto.output[len(results) :]):
                    raise CompileError(f"'{proto.op_type}' is not supported with {len(proto.output)} outputs")
            except TtcError as error:
                error.location = error.location or label
                raise
            values.update(zip(proto.output, results))
            self._name_folded(proto.output, inputs, results)
        return [_look_up(values, name) for name in outputs]

    def _name_folded(self, names: Sequence[str], inputs: Sequence[Value], results: Sequence[Value]) -> None:
        """A matrix that is worked out from a weight goes by that weight's name."""
        weights = [self.named[id(x)][0] for x in inputs if id(x) in self.named and np.ndim(x) > 1]  # type: ignore[arg-type]
        for name, result in zip(names, results):
            if isinstance(result, np.ndarray) and result.ndim > 1 and any(result.strides):
                self.named.setdefault(id(result), ([*weights, name][0], result))

    def constants(self) -> list[tuple[str, np.ndarray]]:
        """With their names, and in the types in which the program has them."""
        converted = [*self.precision.requested.converted.values(), *self.precision.unreached.converted.values()]
        found = [(self.named[id(given)][0], array) for given, array in converted if id(given) in self.named]
        return found + [self.named[key] for key in self.named.keys() - {id(given) for given, _ in converted}]

    def _with_bound_attributes(self, proto: onnx.NodeProto) -> onnx.NodeProto:
        if not any(attribute.ref_attr_name for attribute in proto.attribute):
            return proto
        node = helper.make_node(proto.op_type, proto.input, proto.output, proto.name, domain=proto.domain)
        for attribute in proto.attribute:
            if given := self.bound.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute:
                node.attribute.append(given)
                node.attribute[-1].name = attribute.name
        return node

    def _results(self, proto: onnx.NodeProto, inputs: list[Value], values: Any, label: str) -> Sequence[Value]:
        domain = proto.domain.removeprefix("ai.onnx").lstrip(".")
        opset, op = self.opsets.get(domain, 1), f"{domain}.{proto.op_type}".lstrip(".")
        if function := self.functions.get((proto.domain, proto.op_type, proto.overload)):
            return self._call(function, proto.attribute, inputs, self.label)
        if op == "CastLike" and isinstance(inputs[-1], jax.Array):  # a constant stays one, and positions stay exact
            floats = (
                self.precision.unreached if isinstance(inputs[0], np.ndarray) else self.precision.of_node(inputs[:1])
            )
            inputs = [inputs[0], np.zeros((), floats.type_for(inputs[-1].dtype))]
        schema = _schema(proto.op_type, opset, domain)
        if op in TRANSLATIONS:
            given = {attribute.name: self._attribute(attribute, values) for attribute in proto.attribute}
            defaults = {attribute.name: self._attribute(attribute, values) for attribute in _defaults(schema)}

            def translate(operands: Sequence[Value], floats: Floats) -> Sequence[Value]:
                node = Node(proto, opset, operands, defaults | given, floats, self.offsets, self.draws)
                results = _translate(node, TRANSLATIONS[op])
                _require_all_read(node, defaults)
                return results

            def folded(operands: Sequence[Value]) -> Any:
                return fold(proto, operands, lambda: translate(operands, Floats(None)))

            if results := folded(inputs):
                self.precision.note_folded(inputs, results)
                return results
            results = translate(inputs, self.precision.of_node(inputs))
            self.offsets.note(op, inputs, next(iter(results), None), lambda operands: folded(operands)[0])
            return results
        if function := schema and _definition(schema, proto, opset, inputs):
            return self._call(function, [*_defaults(schema), *proto.attribute], inputs, label)
        raise CompileError(
            f"the op '{proto.domain + '.' if proto.domain else ''}{proto.op_type}' is not supported",
            remedy="Cut the model before this node, with onnx.utils.extract_model, and run the rest outside ttc.",
        )

    def _call(
        self, function: onnx.FunctionProto, attributes: Sequence[AttributeProto], inputs: list[Value], label: str
    ) -> list[Value]:
        inner = dataclasses.replace(
            self,
            opsets={**self.opsets, **opsets_of(function)},
            bound={attribute.name: attribute for attribute in (*function.attribute_proto, *attributes)},
            label=label,
            depth=self.depth + 1,
        )
        values = dict.fromkeys(function.input) | dict(zip(function.input, inputs))
        made = {name for node in function.node for name in node.output} | set(values)
        return inner._run(function.node, values, [name if name in made else "" for name in function.output])

    def _attribute(self, attribute: AttributeProto, values: Mapping[str, Value]) -> Any:
        match attribute.type:
            case AttributeProto.TENSOR:
                return read_tensor(attribute.t, self.path)
            case AttributeProto.SPARSE_TENSOR:
                return read_sparse(attribute.sparse_tensor, self.path)
            case AttributeProto.GRAPH:
                return functools.partial(dataclasses.replace(self, depth=self.depth + 1).run_graph, attribute.g, values)
            case AttributeProto.STRING:
                return attribute.s.decode(errors="replace")
            case AttributeProto.STRINGS:
                return [text.decode(errors="replace") for text in attribute.strings]
        return helper.get_attribute_value(attribute)


def _look_up(values: Mapping[str, Value], name: str) -> Value:
    if name and name not in values:
        raise CompileError(f"'{name}' is used before any node makes it", remedy="Check the model with onnx.checker.")
    return values[name] if name else None


def _uses(node: onnx.NodeProto) -> set[str]:
    graphs = [attribute.g for attribute in node.attribute if attribute.type == AttributeProto.GRAPH]
    inner = [name for graph in graphs for other in graph.node for name in _uses(other)]
    return {*node.input, *inner, *(entry.name for graph in graphs for entry in graph.output)} - {""}


def _angles(nodes: Sequence[onnx.NodeProto], values: Mapping[str, Value]) -> set[str]:
    if not any(node.op_type in _TRIGONOMETRY for node in nodes):
        return set()
    links = [
        Link(_uses(x), x.output, x.op_type in _TRIGONOMETRY, bool(_LAYERS.search(x.op_type)), x.op_type in _OF_SHAPES)
        for x in nodes
    ]
    return angles_in(links, [name for name, x in values.items() if not isinstance(x, np.ndarray)])


def _needed(nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[onnx.NodeProto]:
    wanted, kept = set(outputs) - {""}, []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.output):
            kept.append(node)
            wanted |= _uses(node)
    return kept[::-1]


@functools.cache
def _schema(op: str, opset: int, domain: str) -> Any:
    try:
        return onnx.defs.get_schema(op, opset, domain)
    except onnx.defs.SchemaError:
        return None


def _defaults(schema: Any) -> list[AttributeProto]:
    return [each.default_value for each in schema.attributes.values() if each.default_value.name] if schema else []


def _definition(schema: Any, proto: onnx.NodeProto, opset: int, inputs: Sequence[Value]) -> onnx.FunctionProto | None:
    """ONNX defines many ops by others."""
    if schema.has_function:
        versions = schema.function_opset_versions
        body = schema.get_function_with_opset_version(max((v for v in versions if v <= opset), default=min(versions)))
    elif schema.has_context_dependent_function:
        versions = schema.context_dependent_function_opset_versions
        version = max((v for v in versions if v <= opset), default=min(versions))
        types = [_type_of(value).SerializeToString() for value in inputs]
        body = schema.get_context_dependent_function_with_opset_version(version, proto.SerializeToString(), types)
    else:
        return None
    return onnx.FunctionProto.FromString(body) if body else None


def _type_of(value: Value) -> onnx.TypeProto:
    if isinstance(value, list):
        return helper.make_sequence_type_proto(_type_of(value[0] if value else None))
    if value is None:
        return onnx.TypeProto()
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def _translate(node: Node, translation: Translation) -> Sequence[Value]:
    try:
        operands = [node.operand(index) for index in range(len(node.inputs))[: translation.arity]]
        results = translation.function(node, *operands)
    except (TypeError, ValueError, IndexError, AttributeError, NotImplementedError, ZeroDivisionError) as error:
        arrays = [x for x in node.inputs if isinstance(x, np.ndarray | jax.Array)]
        listed = ", ".join(f"{x.dtype}{list(x.shape)}" for x in arrays)
        cause = str(error).strip().partition("\n")[0]
        raise node.refuse(f"cannot take {listed}: {cause}", "Check the shapes given for the model's inputs.") from error
    return results if isinstance(results, tuple) else (results,)


def _require_all_read(node: Node, defaults: Mapping[str, Any]) -> None:
    for name, value in node.attributes.items():
        if name not in node.read and name not in _WITHOUT_EFFECT and not np.array_equal(value, defaults.get(name)):  # type: ignore[arg-type]
            raise node.refuse(f"is not supported with the attribute {name}={value!r}")
    for index, value in enumerate(node.inputs):
        if index not in node.read and value is not None:
            raise node.refuse(f"is not supported with its input {index}, '{node.proto.input[index]}'")
