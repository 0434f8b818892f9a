"""Runs the node test cases that come with onnx through ttc and its simulator, and counts how each ends.

Shapes are static, so where a case gives a shape or an axis as an input, that input becomes a constant.
"""

import argparse
import collections
import logging
import re
import warnings

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

import ttc
from ttc.hardware import dtypes

# Of the largest expected value. A float32 product has about 10 bits of each operand on the chip.
TOLERANCES = {"float64": 1e-4, "float32": 3e-3}
LOW_PRECISION_TOLERANCE = 2e-2


def as_arrays(values):
    flat = [item for value in values for item in (value if isinstance(value, list) else [value]) if item is not None]
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in flat]


def compiled(model, inputs):
    """The program, and the inputs that it still takes."""
    while True:
        try:
            return ttc.compile(model.SerializeToString(), shapes={name: x.shape for name, x in inputs.items()}), inputs
        except ttc.TtcError as error:
            needed = re.search(r"needs the values of '(.*)' when", error.cause)
            frozen = [needed[1]] if needed and needed[1] in inputs else [n for n, x in inputs.items() if x.ndim < 2]
            if not needed or not frozen:
                raise
        model.graph.initializer.extend(numpy_helper.from_array(inputs.pop(name), name) for name in frozen)


def agrees(got, want):
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return False
    if not dtypes.is_float(want.dtype.name):
        return np.array_equal(got, want)
    tolerance = TOLERANCES.get(want.dtype.name, LOW_PRECISION_TOLERANCE)
    got, want = got.astype(np.float64), want.astype(np.float64)
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    return np.allclose(got, want, 0, tolerance * scale + 1e-7, equal_nan=True)


def outcome(case):
    """The verdict (right, refused, wrong or crashed), and the reason."""
    model, (given, wanted) = onnx.ModelProto.FromString(case.model.SerializeToString()), case.data_sets[0]
    try:
        program, inputs = compiled(model, dict(zip((entry.name for entry in model.graph.input), as_arrays(given))))
        results = program(**inputs)
    except ttc.TtcError as error:
        return "crashed" if "internal" in error.cause else "refused", error.cause
    except Exception as error:
        return "crashed", repr(error)
    results, wanted = results if isinstance(results, tuple) else (results,), as_arrays(wanted)
    if len(results) != len(wanted):
        return "wrong", f"{len(results)} results, expected {len(wanted)}"
    for got, want in zip(results, wanted):
        if not agrees(got, want):
            return "wrong", f"{got.dtype}{got.shape} {got.ravel()[:6]}, not {want.dtype}{want.shape} {want.ravel()[:6]}"
    return "right", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the cases whose names match")
    parser.add_argument("--expanded", action="store_true", help="also the copies in which functions are written out")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    counts = collections.Counter()
    for case in collect_testcases():
        if re.search(arguments.pattern, case.name) and (arguments.expanded or "_expanded" not in case.name):
            verdict, reason = outcome(case)
            counts[verdict] += 1
            if reason:
                print(f"{verdict} {case.name}: {reason}", flush=True)
    print(f"onnx {onnx.__version__}:", ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))


if __name__ == "__main__":
    main()
