"""Says why an op loses accuracy, and what helps."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from ttc.compiler.accuracy.metrics import relative_error
from ttc.compiler.accuracy.reference import REDUCE_PRECISION, wide_type
from ttc.compiler.accuracy.report import Finding
from ttc.compiler.accuracy.search import LARGE_SHARE, Search, Suspect, leaps, share_of
from ttc.compiler.accuracy.tape import Node, between
from ttc.compiler.options import Options
from ttc.dialects import ttir
from ttc.hardware import dtypes, formats
from ttc.hardware.values.matrix_unit import LEFT_BITS, RIGHT_BITS

_PRODUCTS = (ttir.Matmul.name, ttir.Linear.name, ttir.Conv2d.name, ttir.Attention.name)
_SUMS = (
    ttir.Add.name,
    ttir.Subtract.name,
    ttir.Sum.name,
    ttir.Mean.name,
    ttir.Cumsum.name,
    ttir.LayerNorm.name,
    *_PRODUCTS,
)
_BLOCK_FLOAT_OPTIONS = ("enable_bfp8_conversion", "experimental_enable_weight_bfp8_conversion")
_EXPLAINED = 0.8  # a guess at an op's rounding is right if it leaves less than this part of the op's error
_MANY_ROUNDINGS = 16  # a sum or a function rounds many times, and may be this much worse than one rounding
_MAGNIFIED = 8


@dataclass(frozen=True)
class Trial:
    """The outcome of compiling and running with other options."""

    share: float  # of the error that is left
    score: float  # of the worst output


@dataclass(frozen=True)
class _Change:
    kind: str
    cause: str
    options: dict[str, Any]


class Diagnosis:
    """One op of the device may stand for many of the source: a fused layer, a kernel, or work on its weights."""

    def __init__(self, suspect: Suspect, search: Search) -> None:
        self._suspect, self._search, self._tape, self._last = suspect, search, search.tape, suspect.node
        self._known = {**self._tape.inputs, **search.on_device}
        del self._known[self._last]
        self._fused = between(self._known, [self._last])
        self._product = next((node for node in reversed(self._fused) if node.name in _PRODUCTS), None)
        self._got, self._exact = search.on_device[self._last], self._evaluate(self._last)

    def finding(self, options: Options, attempt: Callable[[Options], Trial | None]) -> Finding:
        costliest, share = self._roundings()
        if rounded := next((node for node in (*costliest, self._last) if self._is_explained_by({node})), None):
            return self._blame_type(rounded)
        if costliest and self._is_explained_by(set(self._fused)):
            return self._blame_type(costliest[0])
        # The mildest come first: fusing nothing also drops block floats.
        precisions = list(_precision_changes(options)) if self._product else []
        for changes in (precisions, *([change] for change in _fusion_changes(options))):
            trials = [(attempt(dataclasses.replace(options, **change.options)), change) for change in changes]
            enough = 1 - max(self._suspect.share, LARGE_SHARE) / 2
            if helpful := [(trial, change) for trial, change in trials if trial and trial.share <= enough]:
                return self._recommend(*min(helpful, key=lambda pair: pair[0].share))
        if self._product and self._short_operands_explain(self._product):
            return self._finding(
                self._product,
                "fidelity",
                f"the matrix unit reads at most {LEFT_BITS} of a float32's 23 mantissa bits, even at HiFi4"
                + self._magnification(),
                "Take any large common offset out of the operands first. Or split each into a bfloat16 part and "
                "the rest, and add up the products of the parts.",
            )
        if costliest and share >= _MANY_ROUNDINGS**-2:
            return self._blame_type(costliest[0])
        return self._finding(
            self._last,
            "device",
            f"it is less exact than its type, and no option changes that{self._magnification()}",
            "Compute it in a wider type; float64 runs on the host. If the error is large, please report it.",
        )

    def _finding(self, node: Node, kind: str, cause: str, remedy: str) -> Finding:
        alike, suspect = self._alike(node), self._suspect
        execution = (alike.index(node) + 1, len(alike))
        return Finding(_name(node), node.location, kind, cause, remedy, suspect.own_error, suspect.share, execution)

    def _alike(self, node: Node) -> list[Node]:
        """The same result of the same op of the source, each time that it runs."""

        def key(node: Node) -> object:
            return _name(node), node.location, node.value.spec.dtype, node.op and node.op.results.index(node.value)

        return [other for other in self._tape.nodes if other.location == node.location and key(other) == key(node)]

    def _evaluate(self, node: Node, rounding: Container[Node] = ()) -> np.ndarray:
        return self._tape.evaluate([node], self._known, rounding)[0]

    def _roundings(self) -> tuple[list[Node], float]:
        """The ops whose rounding to their own types costs the most, and the share of the error that all would make."""
        floats = [node for node in self._fused if wide_type(node.value.spec.dtype) != node.value.spec.dtype]

        @functools.cache
        def level(count: int) -> float:
            error = relative_error(self._evaluate(self._last, set(floats[:count])), self._exact)
            return share_of(error, self._suspect.own_error)

        steps = sorted(leaps(level, 0, len(floats)), key=lambda step: level(step) - level(step + 1))
        return [floats[step] for step in steps], level(len(floats))

    def _is_explained_by(self, rounding: Container[Node]) -> bool:
        return relative_error(self._got, self._evaluate(self._last, rounding)) < _EXPLAINED * self._suspect.own_error

    def _blame_type(self, node: Node) -> Finding:
        cause, remedy = _about_rounding(node, relative_error(self._evaluate(node, {node}), self._evaluate(node)))
        finding = self._finding(node, "type", cause + self._magnification(node), remedy)
        alike = self._alike(node)
        if len(set(alike).intersection(self._fused)) > 1:  # they share the error of one op of the device
            alone = relative_error(self._evaluate(self._last, {node}), self._exact)
            finding = dataclasses.replace(finding, share=finding.share * share_of(alone, self._suspect.own_error))
        if finding.share < 1 / 2 and len(alike) > 1:
            share = self._search.share_in(self._tape.evaluate(self._search.targets, self._tape.inputs, set(alike)))
            if share >= max(LARGE_SHARE, 2 * finding.share):
                return dataclasses.replace(finding, share=share, execution=(0, len(alike)))
        if finding.share >= LARGE_SHARE:
            return finding
        if node.value.spec.dtype != "float32":
            remedy = "Mending this op alone will not do: compute the model, or its longest chains, in float32."
        return dataclasses.replace(finding, remedy=remedy)

    def _recommend(self, trial: Trial, change: _Change) -> Finding:
        settings = (f"{name}={'false' if value is False else value}" for name, value in change.options.items())
        remedy = f"Set {' and '.join(settings)}. That was tried, and the lowest score is then {trial.score:.6f}."
        node = self._product if self._product and change.kind != "fusion" else self._last
        return self._finding(node, change.kind, change.cause, remedy)

    def _short_operands_explain(self, product: Node) -> bool:
        """Only by size, since the compiler may swap the operands or fold a factor into one."""
        short = {
            operand: formats.truncated(self._evaluate(operand).astype(np.float32), RIGHT_BITS)
            for operand in product.inputs[:2]
        }
        (result,) = self._tape.evaluate([self._last], {**self._known, **short})
        return relative_error(result, self._exact) >= self._suspect.own_error / 4

    def _magnification(self, rounded: Node | None = None) -> str:
        """Names the later op that makes a small error large, if there is one."""
        tape, targets = self._tape, self._search.targets
        if rounded:
            disturbed = tape.walk(targets, tape.inputs, {rounded})
        elif dtypes.is_float(self._last.value.spec.dtype):
            fault = self._got - self._exact
            disturbed = tape.walk(targets, tape.inputs, (), lambda node, x: x + fault if node is self._last else x)
        else:
            return ""
        errors: dict[Node, float] = {}
        growths: dict[Node, float] = {}
        for (node, wanted), (_, got) in zip(tape.walk(targets, tape.inputs), disturbed):
            if node.order >= (rounded or self._last).order and dtypes.is_float(node.value.spec.dtype):
                errors[node] = relative_error(got, wanted)
                inherited = max((errors.get(source, 0.0) for source in node.inputs), default=0.0)
                if inherited and math.isfinite(errors[node]):
                    growths[node] = errors[node] / inherited
        worst = max(growths, key=growths.__getitem__, default=None)
        if worst is None or growths[worst] < _MAGNIFIED:
            return ""
        how = ", as nearly equal numbers cancel" if worst.name in _SUMS else ""
        return f"; the {_name(worst)} at {worst.location or '?'} makes that {growths[worst]:.0f} times larger{how}"


def _name(node: Node) -> str:
    return str(node.op.attributes.get("target", node.name.removeprefix("ttir."))) if node.op else ""


def _about_rounding(node: Node, error: float) -> tuple[str, str]:
    """A cause and a remedy."""
    if node.name == REDUCE_PRECISION:
        return "it drops bits of each value", "Keep more bits, or leave it out."
    dtype = node.value.spec.dtype
    info, is_widest = ml_dtypes.finfo(dtypes.numpy_dtype(dtype)), dtype in ("float32", "complex64")
    if error > float(info.eps) and node.name != ttir.CustomCall.name:
        cause = f"its values leave the range of {dtype}, {float(info.tiny):.3g} to {float(info.max):.3g}"
        if is_widest or dtype == "bfloat16":
            return cause, "Scale the values into range first; before exp, subtract the maximum."
        return cause, "Use bfloat16 or float32 here, or scale the values into range."
    cause = f"it rounds to {dtype}, which has {info.nmant + 1} significant bits"
    if is_widest:
        return cause, "Rearrange the formula so that nothing large cancels, or use float64, which runs on the host."
    if node.name == ttir.Typecast.name:
        return cause, "Drop the cast, or cast to a wider type."
    return cause, "Cast its operands to float32, and keep that type for as long as the values need it."


def _precision_changes(options: Options) -> Iterator[_Change]:
    if options.math_fidelity not in ("auto", "HiFi4"):
        cause = f"at {options.math_fidelity} the matrix unit skips the low bits of its operands"
        yield _Change("fidelity", cause, {"math_fidelity": "HiFi4"})
    if chosen := [name for name in _BLOCK_FLOAT_OPTIONS if getattr(options, name)]:
        cause = "an operand is bfloat8_b, in which 16 neighbours share the exponent of the largest"
        yield _Change("block float", cause, dict.fromkeys(chosen, False))
    if options.weight_formats:
        cause = "weight_formats rounds a weight; in a block float, 16 neighbours share the exponent of the largest"
        yield _Change("block float", cause, {"weight_formats": "*=exact"})


def _fusion_changes(options: Options) -> Iterator[_Change]:
    cause = "the fused op that ends here is less exact than its parts"
    if options.optimization_level and options.enable_layer_fusion:
        yield _Change("fusion", cause, {"enable_layer_fusion": False})
    if options.optimization_level:
        yield _Change("fusion", cause, {"optimization_level": 0})
