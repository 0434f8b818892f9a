"""Kernels as C++ for the kernel API of ttnn 0.81.1."""

import functools

from ttc.compiler.cpp.compute import ComputeWriter
from ttc.compiler.cpp.dataflow import DataflowWriter
from ttc.hardware.kernels.ir import Kernel
from ttc.hardware.kernels.ops import THREADS
from ttc.hardware.ops.generic import GenericOp
from ttc.hardware.program import Program

__all__ = ["kernel_sources", "write_cpp"]


@functools.lru_cache(maxsize=1024)
def kernel_sources(kernel: Kernel) -> tuple[str, ...]:
    """One file for each thread of a verified kernel."""
    return tuple((ComputeWriter if name == "compute" else DataflowWriter)(kernel, name).text() for name in THREADS)


def write_cpp(program: Program) -> str:
    """`--emit cpp`: the files of each distinct kernel, one after another."""
    kernels = {op.decoded.symbol: op.sources_ or () for op in program.main.walk() if isinstance(op, GenericOp)}
    files = [f"// ==== {name}/{thread}.cpp\n{text}" for name in kernels for thread, text in zip(THREADS, kernels[name])]
    return "\n".join(files) or "// This program has no kernels of its own.\n"
