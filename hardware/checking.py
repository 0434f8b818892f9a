"""Which host ops of a program belong to its run-time checks."""

from ttc.hardware.ops.layouts import Deallocate
from ttc.hardware.program import HostOp, Region

CHECK_PREFIX = "ttc.check"  # of the targets of their custom calls


def checking_ops(region: Region) -> set[int]:
    """The ids of the checks, and of the host ops that serve them alone. The device waits for none of these."""
    found, checked, needed = set[int](), set[int](), {value.id for value in region.results}
    for op in reversed([op for op in region.operations if not isinstance(op, Deallocate)]):
        results = {value.id for value in op.results}
        target = op.attributes.get("target") if isinstance(op, HostOp) else None
        serves = not target and results & checked and not results & needed
        if isinstance(op, HostOp) and (str(target).startswith(CHECK_PREFIX) or serves):
            found.add(id(op))
            checked.update(value.id for value in op.inputs)
        else:
            needed.update(value.id for value in op.inputs)
            for nested in op.regions:
                needed.update(value.id for value in nested.results)
                needed.update(value.id for inner in nested.walk() for value in inner.inputs)
    return found
