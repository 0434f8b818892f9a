"""Seeded matrix products, convolutions, pools and attention calls, under the configs that placement may give them."""

import dataclasses

from support.ttnn_ops import op, rows, tiled
from ttc.hardware.errors import DeviceError
from ttc.hardware.ops.matmul_configs import width_shards
from ttc.hardware.program import Value
from ttc.hardware.tensors import DRAM, L1, STAGED, Memory, bank_bytes, ceil_div
from ttc.hardware.windows import Axis, Split, busy_cores


def compute_config(rng):
    flags = {"fp32_dest_acc_en": rng.random() < 0.7, "packer_l1_acc": rng.random() < 0.6}
    return {"math_fidelity": "HiFi4", "math_approx_mode": False, **flags}


def moved(call, name, memory):
    if name == "result":
        return dataclasses.replace(call, results=(Value(0, call.result._replace(memory=memory)),))
    return dataclasses.replace(call, **{name: getattr(call, name)._replace(memory=memory)})


def l1_bytes(call, chip):
    """What the model says that the call needs of an empty core."""
    taken = call.scratch(chip)
    specs = [value.spec for value in (*call.inputs, *call.results)]
    tensors = sum(bank_bytes(spec, chip) for spec in specs if spec.memory.buffer == "l1")
    return tensors + taken.circular_buffer_bytes + taken.l1_bytes


def groups_of(call, chip):
    return [[configured for ladder in group for configured in ladder] for group in call.candidates(chip)]


def pick(rng, candidates, chip):
    """The call under one of the configs that the model accepts, if there is one."""
    for configured in rng.sample(candidates, len(candidates)):
        try:
            if l1_bytes(configured, chip) <= chip.l1_usable_bytes:
                return configured
        except DeviceError:
            continue
    return None


def random_matmul(rng, chip):
    m, k, n = (rng.choice([1, 7, 32, 65, 128, 384, 576, 784, 1000, 3072, 9973]) for _ in "mkn")
    batch, dtype = rng.choice([(), (), (1,), (3,), (4, 6)]), rng.choice(["bfloat16", "float32"])
    is_decode = rng.random() < 0.15
    if is_decode:
        m, batch = rng.choice([1, 32]), (1,)
    if batch[:1] > (1,):
        m, k, n = min(m, 1000), min(k, 1000), min(n, 1000)
    flips = {name: not is_decode and rng.random() < 0.2 for name in ("transpose_a", "transpose_b")}
    b_batch = batch if rng.random() < 0.4 else ()
    b_dtype = "bfloat8_b" if dtype == "bfloat16" and rng.random() < 0.3 else dtype
    given = {
        "input_tensor_a": tiled(*batch, *((k, m) if flips["transpose_a"] else (m, k)), dtype=dtype),
        "input_tensor_b": tiled(*b_batch, *((n, k) if flips["transpose_b"] else (k, n)), dtype=b_dtype),
        **({"bias": tiled(1, n, dtype=dtype)} if not b_batch and rng.random() < 0.5 else {}),
        **({"activation": rng.choice(["relu", "gelu", "silu"])} if rng.random() < 0.3 else {}),
    }
    result = tiled(*batch, m, n, dtype=rng.choice([dtype, dtype, "float32"]), memory=rng.choice([DRAM, L1]))
    call = op(
        "linear" if "bias" in given else "matmul", result, **given, **flips, compute_kernel_config=compute_config(rng)
    )
    product = call.product
    if is_banked := is_decode or (not b_batch and rng.random() < 0.15):
        call = moved(call, "input_tensor_b", product.bank_shards(chip))
        call = moved(call, "bias", product.bank_shards(chip, 1)) if "bias" in given else call
    if is_decode:
        call = moved(call, "input_tensor_a", width_shards(product.k, rng.choice([1, 2, 3, 6]), chip))
        share = ceil_div(product.n, rng.choice([8, 20, chip.cores]))
        call = moved(call, "result", width_shards(product.n, share, chip))
    elif rng.random() < 0.6:
        producer = op("matmul", given["input_tensor_a"], input_tensor_a=result, input_tensor_b=tiled(n, k))
        if rng.random() < 0.7:
            call = moved(call, "input_tensor_a", rng.choice(producer.shardings(chip)))
        if rng.random() < 0.7:
            call = moved(call, "result", rng.choice(call.shardings(chip) or [L1]))
        if "bias" in given and product.is_one_row and not is_banked:
            share = ceil_div(product.n, rng.choice([6, chip.cores]))
            is_wide = call.result.memory.sharding == "width"
            call = moved(call, "bias", call.result.memory if is_wide else width_shards(product.n, share, chip))
    return pick(rng, groups_of(call, chip)[0], chip)


def _random_image(rng, axes, channels, dtype, chip):
    batch = rng.choice([1, 1, 2, 5])
    pixels = batch * axes[0].size * axes[1].size
    windows = batch * axes[0].windows * axes[1].windows
    memory = rng.choice([DRAM, DRAM, DRAM, L1, None, None])
    if memory is None:
        tiles, columns = ceil_div(pixels, 32), ceil_div(channels, 32)
        height = Split("height", busy_cores(tiles, chip.cores))
        block = Split("block", busy_cores(tiles, chip.grid[1]), busy_cores(columns, chip.grid[0]))
        memory = rng.choice([height, block]).memory(pixels, channels, chip)
    source = tiled(1, 1, pixels, channels, dtype=dtype, memory=memory)
    if not memory.is_sharded and rng.random() < 0.3:
        source = rows(batch, axes[0].size, axes[1].size, channels, dtype=dtype, memory=memory)
    window = {"kernel_size": tuple(a.kernel for a in axes), "stride": tuple(a.stride for a in axes)}
    padding = tuple(side for axis in axes for side in (axis.before, axis.after))
    return windows, {"input_tensor": source, "batch_size": batch, "padding": padding, **window}


def _pick_window(rng, call, chip):
    groups = groups_of(call.consuming([0]) if rng.random() < 0.5 else call, chip)
    call = pick(rng, groups[0] if rng.random() < 0.6 else rng.choice(groups[:4]), chip)
    if call is None:
        return None
    if "num_slices" in call.attributes.get("dram_slice_config", {}):
        batch, down, across = call.image
        shape = batch, down.windows, across.windows, call.result.shape[-1]
        return dataclasses.replace(call, results=(Value(0, call.result._replace(shape=shape)),))
    if "num_slices" in call.attributes.get("slice_config", {}):
        return call
    return pick(rng, [moved(call, "result", rng.choice([DRAM, L1, *call.shardings(chip)]))], chip)


def random_conv(rng, chip):
    def axis():
        size, kernel = rng.choice([4, 7, 14, 33, 56, 100, 220]), rng.choice([1, 1, 2, 3, 3, 3, 4, 5, 7])
        pads = (rng.choice([0, kernel // 2, kernel // 2, kernel - 1, 2]) for _ in range(2))
        return Axis(size, kernel, rng.choice([1, 1, 2, 3]), rng.choice([1, 1, 1, 2]), *pads)

    axes = [Axis(1, 1, 1, 1, 0, 0) if rng.random() < 0.15 else axis(), axis()]
    if rng.random() < 0.1:
        axes = [Axis(each.size, 1, 1, 1, 0, 0) for each in axes]
    inputs, outputs = (rng.choice([1, 3, 6, 16, 32, 50, 64, 128, 256, 320]) for _ in range(2))
    groups = rng.choice([1, 1, 1, 2, inputs])
    if groups > 1:
        inputs, outputs = (inputs, inputs) if groups == inputs else (2 * inputs, 2 * outputs)
    if min(each.windows for each in axes) < 1:
        return None
    dtype = rng.choice(["bfloat16", "float32"])
    windows, given = _random_image(rng, axes, inputs, dtype, chip)
    given["weight_tensor"] = rows(outputs, inputs // groups, *given["kernel_size"], dtype=dtype, memory=STAGED)
    if rng.random() < 0.6:
        given |= {"bias_tensor": rows(1, 1, 1, outputs, dtype=dtype, memory=STAGED), "activation": "relu"}
    given |= {"in_channels": inputs, "out_channels": outputs, "groups": groups, "compute_config": compute_config(rng)}
    given |= {"input_height": axes[0].size, "input_width": axes[1].size, "dilation": tuple(a.dilation for a in axes)}
    if dtype == "bfloat16" and rng.random() < 0.4:  # as under precision=fast
        dtype, given["conv_config"] = rng.choice([dtype, "bfloat8_b"]), {"weights_dtype": "bfloat8_b"}
        if given["input_tensor"].layout == "tile":
            given["input_tensor"] = given["input_tensor"]._replace(dtype=rng.choice(["bfloat16", "bfloat8_b"]))
    return _pick_window(rng, op("conv2d", tiled(1, 1, windows, outputs, dtype=dtype), **given), chip)


def random_pool(rng, chip):
    def axis():
        size, kernel = rng.choice([7, 14, 33, 56, 112, 220]), rng.choice([1, 2, 3, 3, 4, 7])
        return Axis(size, kernel, rng.choice([1, 2, kernel]), 1, *(rng.choice([0, kernel // 2]) for _ in range(2)))

    axes, channels = [axis(), axis()], rng.choice([1, 3, 16, 32, 50, 64, 128, 320, 512])
    windows, given = _random_image(rng, axes, channels, "bfloat16", chip)
    given |= {"input_h": axes[0].size, "input_w": axes[1].size, "channels": channels}
    name = rng.choice(["max_pool2d", "avg_pool2d"])
    given |= {"dilation": (1, 1)} if name == "max_pool2d" else {"divisor_override": 4}
    return _pick_window(rng, op(name, tiled(1, 1, windows, channels), **given), chip)


def random_attention(rng, chip):
    batch, groups, size = rng.choice([1, 1, 3, 8, 32]), rng.choice([1, 3, 8]), rng.choice([32, 64, 128, 256])
    heads, keys = groups * rng.choice([1, 3, 8]), rng.choice([23, 64, 128, 250, 256, 1024, 2080])
    cache = tiled(batch, groups, keys, size)
    given = {
        "input_tensor_k": cache,
        "input_tensor_v": cache,
        "scale": 0.125,
        "compute_kernel_config": compute_config(rng),
    }
    if rng.random() < 0.5:
        shards = Memory("l1", "height", chip.grid, batch, (32 * ceil_div(heads, 32), size))
        query = tiled(1, batch, heads, size, memory=rng.choice([shards, shards, DRAM]))
        given |= {"is_causal": False, "attn_mask": tiled(batch, 1, heads, keys)}
        name, result = "transformer.scaled_dot_product_attention_decode", query
    else:
        given["is_causal"] = rng.random() < 0.5
        queries = keys if given["is_causal"] else rng.choice([1, 40, 128, 512])
        query = tiled(batch, heads, queries, size, memory=rng.choice([DRAM, L1]))
        given |= {} if given["is_causal"] or rng.random() < 0.3 else {"attn_mask": tiled(1, 1, queries, keys)}
        given["output_concat_heads"] = rng.random() < 0.5
        name = "transformer.scaled_dot_product_attention"
        result = tiled(batch, 1, queries, heads * size) if given["output_concat_heads"] else query
    call = op(name, result._replace(memory=rng.choice([DRAM, L1])), input_tensor_q=query, **given)
    return pick(rng, groups_of(call, chip)[0], chip)


def random_norm(rng, chip):
    shape = (
        *rng.choice([(), (1,), (3,)]),
        rng.choice([1, 23, 32, 128, 512]),
        32 * rng.choice([1, 4, 12, 18, 24, 64, 128]),
    )
    source = tiled(*shape, dtype=rng.choice(["bfloat16", "float32"]))
    producer = op("matmul", source, input_tensor_a=source, input_tensor_b=tiled(shape[-1], shape[-1]))
    source = source._replace(
        memory=rng.choice(
            producer.shardings(chip) + op("rms_norm", source, input_tensor=source, epsilon=0.0).shardings(chip)
        )
    )
    name = rng.choice(["layer_norm", "rms_norm"])
    gains = dict.fromkeys(rng.choice([(), ("weight",), ("weight", "bias")]), tiled(1, shape[-1], dtype=source.dtype))
    call = op(name, source, input_tensor=source, epsilon=1e-5, **gains, compute_kernel_config=compute_config(rng))
    return pick(rng, [call], chip)


FAMILIES = {
    "norm": random_norm,
    "matmul": random_matmul,
    "conv": random_conv,
    "pool": random_pool,
    "attention": random_attention,
}


def run_in_tight_l1(device, call):
    """Runs the call on the mock device with no more free L1 than the model asks for."""
    chip, page = device.target.chip, 2048
    spare = (chip.l1_usable_bytes - l1_bytes(call, chip)) // page
    ballast = [device.upload(None, tiled(32 * spare * chip.cores, 32, memory=L1))] if spare else []
    device.bind(call)(*(device.upload(None, value.spec) for value in call.inputs))
    ballast.clear()
