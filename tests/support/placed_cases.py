"""For the sweep: calls as a convolutional network has them, in shards, with activations, and destroying an input."""

import dataclasses

from support.ttnn_ops import PRECISE, op, rows, tiled
from ttc.hardware.program import Value
from ttc.hardware.tensors import L1, STAGED
from ttc.hardware.windows import Split

SIDE, CHANNELS = 8, 64
CONFIG = PRECISE | {"packer_l1_acc": True}  # as the compiler sets it
WINDOW = {"batch_size": 1, "kernel_size": (3, 3), "stride": (1, 1), "padding": (1, 1, 1, 1), "dilation": (1, 1)}


def _image(chip, sharding, dtype):
    memory = Split(sharding, 2, 2 if sharding == "block" else 1).memory(SIDE**2, CHANNELS, chip)
    return tiled(1, 1, SIDE**2, CHANNELS, dtype=dtype, memory=memory)


def _freeing(call, chip):
    placed = dataclasses.replace(call, results=(Value(0, call.input_tensor),))
    return next(iter(placed.consuming([0]).candidates(chip)))[0][0]


def _convolution(x, activation, groups=1):
    weights = {"weight_tensor": rows(CHANNELS, CHANNELS // groups, 3, 3, memory=STAGED), "groups": groups}
    weights["bias_tensor"] = rows(1, 1, 1, CHANNELS, memory=STAGED)
    sizes = {"in_channels": CHANNELS, "out_channels": CHANNELS, "input_height": SIDE, "input_width": SIDE}
    return op("conv2d", x, input_tensor=x, **weights, **sizes, **WINDOW, activation=activation, compute_config=CONFIG)


def placed_calls(chip):
    in_rows, in_blocks = _image(chip, "height", "bfloat16"), _image(chip, "block", "bfloat16")
    narrow = _image(chip, "height", "bfloat8_b")
    windows = [_convolution(in_rows, name) for name in ("relu6", "silu", "sigmoid", "gelu", "gelu_tanh", "gelu_rough")]
    windows += [_convolution(in_blocks, "relu6"), _convolution(narrow, "relu6", CHANNELS)]
    windows.append(
        op("max_pool2d", narrow, input_tensor=narrow, input_h=SIDE, input_w=SIDE, channels=CHANNELS, **WINDOW)
    )
    yield from (_freeing(call, chip) for call in windows)
    layer = {"input_tensor_b": tiled(CHANNELS, CHANNELS), "bias": tiled(1, CHANNELS), "compute_kernel_config": CONFIG}
    linear = op("linear", in_rows, input_tensor_a=in_rows, **layer, activation="relu6")
    yield next(iter(linear.candidates(chip)))[0][0]
    for x, position in (narrow, 0), (in_blocks, 1):
        yield op("add", x, input_tensor_a=x, input_tensor_b=x, activations=("relu",), overwrites=position)
    for name, dtype, position in ("subtract", "float32", 1), ("multiply", "bfloat16", 0), ("add", "int32", 0):
        x = tiled(2, 37, 40, dtype=dtype, memory=L1)
        other = {"input_tensor_b" if position == 0 else "input_tensor_a": tiled(1, 1, 40, dtype=dtype)}
        yield op(name, x, **{"input_tensor_a": x, "input_tensor_b": x} | other, overwrites=position)
    part = tiled(1, 1, 64, 32, dtype="bfloat8_b")
    yield op("concat", part._replace(shape=(1, 1, 128, 32)), tensors=[part, part], dim=2)
