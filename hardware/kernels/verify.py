"""Refuses a kernel that would hang a chip, corrupt its memory or not fit in it."""

import dataclasses
import functools
import re
from collections.abc import Sequence

from ttc.hardware.errors import DeviceError
from ttc.hardware.kernels.cores import run_cores, run_together, run_waits
from ttc.hardware.kernels.ir import (
    DST_REGISTERS,
    FORMATS,
    MAX_BUFFERS,
    MAX_CODE_BYTES,
    MAX_SEMAPHORES,
    Instruction,
    Kernel,
    code_bytes,
    is_ramp,
    is_source,
    walk,
)
from ttc.hardware.kernels.ops import BLOCKS, COPIES, LOOPS, PRODUCTS, READ_AT, SIGNATURES, THREADS, WRITE_AT
from ttc.hardware.kernels.threads import Core
from ttc.hardware.kernels.verify_formula import check_formula
from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import ceil_div

_VALUE = re.compile(r"v\d+", re.ASCII)


@functools.lru_cache(maxsize=1024)
def verify(kernel: Kernel, chip: Chip) -> None:
    try:
        check_form(kernel)
        _require(kernel.has_threads, "the kernel's threads have not been made")
        check_fit(kernel, chip)
        if kernel.formula:  # its cores, and the turns of its loop, are all alike
            run_together([Core(kernel, 0, most_trips=2 if kernel.formula.members == 1 else None)])
        elif kernel.work:
            run_waits(kernel)
        else:
            run_cores(kernel)
    except DeviceError as error:
        error.location = error.location or kernel.location
        raise


def _require(holds: object, cause: str, location: str = "", remedy: str = "") -> None:
    if not holds:
        raise DeviceError(cause, location=location, remedy=remedy)


def check_form(kernel: Kernel) -> None:
    """After this, all that a writer copies from the kernel's ops is a number, or a name from a table."""
    _require(re.fullmatch(r"\w+", kernel.name, re.ASCII), f"{kernel.name!r} is not a name in ASCII for a kernel")
    _require(len(kernel.threads) == len(THREADS) and kernel.outputs, "a kernel needs three threads and an output")
    buffers = kernel.buffers + (kernel.work.buffers if kernel.work else ())
    for dtype in (each.dtype for each in kernel.tensors + buffers):  # type: ignore[operator]
        _require(dtype in FORMATS, f"kernels take {', '.join(FORMATS)}, not {dtype}", remedy="Convert it first.")
    _require(all(min(each.shape, default=1) > 0 for each in kernel.tensors), "a kernel's tensors cannot be empty")
    _require(buffers and len(kernel.buffers) <= MAX_BUFFERS, f"a kernel has from 1 to {MAX_BUFFERS} buffers")
    for buffer in buffers:
        _require(buffer.tiles > 0, f"buffer '{buffer.name}' must hold at least one tile", buffer.location)
    ends: dict[tuple[int, str], str] = {}
    for thread, body in zip(THREADS, kernel.threads):
        _check_block(kernel, thread, body, set())
        for each in walk(body):
            if each.name in ("cb_push_back", "cb_pop_front"):
                other, name = ends.setdefault((each.operands[0], each.name), thread), kernel.buffers[each.operands[0]]
                cause = f"both {other} and {thread} {each.name.split('_')[1]} '{name.name}'"
                _require(other == thread, cause, each.location, "A buffer has one producer and one consumer.")
    for buffer in (kernel.buffers[index] for index in kernel.buffers_of(*PRODUCTS)):
        _require(buffer.dtype != "int32", f"the matrix unit cannot multiply int32 in '{buffer.name}'", buffer.location)
    for buffer in (kernel.buffers[i] for i in kernel.buffers_of(*PRODUCTS) & kernel.buffers_of(*COPIES)):
        cause = f"float32 buffer '{buffer.name}' can feed matrix products or elementwise math, but not both"
        _require(buffer.dtype != "float32", cause, buffer.location, "Read the tiles into two buffers.")
    if kernel.formula:
        check_formula(kernel, kernel.formula)
    if kernel.work:
        _check_block(dataclasses.replace(kernel, buffers=kernel.work.buffers), BLOCKS, kernel.work.body, set())


def _check_block(kernel: Kernel, thread: str, body: Sequence[Instruction], defined: set[str]) -> None:
    for each in body:
        signature, at = SIGNATURES.get(each.name), each.location
        if signature is None:
            raise DeviceError(f"kernels have no op '{each.name}'", location=at)
        _require(thread in signature.threads, f"{each.name} cannot run in the {thread} thread", at)
        counts = len(each.operands), len(each.attributes), bool(_VALUE.fullmatch(each.result))
        is_whole = counts == (len(signature.operands), len(signature.attributes), signature.has_result)
        _require(is_whole and (each.name in LOOPS or not each.body), f"{each.name} is malformed", at)
        for kind, operand in zip(signature.operands, each.operands):
            if kind == "i" and isinstance(operand, str):
                _require(operand in defined, f"{each.name} uses a value outside the loop that makes it", at)
                continue
            if type(operand) is not int or not -(1 << 31) <= operand < 1 << 31:
                raise DeviceError(f"{operand!r} is not an int32", location=at)
            if kind in "tb":
                limit = len(kernel.tensors if kind == "t" else kernel.buffers)
                _require(0 <= operand < limit, f"{each.name} names an unknown tensor or buffer", at)
            _require(kind != "s" or 0 <= operand < MAX_SEMAPHORES, f"a core has {MAX_SEMAPHORES} semaphores", at)
        _check_details(kernel, each)
        if each.name in LOOPS:
            _check_block(kernel, thread, each.body, defined | {each.result})
        elif signature.has_result:
            defined.add(each.result)


def _check_details(kernel: Kernel, each: Instruction) -> None:
    if each.name in ("noc_async_read_tile", "noc_async_write_tile", READ_AT, WRITE_AT):
        (index, buffer), is_write = each.of_kind("tb"), "write" in each.name
        held, given = kernel.buffers[buffer], kernel.tensors[index].dtype
        _require(held.dtype == given, f"'{held.name}' holds {held.dtype}, but the tensor is {given}", each.location)
        cause = "a kernel cannot write to an input" if is_write else "a kernel cannot read an output"
        _require(is_write == (index >= len(kernel.inputs)), cause, each.location)
    elif each.name == "source_tile":
        cause = "source_tile needs whole tiles within its view, which broadcast to its shape"
        _require(is_source(*each.attributes), cause, each.location)
    elif each.name == "iota_tile":
        _require(is_ramp(*each.attributes), "iota_tile needs one start, and a step for each dimension", each.location)
    elif each.name in ("matmul_block", "pack_block"):
        (sizes,), count = each.attributes, 3 + (each.name == "matmul_block")
        fits = len(sizes) == count and min(sizes[:2]) > 0 and sizes[0] * sizes[1] <= DST_REGISTERS // 2
        _require(fits, f"{each.name} needs a subblock of 1 to {DST_REGISTERS // 2} tiles", each.location)
    elif each.name == "read_tile_value":
        _require(all(index in range(TILE) for index in each.operands[1:]), "reads outside the tile", each.location)


def check_fit(kernel: Kernel, chip: Chip) -> None:
    _require(kernel.columns > 0 and kernel.cores > 0, "a kernel needs at least one core")
    (columns, rows), height = chip.grid, ceil_div(kernel.cores, kernel.columns)
    cause = f"a grid of {kernel.columns} x {height} cores is larger than the chip's {columns} x {rows}"
    _require(kernel.columns <= columns and height <= rows, cause)
    total, largest = sum(each.bytes for each in kernel.buffers), max(kernel.buffers, key=lambda each: each.bytes)
    _require(
        total <= chip.l1_usable_bytes,
        f"the buffers take {total:,} bytes of a core's L1, which has {chip.l1_usable_bytes:,}; "
        f"'{largest.name}' takes {largest.bytes:,}",
        largest.location,
        "Give it fewer tiles.",
    )
    for each in walk(kernel.thread("compute")):
        for register in each.of_kind("do"):
            if not 0 <= register < DST_REGISTERS:
                raise DeviceError(f"DST holds {DST_REGISTERS} tiles, so none is {register}", location=each.location)
    size = code_bytes((each.name for each in walk(kernel.thread("compute"))), of_blocks=bool(kernel.work))
    cause = f"the compute thread has about {size:,} bytes of code, and {MAX_CODE_BYTES:,} fit in a core"
    _require(size <= MAX_CODE_BYTES, cause, remedy="Use a loop for what repeats, or split the kernel.")
