"""The rules of the configured calls, with the mock device as their judge."""

import itertools
import random

import pytest

from support.random_calls import FAMILIES, moved, run_in_tight_l1
from support.real_ttnn import needs_ttnn, replay_op
from support.ttnn_ops import PRECISE, op, rows, tiled
from ttc.hardware.errors import DeviceError
from ttc.hardware.ops.matmul_configs import GridConfig
from ttc.hardware.targets import WORMHOLE, target_named
from ttc.hardware.tensors import L1, STAGED, Memory
from ttc.runtime.devices import open_device

SEEDS = {"n150": 0, "p150": 1}
CALLS = 8  # of each family


@needs_ttnn
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("target", SEEDS)
def test_a_call_runs_in_the_l1_that_its_rule_asks_for(target, family):
    device = open_device(target_named(target), "mock")
    rng = random.Random(SEEDS[target])
    drawn = (FAMILIES[family](rng, device.target.chip) for _ in range(20 * CALLS))
    calls = list(itertools.islice(filter(None, drawn), CALLS))
    assert len(calls) == CALLS
    for call in calls:
        run_in_tight_l1(device, call)


def product(**changes):
    config = {"kind": GridConfig.path, "compute_with_storage_grid_size": (8, 2), "transpose_mcast": False}
    config |= {"in0_block_w": 2, "out_subblock_h": 1, "out_subblock_w": 1, "per_core_M": 2, "per_core_N": 4} | changes
    operands = {"input_tensor_a": tiled(128, 128), "input_tensor_b": tiled(128, 1024)}
    return op("matmul", tiled(128, 1024), **operands, program_config=config, compute_kernel_config=PRECISE)


def convolution(side=56, width=None, channels=64, kernel=3, **configs):
    width = width or side
    image, weight = tiled(1, 1, side * width, channels), rows(channels, channels, kernel, kernel, memory=STAGED)
    sizes = {"in_channels": channels, "out_channels": channels, "input_height": side, "input_width": width}
    window = {"kernel_size": (kernel, kernel), "stride": (1, 1), "padding": (kernel // 2,) * 4, "dilation": (1, 1)}
    return op(
        "conv2d", image, input_tensor=image, weight_tensor=weight, batch_size=1, groups=1, **sizes, **window, **configs
    )


def whole(**config):
    return {"conv_config": {"shard_layout": "HEIGHT_SHARDED", **config}, "slice_config": {"slice_type": "L1Full"}}


def decode(keys, chunk):
    cache, query = tiled(1, 2, keys, 64), tiled(1, 1, 4, 64)
    config = {"compute_with_storage_grid_size": (8, 8), "q_chunk_size": 32, "k_chunk_size": chunk}
    operands = {"input_tensor_q": query, "input_tensor_k": cache, "input_tensor_v": cache}
    given = {"attn_mask": tiled(1, 1, 4, keys), "scale": 0.125, "is_causal": False, "program_config": config}
    return op("transformer.scaled_dot_product_attention_decode", query, **operands, **given)


HEIGHT_SHARDS = Memory("l1", "height", (8, 8), 2, (64, 128))
REFUSED = {
    "in0_block_w that divides": product(in0_block_w=3),
    "room for subblocks of 4": product(out_subblock_h=2, out_subblock_w=4),
    "needs 16x2 cores": product(per_core_N=2),
    "needs block shards": moved(product(), "input_tensor_a", HEIGHT_SHARDS),
    "too narrow": convolution(2048, 1, **whole(config_tensors_in_dram=True)),
    "circular buffers": convolution(1024, **whole()),
    "chunks that divide its keys": decode(96, 64),
}


@pytest.mark.parametrize("complaint", REFUSED)
def test_a_wrong_config_is_refused(complaint):
    with pytest.raises(DeviceError, match=complaint):
        REFUSED[complaint].scratch(WORMHOLE)


@needs_ttnn
@pytest.mark.parametrize("complaint", REFUSED)
def test_ttnn_refuses_it_too(complaint):
    with pytest.raises(DeviceError, match="ttnn refuses"):
        replay_op(REFUSED[complaint])


@needs_ttnn
@pytest.mark.parametrize("call", [product(), convolution(**whole(config_tensors_in_dram=True)), decode(128, 64)])
def test_its_right_twin_passes_both(call):
    call = moved(call, "result", L1)
    assert 0 < replay_op(call).circular_buffer_bytes <= call.scratch(WORMHOLE).circular_buffer_bytes


@pytest.mark.parametrize(
    ("call", "fits"),
    [
        (convolution(), True),
        (convolution(2048), True),  # in slices
        (convolution(kernel=1), False),  # a matrix product
        (convolution(8, channels=8192), False),  # one block of its weights is larger than L1
    ],
)
def test_which_convolutions_fit(call, fits):
    assert call.fits(WORMHOLE) is fits
