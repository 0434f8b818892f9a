"""For each model and level: ops, DRAM bytes, estimate, roofline, and compile and simulation time against XLA:CPU.

    python benchmarks/models.py [MODEL...] [--target T] [-O LEVEL]... [--option NAME=VALUE]... [--simulate] [--growth]

The models are those of workloads.py. Times are ratios from this run: compile time in CPU seconds, simulation in the
best wall time of five calls, against float32 on the CPU. The PCC is the lowest among the function's results.
"""

import argparse
import inspect
import os
import time
from collections.abc import Callable
from typing import Any

os.environ["JAX_PLATFORMS"] = "cpu,tt"

import jax
import jax.numpy as jnp
import numpy as np
from workloads import DONATE, WORKLOADS

import ttc

COLUMNS = ["Model", "-O", "Ops", "DRAM MB", "Estimate µs", "Roofline µs", "Estimate / roofline", "Compile / XLA"]


def cpu_seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def widened(tree: Any) -> Any:
    return jax.tree.map(lambda a: a.astype(np.float32) if a.dtype == jnp.bfloat16 else a, tree)


def best_call(function: Callable[..., Any], arguments: Any, platform: str) -> tuple[float, list[np.ndarray]]:
    """The wall time, and each result's floats. The first argument, the weights, stays on the device."""
    device, times = jax.devices(platform)[0], []
    weights = jax.device_put(arguments[0], device)
    for _ in range(5):
        inputs = jax.block_until_ready(jax.device_put(arguments[1:], device))
        start = time.perf_counter()
        results = jax.block_until_ready(function(weights, *inputs))
        times.append(time.perf_counter() - start)
    parts = map(jax.tree.leaves, widened(jax.device_get(results if isinstance(results, tuple) else (results,))))
    return min(times), [np.concatenate([x.ravel() for x in part if x.dtype.kind == "f"]) for part in parts]


def compile_seconds(name: str, layers: int, options: dict[str, Any]) -> float:
    function, examples = WORKLOADS[name](layers=layers)
    source = jax.jit(function).lower(*examples).as_text()
    return cpu_seconds(lambda: ttc.compile(source, **options))[0]


def print_row(cells: list[Any]) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def measure(name: str, arguments: argparse.Namespace) -> None:
    function, examples = WORKLOADS[name](abstract=not arguments.simulate)
    lowered = jax.jit(function, donate_argnums=DONATE.get(name, ())).lower(*examples)
    source, xla_seconds = lowered.as_text(), cpu_seconds(lowered.compile)[0]
    if arguments.simulate:
        cpu_time, want = best_call(jax.jit(function), widened(examples), "cpu")
    for level in arguments.levels or range(3):
        options = {"optimization_level": level, **dict(option.split("=", 1) for option in arguments.option)}
        seconds, program = cpu_seconds(lambda options=options: ttc.compile(source, **options))
        facts = program.report()
        estimate, bound = facts["estimated_us"], facts["bound_us"]
        cells = [name, level, sum(facts["ops"].values()), f"{facts['dram_bytes'] / 1e6:.1f}"]
        cells += [f"{estimate:.0f}", f"{bound:.0f}", f"{estimate / bound:.1f}", f"{seconds / xla_seconds:.2f}"]
        if arguments.simulate:
            jitted = jax.jit(function, compiler_options={f"tt_{key}": value for key, value in options.items()})
            our_time, got = best_call(jitted, examples, "tt")
            pcc = min(np.corrcoef(ours, theirs)[0, 1] for ours, theirs in zip(got, want) if theirs.size > 1)
            cells += [f"{our_time / cpu_time:.1f}", f"{pcc:.5f}"]
        if arguments.growth and "layers" in inspect.signature(WORKLOADS[name]).parameters:
            cells += [f"{compile_seconds(name, 60, options) / compile_seconds(name, 6, options):.1f}"]
        print_row(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--target", default="p150")
    parser.add_argument("-O", dest="levels", type=int, action="append")
    parser.add_argument("--option", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--simulate", action="store_true", help="also run each model")
    parser.add_argument("--growth", action="store_true", help="also compile with 6 and with 60 layers")
    arguments = parser.parse_args()
    os.environ["TTC_TARGET"] = arguments.target
    jax.jit(jnp.abs)(1.0), ttc.compile(jnp.abs, 1.0)  # start-up is not compile time
    columns = COLUMNS + ["Simulate / XLA", "PCC"] * arguments.simulate + ["Compile 60 / 6 layers"] * arguments.growth
    print_row(columns)
    print_row(["---"] * len(columns))
    for name in arguments.models or WORKLOADS:
        measure(name, arguments)


if __name__ == "__main__":
    main()
