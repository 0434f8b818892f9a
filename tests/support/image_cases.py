"""Forms of calls that only the lowerings of images make, for the sweep."""

import dataclasses

from support.ttnn_ops import kernel_op, op, rows, tiled
from ttc.hardware.kernels.ir import KernelTensor
from ttc.hardware.kernels.streams import Stream, Term
from ttc.passes.cluster.generate import generate


def holding_kernel(chip):
    """An image plus a row, a column and a number for each matrix. On two cores, it keeps their spread tiles."""
    whole = (2, 150, 70)
    shapes = whole, (2, 1, 70), (2, 150, 1), (2, 1, 1)
    terms = [Term("tensor", (), (index, whole, shape, (0, 0, 0), shape)) for index, shape in enumerate(shapes)]
    terms += [Term("add_binary_tile", pair) for pair in ((0, 1), (2, 4), (3, 5))]
    tensors = tuple(KernelTensor(shape, "float32") for shape in shapes)
    return generate(Stream(whole, tuple(terms), (6,)), tensors, tensors[:1], dataclasses.replace(chip, grid=(2, 1)))


def image_calls(chip):
    yield kernel_op(holding_kernel(chip))
    for dtype in "float32", "bfloat16":
        x = rows(3, 2, 4, 5, 37, dtype=dtype)
        for dims in (0, 2, 1, 3, 4), (1, 4, 0, 3, 2):
            yield op("permute", x._replace(shape=tuple(x.shape[d] for d in dims)), input_tensor=x, dims=dims)
    table = rows(45, 64, dtype="bfloat16")
    yield op("concat", table._replace(shape=(46, 64)), tensors=[table, table._replace(shape=(1, 64))], dim=0)
    x = tiled(2, 3, 37, 1, dtype="float32")
    yield op("permute", x._replace(shape=(2, 1, 3, 37)), input_tensor=x, dims=(0, 3, 1, 2))
