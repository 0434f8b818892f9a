"""The simulator's chips: whose memory is whose."""

import numpy as np
import pytest

from support.ttnn_ops import op, tiled
from ttc.hardware.errors import DeviceError, InputError
from ttc.hardware.mesh import Mesh
from ttc.hardware.targets import TARGETS
from ttc.runtime.devices import open_device
from ttc.runtime.devices.sim import MeshSimulator, Simulator
from ttc.runtime.devices.sim.memory import SystemMemory

QB2 = TARGETS["qb2"]
X = tiled(1, 1, 32, 32, dtype="float32")
PAIR = Mesh((1, 2), (3, 1))


@pytest.fixture
def system():
    return SystemMemory(QB2)


def chip(system, number):
    return Simulator(QB2, Mesh((1, 1), (number,)), system)


def in_use(system):
    return [bool(chip(system, number).memory_stats().bytes_in_use) for number in range(QB2.chips)]


def test_a_mesh_takes_memory_of_its_own_chips(system):
    device, parts = MeshSimulator(QB2, PAIR, system), np.arange(2048, dtype=np.float32).reshape(2, *X.shape)
    (negated,) = device.bind(op("neg", X, input_tensor=X))(device.upload(parts, X))
    np.testing.assert_array_equal(device.download(negated), -parts)
    assert in_use(system) == [False, True, False, True]
    del negated
    assert not any(in_use(system))


def test_the_chip_that_is_full_is_named_and_the_others_are_freed(system):
    large = tiled(1 << 17, 40_000, dtype="float32")
    held = chip(system, 1).upload(np.broadcast_to(np.float32(0), large.shape), large)
    with pytest.raises(DeviceError, match="chip 1: out of DRAM") as raised:
        MeshSimulator(QB2, PAIR, system).upload(np.broadcast_to(np.float32(0), (2, *large.shape)), large)
    assert in_use(system) == [False, True, False, False], (held, raised)


def test_a_bfloat16_sum_rounds_at_each_chip():
    device, x = MeshSimulator(QB2, Mesh.of(1, 4)), tiled(1, 1, 1, 1)
    parts = device.upload(np.array([256, 1, 1, 1], np.float32).reshape(4, *x.shape), x)
    (total,) = device.bind(op("all_reduce", x, input_tensor=x, cluster_axis=1, group_size=4))(parts)
    assert device.download(total).ravel().tolist() == [256] * 4


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (op("all_reduce", X, input_tensor=X, cluster_axis=1, group_size=4), "joins 4 chips, but the mesh is 2x2"),
        (
            op("point_to_point", X, output_tensor=X, input_tensor=X, sender_coord=(0, 0), receiver_coord=(0, 2)),
            "outside",
        ),
        (
            op("point_to_point", X, output_tensor=X, input_tensor=X, sender_coord=(0, 0), receiver_coord=(1, 1)),
            "one row",
        ),
    ],
)
def test_a_call_must_suit_the_mesh(call, cause):
    with pytest.raises(DeviceError, match=cause):
        MeshSimulator(QB2, Mesh.of(2, 2)).bind(call)


@pytest.mark.parametrize("mesh", [Mesh.of(2, 4), Mesh((1, 1), (4,)), Mesh((1, 2), (1, 1))])
def test_a_mesh_must_fit_its_target(mesh):
    with pytest.raises(InputError, match="does not fit qb2, which has 4"):
        open_device(QB2, "sim", mesh)
