"""The one table that turns an op into a call of ttnn, for the `ttnn` and `mock` devices and `--emit python`."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

from ttc.runtime.devices.ttnn import configs
from ttc.runtime.devices.ttnn.expressions import Call, Expression, Input, Name, OpenDevice
from ttc.runtime.errors import DeviceError
from ttc.runtime.hardware.rules import overwritten
from ttc.runtime.hardware.tensors import TILE_BYTES, ceil_div, is_view
from ttc.runtime.kernels.ir import DST_REGISTERS, decode
from ttc.runtime.kernels.verify import check_form
from ttc.runtime.program import Operation


class Signature(NamedTuple):
    """Names, with spaces between. An op's other operands and attributes are passed by keyword."""

    positional: str
    implied: str = "memory_config"  # the arguments that the op does not hold: its result's type, and the device


def _alike(names: str, positional: str, implied: str = "memory_config") -> dict[str, Signature]:
    return dict.fromkeys(names.split(), Signature(positional, implied))


_ATTENTION = Signature("input_tensor_q input_tensor_k input_tensor_v")

SIGNATURES: dict[str, Signature] = {
    **_alike("abs neg sign exp exp2 expm1 log log2 log1p sqrt rsqrt cbrt reciprocal sin cos tan tanh", "input_tensor"),
    **_alike("sigmoid erf erfc silu relu gelu clamp floor ceil round isfinite", "input_tensor"),
    **_alike("logical_not bitwise_not", "input_tensor"),
    **_alike("add subtract multiply div fmod pow atan2 maximum minimum", "input_tensor_a input_tensor_b"),
    **_alike("eq ne lt le gt ge logical_and logical_or logical_xor", "input_tensor_a input_tensor_b"),
    **_alike("bitwise_and bitwise_or bitwise_xor", "input_tensor_a input_tensor_b"),
    **_alike("bitwise_left_shift bitwise_right_shift logical_right_shift", "input_tensor_a input_tensor_b"),
    **_alike("typecast bitcast", "input_tensor dtype", "dtype memory_config"),
    "where": Signature("predicate true_value false_value"),
    "full": Signature("shape fill_value", "dtype layout device memory_config"),
    "to_layout": Signature("tensor layout", "layout memory_config"),
    "to_memory_config": Signature("tensor memory_config"),
    "clone": Signature("input"),
    "reshape": Signature("input_tensor shape"),
    "permute": Signature("input_tensor dims"),
    "slice": Signature("input_tensor slice_start slice_end slice_step"),
    "concat": Signature("tensors"),
    "pad": Signature("input_tensor padding"),
    "repeat": Signature("input_tensor repeat_dims"),
    "embedding": Signature("input_tensor weight", "layout memory_config"),
    "gather": Signature("input dim index"),
    **_alike("scatter scatter_add", "input dim index src"),
    **_alike("sum mean max min argmax sort softmax moreh_logsoftmax layer_norm rms_norm", "input_tensor"),
    "cumsum": Signature("input"),
    **_alike("matmul linear", "input_tensor_a input_tensor_b", "dtype memory_config"),
    "conv2d": Signature("", "device dtype memory_config"),
    **_alike("max_pool2d avg_pool2d", "input_tensor", "dtype output_layout memory_config"),
    "transformer.split_query_key_value_and_split_heads": Signature("input_tensor"),
    "transformer.concatenate_heads": Signature("input_tensor"),
    "transformer.scaled_dot_product_attention": _ATTENTION,
    "transformer.scaled_dot_product_attention_decode": _ATTENTION,
    "experimental.nlp_create_qkv_heads_decode": Signature("input_tensor"),
    "experimental.rotary_embedding_hf": Signature("input_tensor cos_cache sin_cache"),
    "experimental.paged_update_cache": Signature("cache_tensor input_tensor", ""),
    **_alike("all_reduce experimental.all_to_all_async_generic", "input_tensor"),
    **_alike("all_gather reduce_scatter mesh_partition", "input_tensor dim"),
    "point_to_point": Signature("input_tensor sender_coord receiver_coord", ""),
    "generic_op": Signature("inputs", ""),  # through `generic.launch_kernel`, which describes the program to it
}

# conv2d takes these from the host, and hands them back as it rearranged them on the device, in this order.
STAGED_OPERANDS = ("weight_tensor", "bias_tensor")

# ttnn.bitcast unpacks an integer as a float of 19 bits, and loses the rest. This cast, from float32 to float32, leaves
# the integer's bits alone and only sets the format of the result.
_BITS_AS_FLOAT32 = Call("UnaryWithParam", (Name("UnaryOpType.TYPECAST"), Name("float32.value"), Name("float32.value")))


def translate(op: Operation) -> Call:
    path = op.name.removeprefix("ttnn.")
    if path not in SIGNATURES or path == op.name:
        raise DeviceError(f"{op.name} is not an op that this runtime knows", remedy="Compile the program again.")
    if path == "generic_op":
        return _launch(op)
    positional, implied = (names.split() for names in SIGNATURES[path])
    if path == "reshape" and is_view(op.operand("input_tensor"), op.result.shape):
        implied = []  # a view stays where its input is
    try:
        arguments = _operands(op) | configs.keywords(_attributes(op)) | {name: _implied(name, op) for name in implied}
        if missing := [name for name in positional if name not in arguments]:
            raise DeviceError(f"the argument {missing[0]} is missing")
    except DeviceError as error:
        raise DeviceError(f"{op.name}: {error.cause}", remedy=error.remedy) from None
    if path == "bitcast" and op.result.dtype == "float32":
        return Call("unary_chain", (Input(0), [_BITS_AS_FLOAT32]), {"memory_config": arguments["memory_config"]})
    if path == "conv2d":
        arguments["return_weights_and_bias"] = True
    return Call(path, tuple(arguments.pop(name) for name in positional), arguments)


def _launch(op: Operation) -> Call:
    kernel, sources = decode(op.attributes.get("kernel", "")), op.attributes.get("sources", ())
    check_form(kernel)
    if len(sources) != len(kernel.threads) or not all(isinstance(source, str) for source in sources):
        raise DeviceError(f"{op.name} needs the C++ of each thread", remedy="Compile the program again.")
    copied = kernel.buffers_of("copy_tile")
    arguments = {
        "device": OpenDevice(),
        "results": [[s.shape, configs.dtype(s.dtype), configs.memory_config(s.memory)] for _, s in op.results],
        "cores": configs.first_cores(kernel.cores, (kernel.columns, ceil_div(kernel.cores, kernel.columns))),
        "buffers": [
            # As uint32, the unpacker and the packer leave an integer's bits alone.
            [configs.dtype(dtype.replace("int", "uint")), n, TILE_BYTES[dtype], index in copied and dtype != "bfloat16"]
            for index, (dtype, n, *_) in enumerate(kernel.buffers)
        ],
        "full_dst": kernel.registers > DST_REGISTERS // 2,
    }
    if reused := overwritten(op):
        arguments["overwrites"] = [[result, given] for result, given in reused.items()]
    arguments["sources"] = list(sources)
    return Call("generic_op", ([Input(index) for index in range(len(op.inputs))],), arguments)


def _operands(op: Operation) -> dict[str, Expression]:
    inputs = map(Input, itertools.count())
    named = configs.keywords(dict.fromkeys(op.operands))
    return {
        name: [next(inputs) for _ in given] if isinstance(given, list) else next(inputs)
        for name, given in zip(named, op.operands.values())
    }


def _attributes(op: Operation) -> dict[str, Any]:
    """An activation is a field of its own in a binary, but ttnn wants it inside the config that computes it."""
    attributes = dict(op.attributes)
    attributes.pop("group_size", None)  # ttnn reads it from the open mesh
    conv, program = (attributes.get(name, {}) for name in ("conv_config", "program_config"))
    if op.name == "ttnn.conv2d" and "activation" in attributes and isinstance(conv, Mapping):
        attributes["conv_config"] = {**conv, "activation": attributes.pop("activation")}
    elif isinstance(program, Mapping) and "MultiCast" in str(program.get("kind")):
        attributes["program_config"] = {**program, "fused_activation": attributes.pop("activation", None)}
    return attributes


def _implied(name: str, op: Operation) -> Expression:
    if name == "device":
        return OpenDevice()
    if name == "memory_config":
        return configs.memory_config(op.result.memory)
    return configs.dtype(op.result.dtype) if name == "dtype" else configs.layout(op.result.layout)
