"""For the sweep: the forms that `precision=balanced` and `fast` give to layers."""

import functools

from support.ttnn_ops import op, rows, tiled
from ttc.hardware.tensors import STAGED

ONE_PASS = {"math_fidelity": "LoFi", "math_approx_mode": False, "fp32_dest_acc_en": False, "packer_l1_acc": True}
TWO_PASSES = ONE_PASS | {"math_fidelity": "HiFi2", "fp32_dest_acc_en": True}
narrow = functools.partial(tiled, dtype="bfloat8_b")


def _products():
    layer = {"input_tensor_b": narrow(64, 48), "bias": tiled(1, 48), "compute_kernel_config": ONE_PASS}
    yield op("linear", narrow(37, 48), input_tensor_a=tiled(37, 64), **layer, activation="gelu_rough")
    yield op("linear", tiled(37, 48), input_tensor_a=narrow(37, 64), **layer)
    whole_rows = {"input_tensor_b": narrow(64, 64), "bias": tiled(1, 64)}
    yield op("linear", narrow(2, 37, 64), input_tensor_a=narrow(2, 37, 64), **layer | whole_rows)
    wide, layer = functools.partial(tiled, dtype="float32"), layer | {"compute_kernel_config": TWO_PASSES}
    yield op("linear", narrow(37, 48), input_tensor_a=wide(37, 64), **layer | {"bias": wide(1, 48)}, activation="gelu")
    yield op("linear", wide(37, 48), input_tensor_a=narrow(37, 64), **layer | {"bias": wide(1, 48)})


def _attention():
    config = ONE_PASS | {"math_fidelity": "HiFi2", "math_approx_mode": True}
    for x in tiled(1, 2, 35, 32), narrow(1, 2, 70, 32):
        heads = {f"input_tensor_{name}": x for name in "qkv"} | {"scale": 0.2, "compute_kernel_config": config}
        few = x._replace(shape=(1, 2, 5, 32))  # so few keys that padded ones would show, even in bfloat8_b
        masked = {"input_tensor_k": few, "input_tensor_v": few, "attn_mask": tiled(1, 1, x.shape[2], 5)}
        for extra in {}, {"is_causal": True}, masked:
            yield op("transformer.scaled_dot_product_attention", x, **heads | extra)
    split = "transformer.split_query_key_value_and_split_heads"
    yield op(split, [narrow(1, 2, 45, 32)] * 3, input_tensor=narrow(1, 45, 192), num_heads=2, num_kv_heads=2)


def _images():
    window = {"batch_size": 1, "kernel_size": (3, 3), "stride": (1, 1), "padding": (1, 1, 1, 1), "dilation": (1, 1)}
    x = narrow(1, 1, 35, 48)
    yield op(
        "conv2d",
        x,
        input_tensor=x,
        weight_tensor=rows(48, 48, 3, 3, memory=STAGED),
        bias_tensor=rows(1, 1, 1, 48, memory=STAGED),
        **{"in_channels": 48, "out_channels": 48, "input_height": 5, "input_width": 7, "groups": 1, **window},
        **{"activation": "relu", "compute_config": ONE_PASS, "conv_config": {"weights_dtype": "bfloat8_b"}},
    )
    yield op("max_pool2d", x, input_tensor=x, input_h=5, input_w=7, channels=48, **window)
    yield op("add", x, input_tensor_a=x, input_tensor_b=x, activations=("relu",))
    yield op("multiply", x, input_tensor_a=x, input_tensor_b=x, input_tensor_a_activations=("silu",))
    yield op("multiply", x, input_tensor_a=x, input_tensor_b=tiled(1, 1, 35, 1))
    yield op("multiply", x, input_tensor_a=x, input_tensor_b=0.3)
    yield op("clamp", x, input_tensor=x, min=0.0, max=1.5)
    yield op("typecast", tiled(*x.shape), input_tensor=x)


def rough_layers():
    return [*_products(), *_attention(), *_images()]
