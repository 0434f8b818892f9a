"""Splits a model over chips as its own plans for tensor and expert parallelism say.

These marks only steer: Shardy keeps the program right under any of them.
"""

import fnmatch
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

from ttc.models.llm.tracing.entries import LOGITS, State
from ttc.models.llm.tracing.weights import Weights

_AXIS = "model"
# The dimension to split, by a word in the name of a style. A weight is [outputs, inputs], or has experts first.
_STYLES = {"embedding_rowwise": 0, "embedding_colwise": 1, "colwise": 0, "rowwise": 1, "grouped_gemm": 0}


@dataclass(frozen=True)
class Layout:
    chips: int
    splits: Mapping[str, int]  # the dimension of each weight or state that is split

    def shardings(self, *groups: Sequence[str]) -> Any:
        mesh = AbstractMesh((self.chips,), (_AXIS,), (AxisType.Auto,))
        specs = {name: PartitionSpec(*[None] * dimension, _AXIS) for name, dimension in self.splits.items()}
        return tuple([NamedSharding(mesh, specs.get(name, PartitionSpec())) for name in names] for names in groups)


def layout_for(weights: Weights, state: State, chips: int) -> Layout | None:
    """None where nothing can be split, so that one chip does as well."""
    model, shapes = weights.model, weights.shapes()
    plan = {**(model.tp_plan or {}), **(model.ep_plan or {})}
    wanted = {name: _planned(name, plan) for name in shapes}
    for table in filter(None, (model.get_input_embeddings(), model.get_output_embeddings())):
        wanted[weights.name_of(table.weight) or ""] = 0
    wanted |= {name: 1 for name in state if name == LOGITS or name.endswith((".keys", ".values"))}
    shapes |= {name: tuple(tensor.shape) for name, tensor in state.items()}
    splits = {
        name: dimension
        for name, shape in shapes.items()
        if (dimension := wanted.get(name)) is not None and dimension < len(shape) and shape[dimension] % chips == 0
    }
    return Layout(chips, splits) if chips > 1 and splits else None


def _planned(name: str, plan: Mapping[str, str]) -> int | None:
    paths = name, name.rpartition(".")[0]
    styles = [style for pattern, style in plan.items() if fnmatch.filter(paths, pattern)]
    return next((dimension for style in styles for word, dimension in _STYLES.items() if word in style), None)
