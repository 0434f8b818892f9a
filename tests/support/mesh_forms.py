"""Random single calls across the chips of a mesh, legal and not."""

import itertools

from support.op_forms import Draw
from support.ttnn_ops import op
from ttc.hardware.shapes import resized
from ttc.hardware.tensors import DRAM, L1, TensorSpec

SIDES = [1, 7, 32, 32, 40, 64, 96, 256]


def tensor(draw, dtypes=("float32", "bfloat16", "int32", "bfloat8_b")):
    shape = (draw.choice([1, 1, 2, 3]), draw.choice([1, 1, 2, 3]), draw.choice(SIDES), draw.choice(SIDES))
    return TensorSpec(shape, draw.choice(dtypes), "tile", draw.choice([DRAM, DRAM, L1]))


def group(draw, mesh):
    axis = draw.choice([axis for axis in (0, 1) if mesh.shape[axis] > 1])
    return {"cluster_axis": axis, "group_size": mesh.shape[axis]}


def linked(draw, mesh):
    return {"topology": draw.choice(["Linear", "Ring"]) if max(mesh.shape) == mesh.size > 2 else "Linear"}


def grown(draw, part, dim, chips):
    return part._replace(shape=resized(part.shape, dim, part.shape[dim] * chips), memory=draw.choice([DRAM, L1]))


def all_reduce(draw, mesh):
    x = tensor(draw)
    return op("all_reduce", x, input_tensor=x, **group(draw, mesh))


def all_gather(draw, mesh):
    part, chips, dim = tensor(draw), group(draw, mesh), draw.randrange(4)
    return op("all_gather", grown(draw, part, dim, chips["group_size"]), input_tensor=part, dim=dim, **chips)


def splitting(name, **fixed):
    def form(draw, mesh):
        part, chips, dim = tensor(draw), group(draw, mesh), draw.randrange(4)
        links = linked(draw, mesh) if name == "reduce_scatter" else {}
        return op(
            name, part, input_tensor=grown(draw, part, dim, chips["group_size"]), dim=dim, **chips, **fixed, **links
        )

    return form


def all_to_all(draw, mesh):
    part, chips, (joined, split) = tensor(draw), group(draw, mesh), draw.sample(range(4), 2)
    result, x = (grown(draw, part, dim, chips["group_size"]) for dim in (joined, split))
    name = "experimental.all_to_all_async_generic"
    return op(name, result, input_tensor=x, in_dim=joined, out_dim=split, **linked(draw, mesh), **chips)


def point_to_point(draw, mesh):
    x, (sender, receiver) = tensor(draw), draw.choices(list(itertools.product(*map(range, mesh.shape))), k=2)
    ends = {"sender_coord": sender, "receiver_coord": receiver}
    return op("point_to_point", x, output_tensor=x, input_tensor=x, topology="Linear", **ends)


MESH_FORMS = {
    "ttnn.all_reduce": all_reduce,
    "ttnn.all_gather": all_gather,
    "ttnn.reduce_scatter": splitting("reduce_scatter", use_l1_small_for_semaphores=True),
    "ttnn.mesh_partition": splitting("mesh_partition"),
    "ttnn.experimental.all_to_all_async_generic": all_to_all,
    "ttnn.point_to_point": point_to_point,
}


def random_collectives(name, count, chip, mesh, seed):
    draw = Draw(f"{name} {seed}", chip)
    return [MESH_FORMS[name](draw, mesh) for _ in range(count)]
