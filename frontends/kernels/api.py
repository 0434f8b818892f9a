"""The decorators, and the call of a kernel on JAX arrays."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ttc.frontends.kernels.buffers import Tensor
from ttc.frontends.kernels.statements import Translator, location_of, named_buffers
from ttc.frontends.kernels.tracing import Thread, Trace, current_trace, refusal, tracing
from ttc.hardware.errors import CompileError
from ttc.hardware.kernels.ir import FORMATS, Instruction, Kernel, KernelTensor
from ttc.hardware.kernels.ops import THREADS
from ttc.passes.kernels import lower_thread
from ttc.passes.legalize.named_calls import KERNEL_TARGET

Function = Callable[..., Any]


def _thread(name: str) -> Callable[[Function], None]:
    def declare(function: Function) -> None:
        if current_trace(f"@{name}").functions.setdefault(name, function) is not function:
            raise CompileError(f"a kernel has only one @{name} thread", location=location_of(function))

    return declare


reader, compute, writer = map(_thread, THREADS)


def kernel(*, grid: tuple[int, int] = (1, 1), out: Function | None = None) -> Callable[[Function], Function]:
    """Makes a function of JAX arrays from one that takes the inputs, then the outputs, and declares threads.

    `grid` is columns and rows of cores. `out` takes the inputs, and gives something with the `shape` and `dtype` of
    the output, or a tuple of such; by default there is one output, like the first input. Keyword arguments of a call
    reach the function as they are.
    """
    if not (isinstance(grid, tuple | list) and len(grid) == 2 and all(type(n) is int and n > 0 for n in grid)):
        raise refusal(f"a grid is two positive integers, columns and rows, but got {grid!r}")

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*arguments: Any, **constants: Any) -> Any:
            arrays = [jnp.asarray(argument) for argument in arguments]
            if not arrays and not out:
                raise refusal("a kernel without inputs needs `out`")
            results, tree = jax.tree.flatten(out(*arrays) if out else arrays[0])
            types = [jax.ShapeDtypeStruct(result.shape, result.dtype) for result in results]
            built = _build(functools.partial(function, **constants), grid, _described(arrays), _described(types))
            launch = jax.ffi.ffi_call(KERNEL_TARGET, types, vmap_method="sequential")
            return jax.tree.unflatten(tree, launch(*arrays, kernel=built.encoded))

        call.__signature__ = inspect.signature(lambda *arrays, **constants: None)  # type: ignore[attr-defined]
        return call

    return decorate


def _described(arrays: Sequence[Any]) -> tuple[KernelTensor, ...]:
    for array in arrays:
        if array.dtype.name not in FORMATS or 0 in array.shape:
            cause = f"a kernel's tensors are {' or '.join(FORMATS)} and not empty, but one is {array.dtype}"
            raise refusal(f"{cause}{list(array.shape)}")
    return tuple(KernelTensor(tuple(array.shape), array.dtype.name) for array in arrays)


def _build(
    function: functools.partial[Any],
    grid: tuple[int, int],
    inputs: tuple[KernelTensor, ...],
    outputs: tuple[KernelTensor, ...],
) -> Kernel:
    name, location = re.sub(r"\W", "_", function.func.__name__, flags=re.ASCII), location_of(function.func)
    tensors = [Tensor(number, described) for number, described in enumerate(inputs + outputs)]
    try:
        inspect.signature(function.func).bind(*tensors, **function.keywords)
    except TypeError as error:
        raise refusal(f"'{name}' cannot take {len(inputs)} inputs and {len(outputs)} outputs: {error}") from None
    with tracing(grid[0]) as trace:
        function(*tensors)
        threads = tuple(_translate(trace, thread) for thread in THREADS)
    names = {number: label for each in trace.functions.values() for number, label in named_buffers(each).items()}
    buffers = tuple(each._replace(name=names.get(number, each.name)) for number, each in enumerate(trace.buffers))
    return Kernel(name, grid[0], grid[0] * grid[1], inputs, outputs, buffers, threads, location)


def _translate(trace: Trace, name: str) -> tuple[Instruction, ...]:
    if name not in trace.functions:
        return ()
    thread = trace.thread = Thread(name, trace)
    if name == "compute":  # which holds DST at all times but during a push
        thread.emit("tile_regs_acquire")
    Translator(trace.functions[name], thread).translate()
    if name == "compute":
        thread.pack([])
    return lower_thread(thread)
