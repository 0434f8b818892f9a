"""How many calls a second a program sustains."""

import time
from collections.abc import Sequence

from ttc.hardware.estimate import estimate_program
from ttc.hardware.wording import time_text
from ttc.runtime.buffer import Buffer
from ttc.runtime.devices import Device
from ttc.runtime.devices.cards import find_ttsim
from ttc.runtime.devices.ttnn.card import is_mock_cluster
from ttc.runtime.executor import Executable

WARM_UP_CALLS = 3  # compile the kernels and prepare the weights, record any trace, and replay it


def stand_in(device: Device) -> str:
    """What runs in place of a card, or nothing."""
    if device.name != "ttnn":
        return f"the {device.name} device"
    return "ttsim" if find_ttsim() else "a mock cluster" if is_mock_cluster() else ""


def _call(executable: Executable, inputs: Sequence[Buffer]) -> list[Buffer]:
    """Gives the next call's inputs: as in a training or decoding loop, results take the place of donated ones."""
    following, results = list(inputs), executable(inputs, executable.program.donated)
    for index in sorted(executable.program.donated, reverse=True):  # new state comes last
        if heir := next((result for result in reversed(results) if result.spec == inputs[index].spec), None):
            results.remove(heir)
            following[index] = heir
    return following


def _seconds(executable: Executable, inputs: Sequence[Buffer], count: int) -> tuple[float, Sequence[Buffer]]:
    start = time.perf_counter()
    for _ in range(count):
        inputs = _call(executable, inputs)
    executable.device.synchronize()
    return time.perf_counter() - start, inputs


def rate_text(executable: Executable, inputs: Sequence[Buffer], count: int) -> str:
    """Inputs stay on the device, and results are not read back."""
    _, inputs = _seconds(executable, inputs, WARM_UP_CALLS)
    seconds, _ = _seconds(executable, inputs, count)
    estimate = time_text(estimate_program(executable.program).estimated_us)
    text = (
        f"{count / seconds:,.2f} calls a second: {time_text(seconds / count * 1e6)} a call, measured over {count:,} "
        f"after warm-up. The estimate for a card is {estimate}."
    )
    where = stand_in(executable.device)
    return text + (f"\nThis is the speed of {where} on this computer, not of a card." if where else "")
