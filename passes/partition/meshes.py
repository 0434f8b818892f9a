"""Gives all meshes of a module the same axes, since Shardy passes over an op whose tensors lie on different ones."""

import itertools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import sdy

from ttc.dialects.context import run_passes
from ttc.dialects.kit.attributes import decode
from ttc.hardware.errors import CompileError
from ttc.passes.legalize.groups import groups_by_rank
from ttc.passes.partition.axes import SHARDING, NamedMesh, manual_axes_of, marks_of
from ttc.passes.partition.editing import ops_in, set_signature_attributes, signature_attributes, walk

Renaming = Mapping[str, Sequence[str]]  # the finer axes that each axis consists of
_NAME = re.compile(r'"(?:[^"\\]|\\.)*"')
_BY_AXES = re.compile(
    r"#stablehlo.replica_group_mesh_axes<mesh = @(?P<mesh>\w+), "
    rf"axes = \[(?P<axes>(?:#stablehlo.axis_ref<name = {_NAME.pattern}>,? ?)*)\]>"
)


def _declarations(module: ir.Module) -> dict[str, Any]:
    return {op.attributes["sym_name"].value: op for op in ops_in(module.body) if op.name == "sdy.mesh"}


def meshes_of(module: ir.Module) -> dict[str, NamedMesh]:
    return {name: NamedMesh.read(op.attributes["mesh"]) for name, op in _declarations(module).items()}


def list_replica_groups(module: ir.Module, entry: Any, chips: int) -> None:
    """Newer JAX names a collective's groups by the axes of a mesh."""
    meshes = meshes_of(module)
    for op in walk(entry):
        if "replica_groups" in op.attributes and (found := _BY_AXES.fullmatch(str(op.attributes["replica_groups"]))):
            names = [decode(ir.Attribute.parse(name)) for name in _NAME.findall(found["axes"])]
            mesh = meshes[found["mesh"]]
            groups = groups_by_rank(mesh.along(names, chips)[1].tolist(), mesh.places(chips))
            op.attributes["replica_groups"] = ir.DenseElementsAttr.get(np.array(groups).data)


def _bounds(mesh: NamedMesh) -> list[int]:
    return list(itertools.accumulate(mesh.sizes.values(), operator.mul, initial=1))


def unify_meshes(module: ir.Module, entry: Any, chips: int) -> None:
    run_passes(module, "sdy-lift-inlined-meshes")
    meshes = {name: mesh for name, mesh in meshes_of(module).items() if mesh.sizes}
    cuts = sorted({bound for mesh in meshes.values() for bound in _bounds(mesh)})
    if any(mesh.size != chips for mesh in meshes.values()) or any(b % a for a, b in itertools.pairwise(cuts)):
        listed = " and ".join(str(mesh.sizes) for mesh in meshes.values())
        raise CompileError(f"cannot lay {listed} on one mesh of {chips} chips", remedy="Use one mesh in a program.")
    if len({tuple(mesh.sizes.items()) for mesh in meshes.values()}) < 2:
        return
    fine = [sdy.MeshAxisAttr.get(f"to_{end}", end // start) for start, end in itertools.pairwise(cuts)]
    renamings = {}
    for name, mesh in meshes.items():
        _declarations(module)[name].attributes["mesh"] = sdy.MeshAttr.get(fine, list(mesh.order))
        spans = zip(mesh.sizes, itertools.pairwise(_bounds(mesh)))
        renamings[name] = {axis: [f"to_{cut}" for cut in cuts if start < cut <= end] for axis, (start, end) in spans}

    def renaming(mark: Any) -> Renaming:
        return renamings.get(decode(sdy.TensorShardingAttr(mark).mesh_or_ref), {})

    for op in walk(entry):
        _rename_on(op, renaming)
    for side in {"arg_attrs", "res_attrs"}.intersection(entry.attributes):
        listed_marks = signature_attributes(entry, side)
        for marks in (marks for marks in listed_marks if SHARDING in marks):
            marks[SHARDING] = _renamed(marks[SHARDING], renaming(marks[SHARDING]))
        set_signature_attributes(entry, side, listed_marks)
    run_passes(module, "sdy-lift-inlined-meshes")  # which also merges equal ones


def _rename_on(op: Any, renaming: Callable[[Any], Renaming]) -> None:
    if op.name == "sdy.manual_computation" and (marks := marks_of(op, "in_shardings") + marks_of(op, "out_shardings")):
        names = [new for old in manual_axes_of(op) for new in renaming(marks[0])[old]]
        op.attributes["manual_axes"] = sdy.ManualAxesAttr.get([ir.StringAttr.get(name) for name in names])
    for name in {SHARDING, "in_shardings", "out_shardings"}.intersection(op.attributes):
        op.attributes[name] = sdy.TensorShardingPerValueAttr.get([_renamed(m, renaming(m)) for m in marks_of(op, name)])
    if op.name in ("sdy.sharding_constraint", "sdy.reshard"):
        op.attributes["sharding"] = _renamed(op.attributes["sharding"], renaming(op.attributes["sharding"]))


def _renamed(mark: Any, renaming: Renaming) -> Any:
    def finer(axes: Sequence[Any]) -> list[Any]:
        if any(sdy.AxisRefAttr(axis).sub_axis_info for axis in axes):
            raise CompileError(f"{mark} names a part of an axis, beside another mesh", remedy="Use one mesh.")
        return [sdy.AxisRefAttr.get(name) for axis in axes for name in renaming[sdy.AxisRefAttr(axis).name]]

    mark = sdy.TensorShardingAttr(mark)
    dimensions = map(sdy.DimensionShardingAttr, mark.dimension_shardings)
    renamed = [sdy.DimensionShardingAttr.get(finer(dimension.axes), dimension.is_closed) for dimension in dimensions]
    return sdy.TensorShardingAttr.get(
        mark.mesh_or_ref, renamed, finer(mark.replicated_axes), finer(mark.unreduced_axes)
    )
