"""Runs the cores of a kernel, to find what goes wrong between them."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

from ttc.hardware.errors import DeviceError
from ttc.hardware.kernels.ir import Instruction, Kernel, walk
from ttc.hardware.kernels.ops import LOOP, SIGNATURES
from ttc.hardware.kernels.threads import Core

_MOST_SHOWN = 3  # of the cores in a deadlock
_WAITING = ("cb_", "semaphore_", "noc_async_multicast")


def run_together(cores: Sequence[Core]) -> None:
    for core in cores:
        core.peers = cores
    before = -1
    while before != (before := sum(core.steps for core in cores)):
        for core in cores:
            core.advance()
    if stuck := [core for core in cores if any(core.waits.values())]:
        raise _deadlock(stuck)
    for core in cores:
        core.check_end()


def _deadlock(stuck: Sequence[Core]) -> DeviceError:
    first, name = stuck[0], stuck[0].kernel.name
    lines = [f"deadlock in kernel '{name}' on core {first.index}:", *first.describe_waits()]
    for core in stuck[1:_MOST_SHOWN]:
        lines += [f"and on core {core.index}:", *core.describe_waits()]
    lines += [f"and on {len(stuck) - _MOST_SHOWN} more"] * (len(stuck) > _MOST_SHOWN)
    waits = [wait[0] for thread in ("reader", "compute", "writer") if (wait := first.waits[thread])]
    remedy = "Push as many tiles as are popped, or enlarge a full buffer."
    if any(each.name == "semaphore_wait" for each in waits):
        remedy = "Every core of a multicast must take part in it, and each wait needs its signals."
    return DeviceError("\n  ".join(lines), location=waits[0].location, remedy=remedy)


def in_turn(kernel: Kernel, make: Callable[[int], Core]) -> Iterator[Core]:
    """Each core once it has finished. Those that never meet run one after another, which takes less memory."""
    numbers = range(kernel.cores)
    for group in [numbers] if kernel.semaphores else zip(numbers):
        run_together(cores := [make(index) for index in group])
        yield from cores


def run_waits(kernel: Kernel) -> None:
    """Only what can block, and two turns of each loop: for threads that the compiler made, which move in step."""

    def waiting(body: Sequence[Instruction]) -> tuple[Instruction, ...]:
        kept = (each for each in body if _is_integer(each) or any(x.name.startswith(_WAITING) for x in walk([each])))
        return tuple(each._replace(body=waiting(each.body)) for each in kept)

    outline = dataclasses.replace(kernel, threads=tuple(map(waiting, kernel.threads)))
    run_together([Core(outline, index, 2, cuts_all=True) for index in range(kernel.cores if kernel.semaphores else 1)])


def _is_integer(instruction: Instruction) -> bool:
    return SIGNATURES[instruction.name].has_result and instruction.name != LOOP and not instruction.of_kind("b")


@functools.lru_cache(maxsize=1024)
def run_cores(kernel: Kernel) -> list[set[int]]:
    """Runs every core. Gives for each output the inputs whose tiles only arrive where and before it writes them."""
    first = len(kernel.inputs)
    spared = [set(range(first)) for _ in kernel.outputs]
    written: set[tuple[int, int]] = set()
    for core in in_turn(kernel, functools.partial(Core, kernel)):
        if twice := written.intersection(core.written):
            raise DeviceError(f"two cores write tile {min(twice)[1]} of an output", remedy="Give each core its share.")
        written.update(core.written)
        for output, inputs in enumerate(spared, first):
            inputs -= {given for (given, tile), step in core.read.items() if core.written.get((output, tile), 0) < step}
    for number, tensor in enumerate(kernel.outputs):
        for tile in range(tensor.tiles):
            if (first + number, tile) not in written:
                raise DeviceError(f"no core writes tile {tile} of output {number}")
    # The run holds back only the reader, so it misses a race between a writer that reads and a reader that writes.
    crossed = ("writer", "noc_async_read_tile"), ("reader", "noc_async_write_tile")
    may_race = all(any(each.name.startswith(name) for each in walk(kernel.thread(thread))) for thread, name in crossed)
    return [set() if may_race else inputs for inputs in spared]
