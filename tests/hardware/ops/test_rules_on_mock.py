"""The rules against the real ttnn. RULES_SWEEP=N tries N times as many forms, from another seed."""

import os

import pytest

from support.op_forms import FORMS, random_ops
from support.real_ttnn import needs_ttnn
from support.refused_forms import REFUSED_BY_TTNN, WRONG_IN_TTNN
from support.ttnn_ops import op, rows, tiled
from ttc.hardware.errors import DeviceError
from ttc.hardware.footprint import INPUT
from ttc.hardware.ops import CALLS
from ttc.hardware.ops.elementwise import Elementwise
from ttc.hardware.targets import target_named
from ttc.hardware.tensors import DRAM, L1, Memory, bank_bytes
from ttc.runtime.devices import open_device

pytestmark = needs_ttnn
SWEEP = int(os.environ.get("RULES_SWEEP", "1"))


@pytest.fixture(scope="module", params=["n150", "p150"])
def device(request):
    return open_device(target_named(request.param), "mock")


def l1_bytes(values, chip):
    return sum(bank_bytes(value.spec, chip) for value in values if value.spec.memory.buffer == "l1")


def spare_l1(call, chip):
    """What the rules say that the call leaves free of an empty core; negative where they refuse it."""
    try:
        scratch = call.scratch(chip)
    except DeviceError:
        return -1
    tensors = l1_bytes([*call.inputs, *(() if call.shares_storage else call.results)], chip)
    return chip.l1_usable_bytes - tensors - scratch.circular_buffer_bytes - scratch.l1_bytes


def peak_by_stages(call, chip):
    stages = call.scratch(chip).stages
    sizes = [stage.l1_bytes or l1_bytes(call.results, chip) for stage in stages]
    live, peak = l1_bytes(call.inputs, chip), 0
    for stage, size in zip(stages, sizes):
        peak = max(peak, live + size + stage.circular_buffer_bytes)
        live += size - sum(l1_bytes(call.inputs[:1], chip) if at == INPUT else sizes[at] for at in stage.frees)
    return peak


def ballast(device, size):
    """Takes `size` bytes of every core's L1, or a little less."""
    chip = device.target.chip
    words = size // chip.dram_alignment * chip.dram_alignment // 4
    return words and device.upload(None, rows(chip.cores, words, dtype="uint32", memory=L1))


def assert_as_the_rules_say(call, device):
    chip = device.target.chip
    spare, kernel = spare_l1(call, chip), device.bind(call)
    inputs = [device.upload(None, value.spec) for value in call.inputs]
    with device.measuring_l1() as usage:
        storage = device.storage_id(kernel(*inputs)[0])  # the device checks the results' types
    assert (storage in map(device.storage_id, inputs)) == call.shares_storage, call
    # ttnn adds up the buffers of different cores, so that its figure can pass what a core has.
    assert min(usage.peak_bytes, chip.l1_usable_bytes) <= chip.l1_usable_bytes - spare, call
    held = ballast(device, spare)
    kernel(*inputs)  # some kernels choose by the L1 that is free
    del held


@pytest.mark.parametrize("name", FORMS)
def test_what_the_rules_accept_runs_within_its_scratch(name, device):
    chip = device.target.chip
    wanted = SWEEP * (1 if issubclass(CALLS[name], Elementwise) and not name.endswith(("cast", "where")) else 3)
    drawn = random_ops(name, 25 * wanted, chip, seed=f"{device.target.name} {SWEEP}")
    accepted = [call for call in drawn if spare_l1(call, chip) >= 0][:wanted]
    assert len(accepted) == wanted, "the rule refuses nearly everything"
    for call in accepted:
        assert_as_the_rules_say(call, device)


def test_rows_of_a_language_model_run_within_their_scratch(device):
    chip, tokens = device.target.chip, rows(1, 32, dtype="uint32")
    for width in 2048, 5120, 8192, 12288:
        assert_as_the_rules_say(
            op("embedding", tiled(1, 32, width), input_tensor=tokens, weight=rows(4, width)), device
        )
    assert_as_the_rules_say(op("to_layout", rows(32, 16032), tensor=tiled(32, 16032)), device)
    spread = tiled(32, 2048, memory=Memory("l1", "width", chip.grid, 16, (32, 128)))
    narrow = op("matmul", tiled(32, 160), input_tensor_a=spread, input_tensor_b=tiled(2048, 160))
    assert_as_the_rules_say(narrow.candidates(chip)[0][0][0], device)


@pytest.mark.parametrize("memory", [DRAM, L1], ids=["dram", "l1"])
@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
def test_a_pool_frees_its_temporaries_when_its_stages_say(name, memory, device):
    chip, image = device.target.chip, tiled(1, 1, 128 * 128, 128, memory=memory)
    window = {"kernel_size": (2, 2), "stride": (2, 2), "padding": (0, 0, 0, 0), "channels": 128, "batch_size": 1}
    pool = op(name, tiled(1, 1, 64 * 64, 128, memory=memory), input_tensor=image, input_h=128, input_w=128, **window)
    call = next(iter(pool.candidates(chip)))[0][0]
    with device.measuring_l1() as usage:
        run_on(device, call)
    assert 0.7 * peak_by_stages(call, chip) < usage.peak_bytes <= peak_by_stages(call, chip)


def run_on(device, call):
    return device.bind(call)(*(device.upload(None, value.spec) for value in call.inputs))


@pytest.mark.parametrize("reason", REFUSED_BY_TTNN)
def test_ttnn_refuses_what_the_rules_say_it_does(reason):
    with pytest.raises(DeviceError):
        run_on(open_device(target_named("n150"), "mock"), REFUSED_BY_TTNN[reason])


@pytest.mark.parametrize("reason", WRONG_IN_TTNN)
def test_ttnn_does_not_notice_the_forms_that_it_gets_wrong(reason):
    call = WRONG_IN_TTNN[reason]
    assert len(run_on(open_device(target_named("n150"), "mock"), call)) == len(call.results)


def test_l1_holds_exactly_what_the_target_says(device):
    chip = device.target.chip
    held = ballast(device, chip.l1_usable_bytes)
    with pytest.raises(DeviceError):
        ballast(device, chip.dram_alignment)
    del held


def test_dram_holds_what_the_target_says(device):
    chip = device.target.chip
    assert device.memory_stats().bytes_limit == chip.dram_usable_bytes * chip.dram_banks


@pytest.mark.parametrize("memory", [DRAM, L1, Memory("l1", "height", (4, 4), 16, (96, 32))])
def test_tensors_take_the_bytes_that_we_count(memory, device):
    chip = device.target.chip
    specs = [tiled(3, 500, 24, dtype=dtype, memory=memory) for dtype in ("float32", "bfloat16", "bfloat8_b")]
    if not memory.is_sharded:
        specs += [rows(500, width, memory=memory) for width in (1, 9, 24, 1001)] + [tiled(memory=memory)]
    for spec in specs:
        before = device.memory_stats().bytes_in_use
        held = [device.upload(None, spec)]
        if memory == DRAM:
            assert device.memory_stats().bytes_in_use - before == bank_bytes(spec, chip) * chip.dram_banks, spec
        else:
            held.append(ballast(device, chip.l1_usable_bytes - bank_bytes(spec, chip)))
            with pytest.raises(DeviceError):
                ballast(device, chip.dram_alignment)
        held.clear()
