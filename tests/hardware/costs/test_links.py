import pytest

from support.ttnn_ops import op, tiled
from ttc.hardware.estimate import estimate
from ttc.hardware.mesh import Mesh
from ttc.hardware.targets import BLACKHOLE, WORMHOLE
from ttc.hardware.tensors import stored_bytes

FOUR = {"cluster_axis": 1, "group_size": 4}
X = tiled(1, 1, 256, 512)


def call(name, width, result_width):
    return op(name, tiled(1, 1, 3200, result_width), input_tensor=tiled(1, 1, 3200, width), dim=3, **FOUR)


@pytest.mark.parametrize(
    ("collective", "measured_us"),
    [
        (call("all_gather", 384, 1536), 201),
        (call("all_gather", 576, 2304), 288),
        (call("reduce_scatter", 1536, 384), 196),
        (call("reduce_scatter", 7168, 1792), 837),
    ],
)
def test_blackhole_agrees_with_a_profile_that_no_constant_was_fitted_to(collective, measured_us):
    cost = estimate(collective, BLACKHOLE)
    assert cost.bound == "link" and cost.kernel_ns / 1e3 == pytest.approx(measured_us, rel=0.1)
    assert estimate(collective, WORMHOLE).kernel_ns > 3 * cost.kernel_ns


@pytest.mark.parametrize(
    ("name", "kibibytes", "measured_us"),
    [
        ("all_gather", 512, 45.8),
        ("all_gather", 8192, 377),
        ("reduce_scatter", 1024, 78.4),
        ("reduce_scatter", 8192, 441),
    ],
)
def test_a_ring_of_eight_wormhole_chips_agrees_with_the_published_sweep(name, kibibytes, measured_us):
    """Up to 512 KiB the sweep's reduce_scatter is another program, which `use_l1_small_for_semaphores` rules out."""
    whole, part = tiled(1, 1, 32, 16 * kibibytes), tiled(1, 1, 32, 2 * kibibytes)
    result, source = (whole, part) if name == "all_gather" else (part, whole)
    collective = op(name, result, input_tensor=source, dim=3, cluster_axis=1, group_size=8, topology="Ring")
    assert estimate(collective, WORMHOLE).kernel_ns / 1e3 == pytest.approx(measured_us, rel=0.12)


@pytest.mark.parametrize(
    ("collective", "copies"),
    [
        (op("all_gather", tiled(1, 4, 256, 512), input_tensor=X, dim=1, **FOUR), 2 * 12),
        (op("reduce_scatter", tiled(1, 1, 64, 512), input_tensor=X, dim=2, **FOUR), 2 * 3),
        (op("all_reduce", X, input_tensor=X, **FOUR), 2 * 6),
        (op("all_reduce", X, input_tensor=X, cluster_axis=0, group_size=2), 4 * 2),
        (op("experimental.all_to_all_async_generic", X, input_tensor=X, in_dim=2, out_dim=3, **FOUR), 2 * 5),
        (op("point_to_point", X, output_tensor=X, input_tensor=X, sender_coord=(1, 3), receiver_coord=(1, 0)), 3),
        (op("mesh_partition", tiled(1, 1, 64, 512), input_tensor=X, dim=2, **FOUR), 0),
        (op("exp", X, input_tensor=X), 0),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_byte_counts_on_each_link_that_it_crosses(collective, copies):
    assert collective.link_bytes(Mesh.of(2, 4)) == copies * stored_bytes(X)


def test_a_sum_that_cannot_be_cut_is_gathered():
    x = tiled(1, 1, 32, 96)
    assert op("all_reduce", x, input_tensor=x, **FOUR).link_bytes(Mesh.of(1, 4)) == 12 * stored_bytes(x)
