"""The L1 that collectives keep for themselves."""

import dataclasses

from ttc.dialects.kit import Function
from ttc.runtime.hardware.rules.collectives import SEMAPHORES, semaphore_bytes
from ttc.runtime.hardware.targets import Chip


def beside_semaphores(chip: Chip, function: Function) -> Chip:
    """The chip as the function's other calls find it: with less L1."""
    kept = semaphore_bytes((op.record() for op in function.block.walk() if op.name in SEMAPHORES), chip)
    return dataclasses.replace(chip, l1_small_bytes=chip.l1_small_bytes + kept)
