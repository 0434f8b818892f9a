"""What each ttnn call accepts, and what it takes while it runs. The mock device is the judge of these rules."""

from ttc.runtime.hardware.rules import (  # noqa: F401 (they register their rules)
    attention,
    collectives,
    conv,
    elementwise,
    generic,
    heads,
    indexing,
    layouts,
    matmul,
    movement,
    normalization,
    reductions,
)
from ttc.runtime.hardware.rules.registry import RULES, Scratch, refusal
from ttc.runtime.hardware.rules.storage import check_specs, overwritten, shares_storage
from ttc.runtime.hardware.targets import Chip
from ttc.runtime.program import Operation

__all__ = ["Scratch", "check", "overwritten", "scratch", "shares_storage"]


def check(op: Operation, chip: Chip) -> None:
    """Raise DeviceError where ttnn would refuse the op, give another result type, or compute it wrongly."""
    scratch(op, chip)


def scratch(op: Operation, chip: Chip) -> Scratch:
    """What the op takes while it runs. An op that `check` refuses is refused here too."""
    rule = RULES.get(op.name)
    if rule is None:
        if op.name.startswith("ttnn."):
            raise refusal(op, "is not a call that this runtime knows")
        return Scratch()
    check_specs(op, chip)
    taken = rule(op, chip)
    if taken.circular_buffer_bytes + taken.l1_bytes > chip.l1_usable_bytes:
        raise refusal(
            op,
            f"needs {taken.circular_buffer_bytes:,} bytes of circular buffers and {taken.l1_bytes:,} of temporaries "
            f"in each core's L1, which has {chip.l1_usable_bytes:,}",
            remedy="Buffers grow with a row's length: reshape the tensor to have shorter rows, or work on it in parts.",
        )
    return taken
