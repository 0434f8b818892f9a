"""Finds the formula of a kernel that treats every tile, or every row of tiles, alike."""

import functools

from ttc.runtime.kernels.ir import Kernel
from ttc.runtime.kernels.row_tracer import ROW_REDUCTIONS, RowTracer
from ttc.runtime.kernels.tracer import Irregular, Stream, Term, Tracer, tiling

__all__ = ["ROW_REDUCTIONS", "Stream", "Term", "stream_of", "tiling"]


@functools.lru_cache(maxsize=1024)
def stream_of(kernel: Kernel) -> Stream | None:
    for tracer in Tracer, RowTracer:
        try:
            return tracer(kernel).stream()
        except (Irregular, LookupError):
            continue
    return None
