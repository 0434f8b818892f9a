"""The simulator as a device: its memory, its errors, and what shares storage."""

import gc
import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.sim_calls import normal, operation, tiled
from ttc.hardware.allocator import Allocator
from ttc.hardware.errors import DeviceError
from ttc.hardware.footprint import Scratch
from ttc.hardware.memory import ChipMemory, Demand
from ttc.hardware.program import HostOp
from ttc.hardware.targets import TARGETS
from ttc.hardware.tensors import DRAM, L1, STAGED, Memory, TensorSpec
from ttc.runtime.devices.sim import Simulator

TARGET = TARGETS["n150"]
CHIP = TARGET.chip


@pytest.fixture
def device():
    return Simulator(TARGET)


def zeros(device, spec):
    return device.upload(np.broadcast_to(np.float32(0), spec.shape), spec)


def in_use(device):
    return device.memory_stats().bytes_in_use


def test_it_refuses_what_the_device_refuses(device):
    spec = tiled([32, 32], "int32")
    with pytest.raises(DeviceError, match="ttnn.matmul.*int32"):
        device.bind(operation("matmul", spec, input_tensor_a=spec, input_tensor_b=spec))
    with pytest.raises(DeviceError, match="ttnn.system"):
        device.bind(operation("system", spec, input_tensor=spec))


def test_operands_go_in_the_order_of_the_definition(device):
    spec, a, b = tiled([3, 5]), normal(3, 5), normal(3, 5, seed=1)
    subtract = device.bind(operation("subtract", spec, input_tensor_b=spec, input_tensor_a=spec))
    (result,) = subtract(device.upload(a, spec), device.upload(b, spec))
    np.testing.assert_array_equal(device.download(result), a - b)


def test_a_padded_tile_takes_every_bank_until_its_last_view_goes(device):
    spec = tiled([3, 5])
    tensor = zeros(device, spec)
    (view,) = device.bind(operation("reshape", tiled([1, 3, 5]), input_tensor=spec, shape=(1, 3, 5)))(tensor)
    assert device.storage_id(view) == device.storage_id(tensor) and device.download(view).shape == (1, 3, 5)
    del tensor
    assert in_use(device) == 4096 * CHIP.dram_banks
    del view
    assert in_use(device) == 0 and device.memory_stats().peak_bytes_in_use == 4096 * CHIP.dram_banks


def test_a_cache_changes_in_place_and_nothing_else_does(device):
    spec, host = tiled([1, 2, 32, 32], "bfloat16"), np.zeros((1, 2, 32, 32), np.float32)
    rows = tiled([1, 1, 2, 32], "bfloat16", Memory("l1", "height", CHIP.grid, 1, (32, 32)))
    index = TensorSpec((1,), "int32", "row_major", DRAM)
    cache = device.upload(host, spec)
    (clone,) = device.bind(operation("clone", spec, input=spec))(cache)
    (view,) = device.bind(operation("reshape", tiled([64, 32], "bfloat16"), input_tensor=spec, shape=(64, 32)))(cache)
    before = device.download(view)
    operands = {"cache_tensor": spec, "input_tensor": rows, "update_idxs_tensor": index}
    update = device.bind(operation("experimental.paged_update_cache", spec, **operands))
    (updated,) = update(
        cache, device.upload(np.ones(rows.shape, np.float32), rows), device.upload(np.int32([5]), index)
    )
    assert device.storage_id(updated) == device.storage_id(cache) != device.storage_id(clone)
    assert np.flatnonzero(device.download(view)[:, 0]).tolist() == [5, 37]
    assert not (host.any() or before.any() or device.download(clone).any())


def test_dram_runs_out_without_using_the_hosts_memory(device):
    spec = tiled([32768, 40960])  # 5 GiB
    full = device.bind(operation("full", spec, shape=spec.shape, fill_value=1.0))
    tracemalloc.start()
    try:
        held = [full(), full()]
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()
    with pytest.raises(DeviceError, match=r"out of DRAM: float32\[32768, 40960\] needs 447,393,792 bytes of each bank"):
        full()
    held.pop()
    assert device.download(*full())[-1, -1] == 1


def test_a_staged_weight_takes_dram_as_tiles_from_its_first_use(device):
    image, weight = tiled([1, 1, 64, 3], "bfloat16"), TensorSpec((32, 3, 5, 5), "bfloat16", "row_major", STAGED)
    sizes = {"in_channels": 3, "out_channels": 32, "batch_size": 1, "input_height": 8, "input_width": 8, "groups": 1}
    sizes |= {"kernel_size": (5, 5), "stride": (1, 1), "padding": (2, 2, 2, 2), "dilation": (1, 1)}
    result = tiled([1, 1, 64, 32], "bfloat16")
    convolve = device.bind(operation("conv2d", result, input_tensor=image, weight_tensor=weight, **sizes))
    staged = zeros(device, weight)
    assert 2 * weight.size <= in_use(device) < 3 * weight.size
    convolve(zeros(device, image), staged)
    assert in_use(device) == 3 * 2048 * CHIP.dram_banks  # 25 tiles on 12 banks


def test_a_shard_on_one_core_takes_its_addresses_on_all(device):
    interleaved = tiled([32 * CHIP.cores, 32 * 200], memory=L1)  # 200 tiles a core
    _held = zeros(device, tiled([32, 32 * 200], memory=Memory("l1", "height", (1, 1), 1, (32, 32 * 200))))
    with pytest.raises(DeviceError, match="out of L1: .* needs 819,200 bytes of each bank, but 819,200 of"):
        zeros(device, interleaved)


def test_a_call_fails_while_tensors_lie_where_its_circular_buffers_go(device):
    spec = tiled([64, 64])
    matmul, x = device.bind(operation("matmul", spec, input_tensor_a=spec, input_tensor_b=spec)), zeros(device, spec)
    filler = zeros(device, tiled([32 * CHIP.cores, 32 * (CHIP.l1_usable_bytes // 4096)], memory=L1))
    used = in_use(device)
    with pytest.raises(DeviceError, match="circular buffers of ttnn.matmul clash with tensors in L1") as kept:
        matmul(x, x)
    assert kept.traceback and in_use(device) == used
    del filler
    assert not device.download(*matmul(x, x)).any()


@pytest.mark.parametrize(
    ("scratch", "message"),
    [
        (Scratch(circular_buffer_bytes=2_000_000), "circular buffers of f need 2,000,000 bytes"),
        (Scratch(circular_buffer_bytes=700_000, l1_bytes=700_000), "clash"),
        (Scratch(l1_bytes=2_000_000), "out of L1: a temporary of f"),
        (Scratch(l1_bytes=1_000_000, dram_bytes=1 << 31), "out of DRAM: a temporary of f"),
    ],
)
def test_scratch_that_does_not_fit(scratch, message):
    memory = ChipMemory(CHIP)
    with pytest.raises(DeviceError, match=message) as kept:
        memory.launch(Demand(HostOp("f", {}, {}), scratch, {}, {}))
    assert kept.traceback  # which must hold no memory
    memory.launch(Demand(HostOp("f", {}, {}), Scratch(CHIP.l1_usable_bytes - CHIP.dram_alignment), {}, {}))


def test_the_collector_may_free_tensors_inside_the_allocator(device, monkeypatch):
    allocate = Allocator.allocate

    def collect_then_allocate(self, size):
        used = self.used
        gc.collect(0)
        assert self.used == used
        return allocate(self, size)

    monkeypatch.setattr(Allocator, "allocate", collect_then_allocate)
    for _ in range(5):
        cycle = [zeros(device, tiled([32, 32]))]
        cycle.append(cycle)
        del cycle
    gc.collect()
    assert in_use(device) == 0


def test_a_thread_drops_tensors_while_another_holds_the_device(device):
    held = [zeros(device, tiled([32, 32])) for _ in range(100)]
    with device.lock:
        thread = threading.Thread(target=held.clear)
        thread.start()
        thread.join(10)
        assert not thread.is_alive() and in_use(device) == 0


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(st.integers(-5, 40), max_size=60), st.booleans())
def test_the_allocator_is_first_fit(steps, downwards):
    """Against a map of every unit. A positive step allocates that many bytes, and another frees a buffer."""
    unit, units = 4, 32
    allocator, taken, live = Allocator(unit * units, unit, downwards=downwards), np.zeros(units, bool), []
    for step in steps:
        if step > 0:
            count = -(-step // unit)
            fits = [start for start in range(units - count + 1) if not taken[start : start + count].any()]
            start = fits[-1 if downwards else 0] if fits else None
            assert allocator.allocate(step) == (start and start * unit)
            if fits:
                live.append(slice(start, start + count))
                taken[live[-1]] = True
        elif live:
            span = live.pop(step % len(live))
            allocator.free(span.start * unit)
            taken[span] = False
        assert allocator.used == taken.sum() * unit
        assert allocator.lowest_address == min((span.start for span in live), default=units) * unit
