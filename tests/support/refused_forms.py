"""Calls that the rules refuse, each under words of the refusal."""

from support.ttnn_ops import op, rows, tiled
from ttc.hardware.tensors import L1, Memory

x = tiled(40, 64, dtype="float32")
half, whole, index = (x._replace(dtype=dtype) for dtype in ("bfloat16", "int32", "uint32"))
by_height, by_width = Memory("l1", "height", (2, 1), 2, (32, 64)), Memory("l1", "width", (2, 1), 2, (64, 32))
long_rows, seven = rows(2, 500_000, dtype="float32"), tiled(2, 1, 1, 1, 1, 1, 2)


def unary(name, source, result=None, **attributes):
    return op(name, result or source, input_tensor=source, **attributes)


def binary(name, a, b, **attributes):
    return op(name, a, input_tensor_a=a, input_tensor_b=b, **attributes)


def moved(spec, memory):
    return op("to_memory_config", spec._replace(memory=memory), tensor=spec)


# ttnn raises an error, or gives a result of another type.
REFUSED_BY_TTNN = {
    "not int32": unary("exp", whole),
    "not float32": binary("bitwise_and", x, x),
    "takes int32, not float32": binary("add", whole, x),
    "takes float32, not bfloat16": binary("minimum", x, half),
    "rounding_mode=trunc": binary("div", whole, whole),
    "not a number": binary("atan2", x, 2.0),
    "last 6 dimensions": binary("add", seven, tiled(2)),
    "two integers": op("where", whole, predicate=whole, true_value=1, false_value=0),
    "cannot change a tensor's shards": unary("typecast", x, half._replace(memory=by_height)),
    "do not cover": moved(tiled(128, 64), by_height),
    "not whole pages": moved(x, by_height._replace(shard=(40, 64))),
    "not within the chip": moved(x, by_height._replace(grid=(20, 1), cores=20)),
    "is a view": unary("reshape", x, x._replace(shape=(1, 40, 64), memory=L1), shape=(1, 40, 64)),
    "interleaved, not sharded": op("clone", x, input=x._replace(memory=by_width)),
    "far ends": unary("pad", half, tiled(80, 64), padding=((40, 0), (0, 0)), value=0.0),
    "rows of at most": unary(
        "pad", long_rows, long_rows._replace(shape=(3, 500_000)), padding=((0, 1), (0, 0)), value=0.0
    ),
    "bytes of circular buffers": op("clone", long_rows, input=long_rows),
    "takes bfloat16, not float32": op("embedding", x._replace(shape=(40, 64, 64)), input_tensor=index, weight=x),
    "takes uint32, not int32": op("gather", x, input=x, dim=1, index=whole),
    "rank 2 or more": op("gather", tiled(7), input=tiled(257), dim=0, index=tiled(7, dtype="uint32")),
    "beside its index": op("gather", x._replace(memory=L1), input=x, dim=0, index=index),
    "float32 in row-major": op("scatter", x, input=x, dim=1, index=whole, src=x),
    "in tile layout": unary("softmax", rows(4, 1, 2, 32, 1), dim=2),
    "cannot hold 3.0": binary("multiply", whole, 3.0),
    "or bfloat16, not int32": unary("mean", whole, whole._replace(shape=(40, 1)), dim=(1,), keepdim=True),
    "multiple of 32": unary("transformer.concatenate_heads", tiled(1, 2, 32, 48), tiled(1, 32, 96)),
}

# ttnn runs these, but not to the right values.
WRONG_IN_TTNN = {
    "int32 or uint32, not float32": unary("bitwise_not", x),
    "one width": unary("bitcast", x, half),
    "cannot hold 16777217": op("where", whole, predicate=whole, true_value=whole, false_value=2**24 + 1),
    "zeros only": unary(
        "pad", rows(4, 8, dtype="float32"), rows(5, 8, dtype="float32"), padding=((0, 1), (0, 0)), value=1.0
    ),
    "needs fp32_dest_acc_en": unary("softmax", x, dim=1, compute_kernel_config={"fp32_dest_acc_en": False}),
    "within the tiles": unary("pad", half, tiled(41, 64), padding=((0, 1), (0, 0)), value=7.0),
    "takes uint32, not bfloat16": op("embedding", tiled(40, 64, 64), input_tensor=half, weight=half),
    "head size of 32 or": unary(
        "experimental.rotary_embedding_hf",
        tiled(1, 2, 32, 48),
        cos_cache=tiled(1, 1, 32, 48),
        sin_cache=tiled(1, 1, 32, 48),
    ),
}
