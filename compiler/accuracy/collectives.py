"""The definitions, in NumPy, of TTIR's collectives."""

from collections.abc import Callable, Sequence

import numpy as np

from ttc.hardware.mesh import Mesh
from ttc.hardware.program import Operation

Parts = Sequence[np.ndarray]  # one for each chip


def _all_to_all(parts: Parts, split_dim: int, concat_dim: int) -> Parts:
    pieces = [np.split(part, len(parts), split_dim) for part in parts]
    return [np.concatenate(received, concat_dim) for received in zip(*pieces)]


_IN_GROUPS: dict[str, Callable[..., Parts]] = {
    "ttir.all_reduce": lambda parts: [np.sum(parts, 0)] * len(parts),
    "ttir.all_gather": lambda parts, all_gather_dim: [np.concatenate(parts, all_gather_dim)] * len(parts),
    "ttir.reduce_scatter": lambda parts, scatter_dim: np.split(np.sum(parts, 0), len(parts), scatter_dim),
    "ttir.mesh_partition": lambda parts, dim: [np.split(x, len(parts), dim)[at] for at, x in enumerate(parts)],
    "ttir.all_to_all": _all_to_all,
}
NAMES = (*_IN_GROUPS, "ttir.collective_permute")


def exchange(op: Operation, parts: Parts, mesh: Mesh) -> Parts:
    if op.name not in _IN_GROUPS:
        sources = {target: source for source, target in op.attributes["source_target_pairs"]}
        return [parts[sources[chip]] if chip in sources else np.zeros_like(part) for chip, part in enumerate(parts)]
    others = {name: value for name, value in op.attributes.items() if name not in ("cluster_axis", "group_size")}
    results: dict[int, np.ndarray] = {}
    for group in mesh.groups(op.attributes.get("cluster_axis")):
        results.update(zip(group, _IN_GROUPS[op.name]([parts[chip] for chip in group], **others)))
    return [results[chip] for chip in range(mesh.size)]
