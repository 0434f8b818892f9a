"""Goes through a kernel's jaxpr, and describes its work to a block builder.

A value is an integer of the core, a reference, or a block that is worked out only when something takes it.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.kit.graph import located
from ttc.dialects.ttir import build
from ttc.frontends.pallas import arithmetic, blocks, loops
from ttc.frontends.pallas.refs import Ref, parts_of
from ttc.frontends.pallas.sources import line_of, refusing_at
from ttc.passes.kernels.blocks import Array, BlockBuilder, Index, Int, Unsupported
from ttc.passes.kernels.blocks.lanes import check_lanes
from ttc.passes.statics import in_order

_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat2")
_IDENTITIES = ("copy", "copy_p", "stop_gradient", "multiple_of", "max_contiguous", "name")
_SUPPORTED = "docs/pallas.md lists what a kernel may do."


@dataclasses.dataclass
class _Frame:
    values: dict[Any, Any]
    uses: Counter[Any]  # that are yet to come


def is_index(value: Any) -> bool:
    return isinstance(value, Index | int)


class Interpreter:
    def __init__(self, builder: BlockBuilder, program_id: Callable[[int], Int], programs: Callable[[int], int]) -> None:
        self.builder, self._grid = builder, {"program_id": program_id, "num_programs": programs}
        self._frames: list[_Frame] = []

    def run(self, closed: Any, arguments: Sequence[Any]) -> list[Any]:
        jaxpr = getattr(closed, "jaxpr", closed)
        if jaxpr.constvars:
            raise Unsupported("a kernel cannot hold an array", remedy="Pass it as an input.")
        takers = [
            *(set(filter(loops.is_variable, each.invars)) for each in jaxpr.eqns),
            filter(loops.is_variable, jaxpr.outvars),
        ]
        frame = _Frame(dict(zip(jaxpr.invars, arguments)), Counter(x for each in takers for x in each))
        self._frames.append(frame)
        thread, outer = self.builder.thread, self.builder.thread.location
        for x in jaxpr.invars:
            self._share(x)
        for position, equation in enumerate(jaxpr.eqns):
            thread.location = line_of(equation) or outer
            with refusing_at(thread.location), located(thread.location):
                operands = [self._value(x) for x in equation.invars]
                frame.uses.subtract(set(filter(loops.is_variable, equation.invars)))
                frame.values |= zip(
                    equation.outvars, self._apply(equation, operands, jaxpr.eqns[position + 1 : position + 3])
                )
                for x in equation.outvars:
                    self._share(x)
        thread.location, results = outer, [self._value(x) for x in jaxpr.outvars]
        self._frames.pop()
        return results

    def _share(self, variable: Any) -> None:
        frame = self._frames[-1]
        if frame.uses[variable] > 1 and isinstance(value := frame.values.get(variable), Tensor):
            blocks.settled(self.builder, value)

    def _value(self, atom: Any) -> Any:
        if loops.is_variable(atom):
            return self._frames[-1].values[atom]
        if atom.aval.shape:
            raise Unsupported("a kernel cannot hold an array", remedy="Pass it as an input.")
        number, dtype = np.asarray(atom.val).item(), str(atom.aval.dtype)
        return int(number) if dtype in ("int32", "bool") else build.full(number, (), dtype)

    def tensor(self, value: Any, atom: Any) -> Tensor:
        dtype = str(atom.aval.dtype)
        if isinstance(value, Index):
            return self.builder.ramp(value, (), (), dtype)
        return build.full(value, (), dtype) if isinstance(value, int) else value

    def _apply(self, equation: Any, operands: list[Any], following: Sequence[Any]) -> Sequence[Any]:
        name, params = equation.primitive.name, equation.params
        if name in self._grid:
            return [self._grid[name](params["axis"])]
        if name in _CALLS:
            return self.run(params.get("jaxpr") or params["call_jaxpr"], operands)
        if name in _IDENTITIES:
            return operands[:1]
        if name in ("get", "swap", "addupdate"):
            return self._access(equation, *operands)
        if name in loops.RULES:
            self.settle(operands, lambda x: True)
            return loops.RULES[name](self, equation, operands)
        if _ADDED in operands:
            return [_ADDED]
        if name in ("split", "unstack"):
            return blocks.split(self.builder, [x.aval for x in equation.outvars], operands[0], params["axis"])
        if all(map(is_index, operands)) and (index := _on_indices(equation, operands)) is not None:
            return [index]
        if not all(is_index(x) or isinstance(x, Tensor) for x in operands):
            raise Unsupported(f"a kernel cannot have '{name}'", remedy=_SUPPORTED)
        tensors, out = (
            list(map(self.tensor, operands, equation.invars)),
            equation.outvars[0].aval if equation.outvars else None,
        )
        if name == "dot_general" and (into := self._accumulator(equation, following)):
            self.settle([], lambda x: self._reads(x, into.buffer))
            blocks.dot(self.builder, out, *tensors, into=into, **params)
            return [_ADDED]
        if name in blocks.RULES:
            return [blocks.RULES[name](self.builder, out, *tensors, **params)]
        for x in tensors:
            if out and x.size < out.size and x.rank:
                blocks.settled(self.builder, x)
        if (result := arithmetic.on_blocks(name, tensors, params)) is None:
            raise Unsupported(f"a kernel cannot have '{name}'", remedy=_SUPPORTED)
        for op in in_order(result, lambda x: () if x in tensors else self.builder.values.sources(x)):
            if isinstance(op, ttir.Elementwise) and op not in tensors:
                check_lanes(op)
        return [result]

    def _accumulator(self, product: Any, following: Sequence[Any]) -> Array | None:
        """Where the next two ops are `ref[...] += product`, the matrix unit adds to the reference itself."""
        frame, (result,) = self._frames[-1], product.outvars
        if [each.primitive.name for each in following] != ["add", "swap"] or str(result.aval.dtype) != "float32":
            return None
        (add, swap), others = following, [x for x in following[0].invars if x is not result]
        if len(others) != 1 or swap.invars[1:] != add.outvars or not loops.is_variable(others[0]):
            return None
        ref, old = frame.values.get(swap.invars[0]), self.builder.values.leaves.get(frame.values.get(others[0]))  # type: ignore[arg-type]
        if not isinstance(ref, Ref) or ref.place or not isinstance(old, Array) or old.buffer != ref.whole.buffer:
            return None
        is_whole = old.shape == ref.shape == result.aval.shape == swap.outvars[0].aval.shape and len(ref.shape) == 2
        are_alone = [frame.uses[x] for x in (result, others[0], add.outvars[0], swap.outvars[0])] == [1, 1, 1, 0]
        factors = [frame.values.get(x) for x in product.invars if loops.is_variable(x)]
        is_matrix = all(x.aval.ndim == 2 and min(x.aval.shape) > 1 for x in product.invars)
        if not (is_whole and are_alone and is_matrix) or any(self._reads(x, old.buffer) for x in factors):  # type: ignore[arg-type]
            return None
        frame.values[others[0]] = _ADDED
        return ref.whole

    def _access(self, equation: Any, ref: Ref, *operands: Any) -> Sequence[Any]:
        name, builder = equation.primitive.name, self.builder
        if name != "get" and operands[0] is _ADDED:
            return [None]
        parts = parts_of(ref.shape, jax.tree.unflatten(equation.params["tree"], operands[name != "get" :]))
        if name == "get":
            return [ref.read(parts)]
        target, value = ref.written(parts), self.tensor(operands[0], equation.invars[1])
        value = build.reshape(value, target.shape)
        is_used = bool(equation.outvars) and self._frames[-1].uses[equation.outvars[0]] > 0
        old = builder.read(builder.kept(builder.read(target))) if is_used else None
        value = build.add(builder.read(target), value) if name == "addupdate" else value
        self.settle([], lambda x: self._reads(x, target.buffer))
        builder.assign({target: builder.read(builder.kept(value)) if self.reads_elsewhere(value, target) else value})
        return [old and build.reshape(old, equation.outvars[0].aval.shape)]

    def _reads(self, x: Tensor, buffer: int) -> bool:
        return any(array.buffer == buffer for array in self.builder.values.arrays_of(x))

    def reads_elsewhere(self, value: Tensor, target: Array) -> bool:
        """Whether some tile of the value needs another tile of what it is written over."""
        values = self.builder.values
        for x in in_order(value, values.sources):
            array = values.leaves.get(x)
            if isinstance(array, Array) and array.buffer == target.buffer:
                if array.shape != target.shape or array.first is not target.first and array.first != target.first:
                    return True
            elif isinstance(x, ttir.Movement) and not array and self._reads(x, target.buffer):
                return True
        return False

    def settle(self, operands: Sequence[Any], is_at_risk: Callable[[Tensor], bool]) -> None:
        """Works out the values that are still needed, before what they read is overwritten or a loop repeats them."""
        values = self.builder.values
        alive = [value for frame in self._frames for x, value in frame.values.items() if frame.uses[x] > 0]
        for x in dict.fromkeys(x for x in (*operands, *alive) if isinstance(x, Tensor)):
            if is_at_risk(x) and any(array.buffer in self.builder.rewritten for array in values.arrays_of(x)):
                inner = build.compact(x)
                values.leaves[inner] = self.builder.kept(inner)


_ADDED: Any = object()  # stands for a product that is in its accumulator already


def _on_indices(equation: Any, operands: list[Int]) -> Int | None:
    name, out = equation.primitive.name, equation.outvars[0].aval if equation.outvars else None
    if not out or out.shape or str(out.dtype) not in ("int32", "bool"):
        return None
    if name == "convert_element_type":
        return operands[0] if str(out.dtype) == "int32" else arithmetic.ON_INDICES["ne"](operands[0], 0)
    function = arithmetic.ON_INDICES.get(name) or (str(out.dtype) == "bool" and arithmetic.ON_TRUTHS.get(name))
    return function(*operands) if function else None
