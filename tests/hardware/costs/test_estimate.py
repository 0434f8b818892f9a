import random

import pytest

from support.random_calls import FAMILIES
from support.ttnn_ops import EVERY_CALL, op, rows, tiled
from ttc.hardware.costs.windows import spread
from ttc.hardware.estimate import estimate
from ttc.hardware.program import HostOp
from ttc.hardware.targets import BLACKHOLE, WORMHOLE
from ttc.hardware.tensors import DRAM, L1, STAGED, Memory, stored_bytes

CHIPS = pytest.mark.parametrize("chip", [WORMHOLE, BLACKHOLE], ids=lambda chip: chip.arch)

PAIR = {"cluster_axis": 1, "group_size": 2}


def cost(name, results, /, **arguments):
    return estimate(op(name, results, **arguments), WORMHOLE)


def product(m, k, n, *, fidelity="HiFi2", a=DRAM, b=DRAM, dtype="bfloat16", **attributes):
    operands = {"input_tensor_a": tiled(m, k, memory=a), "input_tensor_b": tiled(k, n, dtype=dtype, memory=b)}
    return cost(
        "matmul", tiled(m, n, memory=a), **operands, compute_kernel_config={"math_fidelity": fidelity}, **attributes
    )


def blocks(kind, per_m, per_n, step, **more):
    if "DRAM" not in kind:  # with subblocks of 0, the model takes the best
        more = {"compute_with_storage_grid_size": (8, 8), "out_subblock_h": 0, "out_subblock_w": 0} | more
    return {
        "kind": f"MatmulMultiCoreReuse{kind}ProgramConfig",
        "per_core_M": per_m,
        "per_core_N": per_n,
        "in0_block_w": step,
        **more,
    }


def convolution(memory=DRAM, size=56, channels=64, **attributes):
    image = tiled(1, 1, size * size, channels, memory=memory)
    geometry = {"kernel_size": (3, 3), "stride": (1, 1), "padding": (1, 1, 1, 1), "dilation": (1, 1), "groups": 1}
    sizes = {
        "in_channels": channels,
        "out_channels": channels,
        "batch_size": 1,
        "input_height": size,
        "input_width": size,
    }
    weight = rows(channels, channels, 3, 3, memory=STAGED)
    return cost("conv2d", image, input_tensor=image, weight_tensor=weight, **geometry, **sizes, **attributes)


def assert_within_peak_rates(call, chip):
    found = estimate(call, chip)
    assert found.ns >= max(found.peak_matmul_ns, found.dram_bytes / chip.dram_gb_per_s), call
    assert found.bound in ("compute", "dram", "noc", "dispatch")


def test_the_host_is_free():
    assert estimate(HostOp("ttir.add", {}, {}), WORMHOLE).ns == 0


@CHIPS
def test_no_call_beats_the_chip(chip):
    rng = random.Random(0)
    drawn = [make(rng, chip) for make in FAMILIES.values() for _ in range(15)]
    for call in [*EVERY_CALL, *filter(None, drawn)]:
        assert_within_peak_rates(call, chip)


def test_an_add_is_faster_in_l1_and_fastest_in_shards():
    specs = [tiled(4096, 512, memory=memory) for memory in (DRAM, L1, spread((4096, 512), "height", (8, 8)))]
    in_dram, in_l1, in_shards = (cost("add", x, input_tensor_a=x, input_tensor_b=x) for x in specs)
    assert in_dram.ns > in_l1.ns > in_shards.ns
    assert [found.bound for found in (in_dram, in_l1, in_shards)] == ["dram", "noc", "compute"]
    assert (in_dram.dram_read_bytes, in_dram.dram_written_bytes, in_l1.dram_bytes) == (8 << 20, 4 << 20, 0)


def test_fewer_cores_take_longer():
    few, many = (tiled(4096, 512, memory=spread((4096, 512), "height", grid)) for grid in ((8, 1), (8, 8)))
    assert cost("exp", few, input_tensor=few).ns / cost("exp", many, input_tensor=many).ns == pytest.approx(8, rel=0.05)


def test_a_tiny_op_is_bound_by_dispatch():
    assert cost("neg", tiled(1, 1), input_tensor=tiled(1, 1)).bound == "dispatch"


def test_a_view_is_free_and_another_reshape_is_not():
    assert cost("reshape", tiled(2, 32, 64), input_tensor=tiled(64, 64), shape=(2, 32, 64)).ns == 0
    # Each tile of the result takes its rows from two tiles.
    assert cost("reshape", tiled(32, 128), input_tensor=tiled(64, 64), shape=(32, 128)).dram_bytes == 3 * 8192


@pytest.mark.parametrize(
    ("name", "result", "arguments", "measured_us"),
    [
        ("argmax", rows(32, 1, dtype="uint32"), {"input_tensor": tiled(32, 128256), "dim": 1}, 100_000),
        ("reshape", tiled(32, 1, 6144), {"input_tensor": tiled(32, 6144), "shape": (32, 1, 6144)}, 214),
        ("all_reduce", tiled(1, 1, 32, 8192), {"input_tensor": tiled(1, 1, 32, 8192), **PAIR}, 91),
    ],
)
def test_times_measured_on_wormhole_and_left_out_of_the_fit(name, result, arguments, measured_us):
    assert cost(name, result, **arguments).kernel_ns / 1e3 == pytest.approx(measured_us, rel=0.25)


def test_a_reshard_costs_time_but_no_dram():
    tall, square = (tiled(2048, 512, memory=spread((2048, 512), kind, (8, 8))) for kind in ("height", "block"))
    moved = cost("to_memory_config", square, tensor=tall)
    assert 0 < moved.ns < cost("to_memory_config", tiled(2048, 512), tensor=tall).ns
    assert moved.dram_bytes == 0


def test_a_large_matmul_follows_fidelity_and_format():
    precise, usual, small = (
        product(4096, 4096, 4096, fidelity="HiFi4"),
        product(4096, 4096, 4096),
        product(4096, 4096, 4096, dtype="bfloat8_b"),
    )
    assert precise.ns > usual.ns > small.ns
    assert (precise.flops, precise.bound) == (2 * 4096**3, "compute")
    assert precise.peak_matmul_ns == 128**3 * 64 / 64


def test_a_matmul_follows_its_config():
    def timed(*sizes, **more):
        return product(2048, 2048, 2048, program_config=blocks("MultiCast", *sizes, **more))

    assert timed(16, 16, 8).ns > 2 * timed(8, 8, 8).ns
    assert timed(8, 8, 1).ns > timed(8, 8, 8).ns
    assert timed(8, 8, 8).dram_read_bytes == 2 * (8 << 20)
    assert timed(8, 8, 8, out_block_h=4, out_block_w=8).dram_read_bytes == 3 * (8 << 20)


def test_decoding_is_bound_by_dram_and_faster_with_sharded_weights():
    shards, banks = spread((32, 4096), "width", (8, 8)), Memory("dram", "width", (12, 1), 12, (4096, 352))
    options = {"a": shards, "dtype": "bfloat8_b", "fidelity": "LoFi"}
    plain = product(32, 4096, 4096, **options, program_config=blocks("MultiCast1D", 1, 2, 2, mcast_in0=True))
    sharded = product(32, 4096, 4096, **options, b=banks, program_config=blocks("MultiCastDRAMSharded", 1, 2, 2))
    assert plain.bound == sharded.bound == "dram"
    assert sharded.ns < plain.ns


def test_hidden_programs_are_counted():
    assert product(64, 64, 64, activation="relu").programs == 2
    assert product(64, 64, 64, activation="relu", program_config=blocks("MultiCast", 1, 1, 2)).programs == 1
    x = tiled(64, 64)
    assert cost("scatter", x, input=x, dim=1, index=tiled(64, 8, dtype="uint32"), src=tiled(64, 8)).programs == 5


def test_an_embedding_reads_its_rows_unless_the_table_is_tiled():
    indices, result = rows(1, 32, dtype="uint32"), tiled(1, 32, 256, memory=L1)
    assert cost("embedding", result, input_tensor=indices, weight=rows(50_000, 256)).dram_bytes == 32 * (4 + 512)
    assert cost("embedding", result, input_tensor=indices, weight=tiled(50_000, 256)).dram_bytes > 2 * 50_000 * 512


def test_a_cache_update_writes_one_row_of_tiles_for_each_head():
    cache, update = tiled(1, 4, 1024, 64), tiled(1, 1, 4, 64, memory=Memory("l1", "height", (1, 1), 1, (32, 64)))
    arguments = {"cache_tensor": cache, "input_tensor": update, "update_idxs_tensor": rows(1, dtype="int32")}
    assert cost("experimental.paged_update_cache", cache, **arguments).dram_written_bytes == 4 * 2 * 2048


def test_a_convolution_pays_for_moves_and_slices():
    resident, whole = convolution(spread((56 * 56, 64), "height", (8, 8))), convolution()
    sliced = convolution(slice_config={"slice_type": "DRAMSliceHeight", "num_slices": 4})
    assert resident.ns < whole.ns < sliced.ns
    assert [found.programs for found in (resident, whole, sliced)] == [2, 4, 2 + 4 * 4]  # and two reshapes
    assert resident.dram_bytes == 9 * 64 * 64 * 2
    assert resident.flops == whole.flops == sliced.flops == 2 * 56 * 56 * 9 * 64 * 64


def test_block_shards_suit_a_small_deep_image_and_height_shards_a_large_one():
    def timed(layout, size, channels):
        return convolution(L1, size, channels, conv_config={"shard_layout": f"{layout}_SHARDED"}).ns

    assert timed("BLOCK", 7, 512) < timed("HEIGHT", 7, 512)
    assert timed("HEIGHT", 112, 32) < timed("BLOCK", 112, 32)


def test_transfers_take_the_time_of_the_host_link():
    spec = tiled(4096, 4096)
    host = spec._replace(layout="row_major", memory=Memory("host"))
    assert stored_bytes(spec) / cost("to_device", spec, tensor=host).ns == pytest.approx(24, rel=0.01)
    assert stored_bytes(spec) / cost("from_device", host, tensor=spec).ns == pytest.approx(11, rel=0.01)
