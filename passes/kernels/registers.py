"""Gives each of a thread's registers, of which there may be any number, one of the few that DST has."""

from collections.abc import Collection
from typing import Any

from ttc.dialects.kit import Block, Op
from ttc.dialects.kit.draft import amend
from ttc.dialects.ttkernel import End, For, ThreadBuilder, recorded
from ttc.hardware.errors import CompileError
from ttc.hardware.kernels.ir import DST_REGISTERS, Instruction


def lower_thread(builder: ThreadBuilder) -> tuple[Instruction, ...]:
    thread = builder.finish()
    assign_registers(thread)
    return recorded(thread, {})


def assign_registers(thread: Block) -> None:
    """A result takes the register of its op's first operand if that dies there, and else the lowest free one."""
    ops: list[Any] = list(thread.walk())
    last = _last_uses(ops)
    real: dict[int, int] = {}
    for position, op in enumerate(ops):
        if not op.reads and not op.writes:
            continue
        changes = {field: real.get(getattr(op, field), -1) for field in op.reads}
        op.require(-1 not in changes.values(), "reads a DST register that nothing has written")
        for field in op.writes:
            if (register := getattr(op, field)) not in real:
                real = {each: number for each, number in real.items() if last[each] > position}
                real[register] = _free(changes[op.reads[0]] if op.reads else 0, real.values(), op)
            changes[field] = real[register]
        amend(op, changes)


def _last_uses(ops: list[Any]) -> dict[int, int]:
    """A register lives until its last use, or to the end of the outermost loop that uses it but did not make it."""
    first: dict[int, int] = {}
    last: dict[int, int] = {}
    for position, op in enumerate(ops):
        for field in op.reads + op.writes:
            first.setdefault(register := getattr(op, field), position)
            last[register] = position
        if isinstance(op, End) and isinstance(op.block.parent, For):
            start = ops.index(op.block.parent)
            last |= {register: position for register, at in last.items() if first[register] < start < at}
    return last


def _free(preferred: int, taken: Collection[int], op: Op) -> int:
    for register in preferred, *range(DST_REGISTERS):
        if register not in taken:
            return register
    cause = f"this needs more tiles at once than the {DST_REGISTERS} that DST holds"
    raise CompileError(cause, location=op.source, remedy="Keep some of them in a buffer.")
