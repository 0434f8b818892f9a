"""Fits the cost model's constants to times measured on chips, and prints its error on rows left out of the fit.

    python benchmarks/fit_costs.py PROFILES.csv [--singles OPS.csv] [--judge OPS.csv]

Exits 1 if a target is missed. The constants that it prints belong in hardware/costs/constants.py.
"""

import argparse
import dataclasses
import functools
import operator
import random
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from scipy.optimize import least_squares

from ttc.hardware.costs.constants import Constants
from ttc.tools.measured.rows import Sample, sample_of
from ttc.tools.measured.table import Row, read_table

GEMM_TARGET, PROFILE_TARGET, COVERAGE_TARGET = 0.15, 0.35, 0.6
JUDGED_TARGET, WORST_FACTOR = 0.15, 2
FOLDS = 3
SWEEP_ROWS_FITTED = 40  # the sweep of exp is one straight line, thousands of times
OUTLIER_SCALE = 0.15  # of log(predicted / measured)
PULL_TO_START = 0.1  # holds a constant that no fitted row depends on

# Every fit starts from round guesses, not from the shipped constants, which have seen the rows left out.
START = Constants(
    **{
        field.name: 1000.0 if field.name.endswith(("_cycles", "_ns")) else 1.0
        for field in dataclasses.fields(Constants)
    }
    | dict.fromkeys(("issue_cycles", "window_read_cycles", "scalar_cycles", "argmax_merge_cycles"), 32.0)
    | {"fill_word_cycles": 4.0}
    | dict.fromkeys(("dram_latency_cycles", "tile_pass_cycles", "vector_tile_cycles", "slice_row_cycles"), 100.0)
    | dict.fromkeys(("sort_pair_cycles", "merge_pair_cycles"), 10_000.0)
    | {"vector_instruction_cycles": 1.0, "dram_write_efficiency": 0.5, "reshape_run_cycles": 100.0}
)


class Measurement(NamedTuple):
    row: Row
    sample: Sample | None
    ns: float
    sources: frozenset[str]  # a row that two profiles share is left out with either

    def error(self, constants: Constants) -> float:
        assert self.sample
        return abs(self.sample.predicted_ns(constants) / self.ns - 1)


def is_unsound(row: Row) -> bool:
    """Three default 512-cubed matmuls timed the host, and ttnn has since replaced its tilize on one core."""
    host_bound = row["attrs"] == "config=default" and row["input_shapes"].replace("1x1x", "") == "512x512|512x512"
    return host_bound or ("2024_10" in row["source"] and row["cores"] == "1" and "tilize" in row["op"].lower())


def is_sweep(row: Row) -> bool:
    return "exp_dataset" in row["source"]


def fitted_rows(measurements: list[Measurement]) -> list[Measurement]:
    sweep = [m for m in measurements if is_sweep(m.row) and m.row["dtypes"] in ("BFLOAT16", "BFLOAT8_B")]
    others = [m for m in measurements if m.sample and not is_sweep(m.row)]
    return others + random.Random(0).sample(sweep, min(len(sweep), SWEEP_ROWS_FITTED))


class Watched:
    """Stands for the constants, and notes which of them a prediction reads."""

    def __init__(self) -> None:
        self.read: set[str] = set()

    def __getattr__(self, name: str) -> float:
        self.read.add(name)
        return float(getattr(START, name))


def constants_of(m: Measurement) -> set[str]:
    assert m.sample
    m.sample.predicted_ns(cast(Constants, watched := Watched()))
    return watched.read


def remembering(m: Measurement) -> Callable[[Constants], float]:
    """A fit changes one constant at a time, and most rows do not depend on that one."""
    sample, relevant, known = cast(Sample, m.sample), operator.attrgetter(*constants_of(m)), dict[object, float]()

    def predicted_ns(constants: Constants) -> float:
        if (key := relevant(constants)) not in known:
            known[key] = sample.predicted_ns(constants)
        return known[key]

    return predicted_ns


def fit(measurements: list[Measurement], names: list[str], others: Constants) -> Constants:
    start = np.array([getattr(START, name) for name in names])
    predictors, measured = list(map(remembering, measurements)), np.array([m.ns for m in measurements])

    def residuals(logs: np.ndarray) -> np.ndarray:
        constants = dataclasses.replace(others, **dict(zip(names, (start * np.exp(logs)).tolist())))
        predicted = np.array([predict(constants) for predict in predictors])
        return np.concatenate([np.log(predicted / measured), PULL_TO_START * logs])

    found = least_squares(residuals, np.zeros(len(start)), loss="soft_l1", f_scale=OUTLIER_SCALE, ftol=1e-3)
    return dataclasses.replace(others, **{name: float(f"{x:.3g}") for name, x in zip(names, start * np.exp(found.x))})


class Fitter:
    """The shapes of many single times are inferred, so these set only the constants that profiles say less about."""

    def __init__(self, profiles: list[Measurement], singles: list[Measurement]) -> None:
        mine, theirs = (Counter(name for m in rows for name in constants_of(m)) for rows in (profiles, singles))
        self.of_singles = sorted(name for name in theirs if theirs[name] > mine[name])
        self.of_profiles = sorted(mine.keys() - self.of_singles)
        self.singles = singles

    def first(self, profiles: list[Measurement]) -> Constants:
        independent = [m for m in profiles if constants_of(m).isdisjoint(self.of_singles)]
        return fit(independent, self.of_profiles, START)

    def second(self, constants: Constants, singles: list[Measurement]) -> Constants:
        return fit(singles, self.of_singles, constants) if singles else constants

    def both(self, profiles: list[Measurement]) -> Constants:
        return self.second(self.first(profiles), self.singles)


def errors_in_folds(
    training: list[Measurement], judged: list[Measurement], fitted: Callable[[list[Measurement]], Constants]
) -> list[tuple[Measurement, float]]:
    """Folds are by shape, so that no shape is both fitted and judged."""
    shapes = sorted({m.row["input_shapes"] for m in judged})
    random.Random(0).shuffle(shapes)
    errors = []
    for fold in range(FOLDS):
        left_out = set(shapes[fold::FOLDS])
        constants = fitted([m for m in training if m.row["input_shapes"] not in left_out])
        errors += [(m, m.error(constants)) for m in judged if m.row["input_shapes"] in left_out]
    return errors


def median_of(measurements: list[Measurement], constants: Constants, ops: str) -> str:
    errors = [m.error(constants) for m in measurements if re.search(ops, m.row["op"])]
    return f"{statistics.median(errors):.1%}" if errors else "-"


def read(path: Path | None) -> list[Measurement]:
    return [
        Measurement(row, sample_of(row), ns, frozenset(row["source"].split("|")))
        for row in (read_table(path).rows if path else ())
        if (ns := row.number("device_ns")) and not is_unsound(row)
    ]


def judge(measurements: list[Measurement], constants: Constants) -> bool:
    """A row that is not modelled misses both targets."""
    ratios = [m.sample.predicted_ns(constants) / m.ns if m.sample else np.inf for m in measurements]
    print("\npredicted / measured, on rows that no fit has seen")
    for m, ratio in zip(measurements, ratios):
        print(f"{ratio:5.2f}  {m.row['arch']} {m.row['op']} {m.row['input_shapes']}")
    median, worst = statistics.median(abs(ratio - 1) for ratio in ratios), max(max(ratios), 1 / min(ratios))
    print(f"{len(ratios)} rows: median error {median:.1%}, and the worst is off by {worst:.2f} times")
    return median <= JUDGED_TARGET and worst <= WORST_FACTOR


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("profiles", type=Path, help="measured op times, with a column `source`; each is left out whole")
    parser.add_argument("--singles", type=Path, help="more times, of ops that only one source has; left out by shape")
    parser.add_argument("--judge", type=Path, help="times that are never fitted")
    arguments = parser.parse_args()
    measurements, singles = read(arguments.profiles), fitted_rows(read(arguments.singles))
    training = fitted_rows(measurements)
    fitter = Fitter(training, singles)
    constants = fitter.both(training)
    for name, value in dataclasses.asdict(constants).items():
        print(f"{name}: float = {value:g}")
    met = not arguments.judge or judge(read(arguments.judge), constants)

    errors = errors_in_folds(training, [m for m in training if "gemm" in m.row["source"]], fitter.first)
    median = statistics.median(error for _, error in errors)
    met &= median <= GEMM_TARGET
    print(f"\nGEMM, {len(errors)} rows in {FOLDS} folds: median error {median:.1%}")
    by_op = defaultdict(list)
    for m, error in errors_in_folds(singles, singles, functools.partial(fitter.second, constants)):
        by_op[m.row["op"]].append(error)
    for op, group in sorted(by_op.items()):
        print(f"{op}, {len(group)} rows in {FOLDS} folds: median error {statistics.median(group):.1%}")
    print("\nrows  covered  median   convs   moves  source left out")
    counts = Counter(source for m in measurements for source in m.sources if "gemm" not in source)
    for source, count in sorted(counts.items()):
        constants = fitter.both([m for m in training if source not in m.sources])
        covered = [m for m in measurements if m.sample and source in m.sources]
        error = statistics.median([m.error(constants) for m in covered] or [np.inf])
        convs, moves = (median_of(covered, constants, ops) for ops in ("Conv", "Sharded|Reshard|Move|Copy"))
        passed = error <= PROFILE_TARGET and len(covered) >= COVERAGE_TARGET * count
        met &= passed
        print(
            f"{count:4} {len(covered) / count:8.0%} {error:7.1%} {convs:>7} {moves:>7}  {source}",
            "" if passed else "MISSED",
        )
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(main())
