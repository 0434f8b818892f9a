"""Prints docs/ops.md from the compiler's and the runtime's tables: `make docs` writes it."""

import textwrap
from collections.abc import Iterable

from ttc.dialects.kit.types import ELEMENT_TYPES
from ttc.hardware import dtypes
from ttc.hardware.arithmetic import FUNCTIONS
from ttc.hardware.ops import CALLS
from ttc.hardware.ops.elementwise import CALL_OF
from ttc.passes.legalize import expand, supported_ops
from ttc.passes.legalize.named_calls import NAMED
from ttc.runtime.host.interpreter import CUSTOM_CALLS

PAGE = """\
# Ops and types

<!-- Made by `make docs` from scripts/ops_page.py. Edit that, not this. -->

An op runs on the device unless it is listed for the host below, or touches a host type. Host ops show in
`ttc inspect`, are logged once, and are an error with `host_fallback=false`. Anything else is refused by name.

## Element types

| Type | On the device |
|---|---|
{types}

Narrow integers wrap, and small floats round after each op. A 64-bit integer stays on the device where the compiler
can bound it to 32 bits: positions, loop counters, and arithmetic on them. Quantised types are expanded into integer
and float ops, and are integers at a program's edges. A token is an empty array.

## StableHLO on the device

{device}

Turned into those first: every CHLO op, and

{expanded}

The dynamic forms need shapes that follow from the inputs' shapes. Collectives need a mesh of
[several chips](multi-chip.md).

## StableHLO on the host

{host}

Custom calls: `tt_callback` (JAX's callbacks), and

{routines}

## Composites and custom calls with an op of their own

{named}

Any other composite is inlined.

## Limits

- Refused: `infeed`, `outfeed`, `send`, `recv`, `set_dimension_size`, tuples as arguments or in control flow, and
  unknown custom calls.
- The body of a `reduce`, `reduce_window`, `select_and_scatter`, `scatter`, `sort` or `map` may hold only elementwise
  ops and calls.
- A `reduce` or `reduce_window` runs as a tree if its body is known to be associative: one arithmetic or logical op for
  each operand, `logaddexp`, or a choice by comparisons, as in an argmax. Any other body runs in a loop, in the CPU's
  order, and is refused above 65,536 steps.
- Where StableHLO leaves a result open, it is XLA's on the CPU: division by zero, shifts past the width, float to
  integer conversion, and a scatter window that overhangs, which is dropped whole.
- A float32 matmul or convolution has about 10 bits of each operand, unless it [asks for more](precision.md).
- A large integer matmul is exact, and takes up to 20 products on the matrix unit: 2 for int8.
- A scatter whose body neither sets nor adds, on large tensors with duplicate indices, loops once for each duplicate.
- Sorting and `top_k` sort whole rows, once for each 16 bits of the key. A few rows of 65,536 elements or more are
  cut in runs, which are sorted four times.

## The ttnn calls that are emitted

Elementwise calls, by the formats that they take:

| Formats | Calls |
|---|---|
{elementwise}

The others, with ttnn's names for their arguments:

| Call | Arguments |
|---|---|
{calls}
"""


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def listed(names: Iterable[str]) -> str:
    return textwrap.fill(quoted(sorted(names)), 120, break_on_hyphens=False)


def page() -> str:
    ops = {name.removeprefix("stablehlo.") for name in supported_ops() if name.startswith("stablehlo.")}
    places: dict[str, list[str]] = {}
    for dtype in ELEMENT_TYPES:
        if dtype not in dtypes.BLOCK_FLOATS:
            places.setdefault("no: host" if dtype in dtypes.HOST_ONLY else f"as {dtypes.storage(dtype)}", []).append(
                dtype
            )
    by_formats: dict[tuple[str, ...], list[str]] = {}
    for name in sorted(CALL_OF):
        by_formats.setdefault(FUNCTIONS[name].formats, []).append(name)
    others = sorted((name, call) for name, call in CALLS.items() if call not in CALL_OF.values())
    return PAGE.format(
        types="\n".join(f"| {', '.join(names)} | {place} |" for place, names in places.items()),
        device=listed(ops - CUSTOM_CALLS.keys() - {"complex"}),
        expanded=listed((*expand.QUANTISED, *expand.DYNAMIC, *expand.DEPRECATED)),
        host=listed(ops & CUSTOM_CALLS.keys() | {"complex"}),
        routines=listed({name[:7] + "?" + name[8:] for name in CUSTOM_CALLS if name.startswith("lapack_")}),
        named=listed(NAMED),
        elementwise="\n".join(f"| {', '.join(formats)} | {quoted(names)} |" for formats, names in by_formats.items()),
        calls="\n".join(f"| `{name}` | {quoted(key.rstrip('_') for key in op.arguments)} |" for name, op in others),
    )


if __name__ == "__main__":
    print(page(), end="")
