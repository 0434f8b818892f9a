"""Ops that the executor runs itself: control flow, and the way between callers' buffers and device tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ttc.dialects.kit import Block, Op, Tensor, TensorOp, from_result, regions
from ttc.dialects.kit.attributes import spell
from ttc.dialects.kit.fields import Field
from ttc.hardware.arrangement import Arrangement
from ttc.hardware.attributes import plain, typed
from ttc.hardware.tensors import Shape, TensorSpec

_ARRANGEMENT: Any = Field("attribute", None, lambda value: spell(plain(value)), lambda value: typed(value, Arrangement))
_OPTIONAL_RESULT: Any = Field("result", None)


def _specs(tensors: Sequence[Tensor]) -> list[TensorSpec]:
    return [tensor.spec for tensor in tensors]


def _holds(form: TensorSpec, array: TensorSpec, arrangement: Arrangement | None) -> bool:
    return arrangement.suits(array.size, form.shape) if arrangement else form.size == array.size


class Yield(Op, name="ttcore.yield"):
    has_effects = True
    values: tuple[Tensor, ...]

    def infer(self) -> Sequence[TensorSpec]:
        return ()


class While(Op, name="ttcore.while"):
    """Regions: the condition and the body. With a `trip_count` the condition is never run."""

    initial: tuple[Tensor, ...]
    parts: tuple[Block, ...] = regions()
    trip_count: int | None = None

    def infer(self) -> Sequence[TensorSpec]:
        self.require(len(self.parts) == 2, "needs a condition and a body")
        condition, body = self.parts
        carried = _specs(self.initial)
        same = carried == _specs(condition.arguments) == _specs(body.arguments) == _specs(body.results)
        self.require(same, "must carry the same types into, through and out of its regions")
        self.require([result.size for result in condition.results] == [1], "needs one scalar as its condition")
        return carried


class Case(Op, name="ttcore.case"):
    """Runs branch `index`, or the last where there is none such."""

    index: Tensor
    branches: tuple[Block, ...] = regions()

    def infer(self) -> Sequence[TensorSpec]:
        self.require(self.index.size == 1 and self.branches, "needs a scalar index and a branch")
        first, *others = (_specs(branch.results) for branch in self.branches)
        self.require(all(other == first for other in others), "has branches with different result types")
        return first


class Barrier(Op, name="ttcore.optimization_barrier"):
    """Gives its operands, once all are made. No pass sees through it, so what `jax.checkpoint` repeats stays apart."""

    inputs: tuple[Tensor, ...]

    def infer(self) -> Sequence[TensorSpec]:
        return _specs(self.inputs)


class Load(TensorOp, name="ttcore.load"):
    """An argument as a device tensor: reshaped, or arranged. The program may free or overwrite it only if `owned`."""

    input: Tensor
    spec: TensorSpec = from_result()
    owned: bool = False
    arrangement: Arrangement | None = _ARRANGEMENT

    def infer(self) -> TensorSpec:
        self.require(
            _holds(self.spec, self.input.spec, self.arrangement), f"cannot hold {self.input.spec} in {self.spec}"
        )
        return self.spec


class LoadCached(TensorOp, name="ttcore.load_cached"):
    """Work on constants and weights alone: its region runs on the host, again only when an input is another buffer.

    The region captures nothing. Regions that compute the same have the same `key`, in any program.
    """

    inputs: tuple[Tensor, ...]
    key: str
    prepare: tuple[Block, ...] = regions()
    spec: TensorSpec = from_result()

    def infer(self) -> TensorSpec:
        self.require(len(self.prepare) == 1, "needs one region")
        (block,) = self.prepare
        self.require(_specs(block.arguments) == _specs(self.inputs), "must pass its inputs to its region")
        self.require([result.size for result in block.results] == [self.spec.size], f"must yield one {self.spec}")
        return self.spec


class Store(TensorOp, name="ttcore.store"):
    """A device tensor as a result for the caller. It stays on the device, and by default keeps its shape.

    A later `Load` of the same type and arrangement takes it as it lies; any other converts it through the host.
    """

    input: Tensor
    dtype: str = from_result()
    shape: Shape = _OPTIONAL_RESULT
    arrangement: Arrangement | None = _ARRANGEMENT

    def infer(self) -> TensorSpec:
        result = TensorSpec(self.input.shape if self.shape is None else self.shape, self.dtype)
        self.require(_holds(self.input.spec, result, self.arrangement), f"cannot read {self.input.spec} as {result}")
        return result
