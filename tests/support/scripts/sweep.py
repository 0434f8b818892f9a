"""Holds each call of the real ttnn to our simulator, and to what its definition says of tile padding.

    python sweep.py [PATTERN] [--after N] [--random N] [--seed S]

It needs ttsim or a card. Free memory and all tile padding that a call does not ask for hold NaN, or a large number.
"""

import argparse
import math
import re
import sys

import numpy as np

from support.op_forms import FORMS, random_ops
from support.sweep_cases import Case, operands, sweep_cases
from support.ttnn_ops import tiled
from ttc.hardware import dtypes
from ttc.hardware.errors import DeviceError
from ttc.hardware.ops import CALLS, settings
from ttc.hardware.ops.elementwise import Elementwise
from ttc.hardware.tensors import DRAM, FINITE, L1, has_padding, matrix
from ttc.runtime.devices import find_card, open_device
from ttc.runtime.devices.cards import find_ttsim
from ttc.runtime.devices.shadow import Shadow

LITTER = math.nan, 12345  # for integers, both are the number
ORDINARY = 50  # more than any bias, and less than any litter
NAN_IN_EVERY_FORMAT = np.uint32(0x7FC07FC0).view(np.float32)
MOST_ELEMENTS = 1 << 16  # of a random case's tensor, with its padding, since ttsim is slow
LANEWISE = "ttnn.add", "ttnn.exp", "ttnn.where", "ttnn.typecast"  # stand for all that move their tiles alike

target = ttsim.target if (ttsim := find_ttsim()) else find_card()
device = open_device(target, "ttnn")
library = device.system.library()

import ttnn  # noqa: E402 (the device sets up its environment)

from ttc.runtime.devices.ttnn.support import to_numpy  # noqa: E402


def dirty_memory():
    for memory in DRAM, L1:
        device.upload(np.full((1024, 1024), NAN_IN_EVERY_FORMAT), tiled(1024, 1024, dtype="float32", memory=memory))


def upload(shadow, array, spec, padding):
    if not has_padding(spec):
        return shadow.upload(array, spec)
    forms = settings.dtype(spec.dtype), settings.layout(spec.layout), settings.memory_config(spec.memory)
    dtype, layout, memory = library.evaluate(forms)
    tensor = ttnn.Tensor(np.ascontiguousarray(array), dtype, layout=layout, pad_value=padding)
    return device._hold(ttnn.to_device(tensor, library.device, memory))


def holds(handle, spec, value):
    """Whether all of its padding does."""
    tensor = ttnn.to_memory_config(handle.get(), ttnn.DRAM_MEMORY_CONFIG) if spec.memory.is_sharded else handle.get()
    whole = to_numpy(ttnn.reshape(tensor, tensor.padded_shape, tensor.padded_shape))
    *_, height, width = (1, 1, *spec.shape)
    whole[..., :height, :width] = value
    if value == FINITE:
        return (np.abs(whole) < ORDINARY).all()
    return (whole == np.array(value).astype(whole.dtype)).all()


def littered(call, litter):
    """Block floats come only from the host, and from products whose padded columns are zero."""
    clean = {index: 0 for index, spec in enumerate(call.sources) if spec.dtype in dtypes.BLOCK_FLOATS}
    usual = {"float32": litter, "bfloat16": litter if math.isnan(litter) else 96.0}
    return [
        (clean | call.padding_needed).get(i, usual.get(spec.dtype, LITTER[1])) for i, spec in enumerate(call.sources)
    ]


def faults(case):
    call, arrays = case.op, operands(case)
    for litter in LITTER:
        dirty_memory()
        shadow, given = Shadow(device), littered(call, litter)
        handles = list(map(upload, [shadow] * len(given), arrays, call.sources, given))
        results = shadow.bind(call)(*handles)
        if shadow.parting:
            yield " ".join(str(shadow.parting).split()[9:])
            return
    left = call.padding_left(given)
    for handle, (_, spec) in zip(results, call.results):
        if has_padding(spec) and not math.isnan(left) and not holds(handle, spec, left):
            yield f"its result's padding is not {left}"
    for index, (handle, spec) in enumerate(zip(handles, call.sources)):
        is_written = index in call.padding_spoiled or index in call.reused_inputs.values()
        if has_padding(spec) and not is_written and not holds(handle, spec, given[index]):
            yield f"it writes to the padding of input {index}"


def is_runnable(call):
    try:
        call.scratch(target.chip)
    except DeviceError:
        return False
    config = getattr(call, "compute_kernel_config", ...)
    is_exact = config is ... or (config and config.fp32_dest_acc_en)  # sums of 16 bits have cases of their own
    return is_exact and all(spec.shape and math.prod(matrix(spec)) <= MOST_ELEMENTS for spec in call.specs)


def random_cases(count, seed):
    """Larger shapes, in any mix of memories, as far as the rules accept them."""
    for name in FORMS:
        if name in LANEWISE or not issubclass(CALLS[name], Elementwise):
            drawn = random_ops(name, 200 * count, target.chip, seed)
            yield from map(Case, [*filter(is_runnable, drawn)][:count])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--after", type=int, default=-1, help="go on after this case, on which ttsim ended the process")
    parser.add_argument("--random", type=int, help="run so many random forms of each call instead")
    parser.add_argument("--seed", type=int, default=0)
    given, passed, failed = parser.parse_args(), 0, 0
    cases = random_cases(given.random, given.seed) if given.random else sweep_cases(target.chip)
    for number, case in enumerate(cases):
        if number > given.after and re.search(given.pattern, f"{number} {case.name}"):
            print(number, case.name, end=": ", flush=True)
            try:
                with np.errstate(all="ignore"):
                    found = list(faults(case))
            except DeviceError as error:
                found = [error.cause]
            print("; ".join(found) or "agrees", flush=True)
            passed, failed = passed + (not found), failed + bool(found)
    print(f"{passed} of {passed + failed} cases agree")
    return int(bool(failed) or not passed)


if __name__ == "__main__":
    sys.exit(main())
