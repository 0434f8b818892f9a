"""Each op's time on the device, beside its estimate."""

import csv
import io
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ttc.hardware.ops import DeviceOp
from ttc.runtime.buffer import Buffer
from ttc.runtime.devices import device_for
from ttc.runtime.devices.ttnn.card import CardDevice
from ttc.runtime.devices.ttnn.timed import TimedDevice, Timing
from ttc.runtime.executor import Executable
from ttc.tools.measured.calls import call_text
from ttc.tools.measured.rows import Sample
from ttc.tools.profiler.calls import Call
from ttc.tools.profiler.profile import Profile
from ttc.tools.spreadsheets import as_text
from ttc.tools.timing import stand_in


class Measured(NamedTuple):
    call: Call
    timing: Timing
    predicted_ns: float  # with what a time taken on the host adds, as `ttc costs` gives it

    @property
    def error(self) -> float:
        return abs(self.predicted_ns / self.timing.ns - 1)


class Measurements(NamedTuple):
    ops: list[Measured]
    stand_in: str  # what they were taken on, if that is not a card

    @property
    def median_error(self) -> float:
        return statistics.median(each.error for each in self.ops)


def measure(profile: Profile, arrays: Sequence[np.ndarray]) -> Measurements:
    """Ops in a branch that these inputs do not take have no time."""
    card = device_for(profile.program, "ttnn")
    assert isinstance(card, CardDevice)
    device, inputs = TimedDevice(card), list(map(Buffer.from_host, arrays))
    executable = Executable(profile.program, device)
    for _ in range(2):
        executable(inputs)
    timed = [
        Measured(call, device.timings[id(op)], Sample(op.cost, profile.chip, timed_on_host=True).predicted_ns())
        for call in profile.calls
        if isinstance(op := call.op, DeviceOp) and id(op) in device.timings
    ]
    return Measurements(timed, stand_in(card))


def measured_csv(profile: Profile, measurements: Measurements) -> str:
    """In the columns that `ttc costs` reads."""
    text = io.StringIO()
    header = "arch op input_shapes dtypes memory source runs measured_on timing device_ns predicted_ns call"
    csv.writer(text).writerows([header.split(), *_rows(profile, measurements)])
    return text.getvalue()


def _rows(profile: Profile, measurements: Measurements) -> Iterator[list[object]]:
    for call, timing, predicted_ns in measurements.ops:
        op = call.op
        assert isinstance(op, DeviceOp)
        yield [
            profile.program.target,
            op.name,
            "|".join("x".join(map(str, spec.shape)) or "1" for spec in op.sources),
            "|".join(spec.dtype for spec in op.sources),
            "|".join(f"{spec.memory.buffer}_{spec.memory.sharding}" for spec in op.sources),
            as_text(op.location),
            call.runs,
            measurements.stand_in or "card",
            "host_traced" if timing.is_traced else "host_untraced",
            round(timing.ns),
            round(predicted_ns),
            call_text(op),
        ]
