"""Runs StableHLO's test vectors on the simulator, or has the real ttnn judge their binaries on its mock device.

    python benchmarks/vectors.py FOLDER [--mock] [--match REGEX] [--every N] [--option NAME=VALUE]...

FOLDER is stablehlo/testdata in a clone of openxla/stablehlo. A vector's inputs become arguments, so that nothing is
folded. On the mock device it passes if ttnn accepts every call within the planned L1. Exits 1 if any vector fails.
"""

import argparse
import logging
import re
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.backend import get_compile_options
from jaxlib import xla_client
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func
from judge_on_mock import judge

import ttc
from ttc.compiler.options import Options
from ttc.dialects.context import mlir_context


def calls(op: Any, name: str) -> bool:
    return isinstance(op, func.CallOp) and op.callee.value == name


def rewritten(vector: str, *, data: bool) -> str:
    """The program under test; with `data`, one that gives its arguments and then the results that it must have."""
    with mlir_context(), ir.Location.unknown():
        module = ir.Module.parse(vector)
        main = next(function for function in module.body if function.name.value == "main")
        *ops, end = block = main.entry_block
        inputs = [value for op in ops if calls(op, "inputs") for value in op.results]
        checks = [op for op in ops if op.name == "stablehlo.custom_call"]
        results = [value for op in checks for value in op.operands if calls(value.owner, "expected") == data]
        returned = func.ReturnOp(inputs * data + results, ip=ir.InsertionPoint(end))
        for value in [] if data else inputs:
            value.replace_all_uses_with(block.add_argument(value.type, ir.Location.unknown()))
        for op in [end, *checks]:
            op.erase()
        types = ([value.type for value in values] for values in (block.arguments, returned.operands))
        main.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(*types))
        if "res_attrs" in main.attributes:
            del main.attributes["res_attrs"]
        return str(module)


def compare(vector: str, options: dict[str, str]) -> None:
    """Integers are equal. Floats are within a tolerance of the expected value plus the median of all of them."""
    cpu = jax.devices("cpu")[0]
    data = cpu.client.compile_and_load(
        rewritten(vector, data=True), xla_client.DeviceList((cpu,)), get_compile_options(1, 1)
    )
    values, count = list(map(np.asarray, data.execute([]))), vector.count("custom_call @check.")
    results = ttc.compile(rewritten(vector, data=False), **options)(*values[:-count])
    bits = 6 if re.search("dot_general|convolution", vector) else 18 if "expect_eq" in vector else 8
    for got, want in zip(jax.tree.leaves(results), values[-count:], strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype), f"got {got.dtype}{list(got.shape)}"
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want)
            continue
        tolerance = 2.0 ** -(5 if want.dtype.itemsize <= 2 else bits)
        got, want = (x.astype(np.complex128 if x.dtype.kind == "c" else np.float64) for x in (got, want))
        median = np.median(np.abs(want[np.isfinite(want)])) if np.isfinite(want).any() else 0
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * median + 2.0**-126)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--mock", action="store_true")
    parser.add_argument("--match", default="", help="only the vectors whose file names match this regular expression")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every Nth vector")
    parser.add_argument("--option", action="append", default=[], metavar="NAME=VALUE")
    arguments = parser.parse_args()
    matching = [path for path in sorted(arguments.folder.glob("*.mlir")) if re.search(arguments.match, path.name)]
    if not (chosen := matching[:: max(arguments.every, 1)]):
        parser.error(f"no vector in {arguments.folder} matches")
    options = dict(option.split("=", 1) for option in arguments.option)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    logging.getLogger("ttc").setLevel(logging.ERROR)  # hundreds of vectors have host ops

    failed = 0
    for path in chosen:
        vector = path.read_text(encoding="utf-8")
        try:
            if arguments.mock:
                judge(rewritten(vector, data=False), Options.resolve(options), path.name, with_script=False)
            else:
                compare(vector, options)
        except Exception as error:  # a fault in one vector must not hide the verdicts on the others
            failed += 1
            print(f"FAIL  {path.stem}: {' '.join(str(error).split())[:200]}", flush=True)
    print(f"{len(chosen) - failed} of {len(chosen)} pass")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
