"""The `ttnn` device, with a time for each call."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import NamedTuple

from ttc.hardware.estimate import estimate
from ttc.hardware.ops import DeviceOp
from ttc.runtime.devices.device import Handle, Kernel
from ttc.runtime.devices.ttnn.card import CardDevice
from ttc.runtime.devices.ttnn.refusals import reported

REPLAYS = 10


class Timing(NamedTuple):
    ns: float
    is_traced: bool  # else it includes the host's time to make the call


class TimedDevice(CardDevice):
    """An op's first run compiles its kernels, and its second is timed, on the program's own tensors."""

    can_trace = False  # each op is traced alone

    def __init__(self, card: CardDevice) -> None:
        super().__init__(card.target, card.mesh, card.system)
        self.timings: dict[int, Timing] = {}  # by the op's id
        self._is_traced = not self.tracing_obstacle and not os.environ.get("TT_METAL_SLOW_DISPATCH_MODE")

    def bind(self, op: DeviceOp) -> Kernel:
        kernel, is_warm = super().bind(op), False
        if not estimate(op, self.target.chip).programs:
            return kernel

        def run(*handles: Handle) -> Sequence[Handle]:
            nonlocal is_warm
            if is_warm and id(op) not in self.timings:
                return self._time(op, functools.partial(kernel, *handles))
            is_warm = True
            return kernel(*handles)

        return run

    def _time(self, op: DeviceOp, call: functools.partial[Sequence[Handle]]) -> Sequence[Handle]:
        from ttc.runtime.devices.ttnn import stopwatch  # it imports ttnn

        device = self.system.library(self.mesh.shape).device
        with reported(f"ttnn cannot time {op.name}"):
            if self._is_traced:  # a call that overwrites an operand must run only once
                results, ns = stopwatch.time_replays(device, call, 1 if op.reused_inputs or op.frees_input else REPLAYS)
            else:
                results, ns = stopwatch.time_once(device, call)
        self.timings[id(op)] = Timing(ns, self._is_traced)
        return results
