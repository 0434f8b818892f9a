"""A model's figures, from its results and its programs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ttc.compiler.accuracy import metrics
from ttc.hardware.errors import TtcError
from ttc.hardware.program import Program
from ttc.runtime.devices import device_for
from ttc.runtime.executor import run_on_zeros

FEW_VALUES = 16  # any two numbers correlate perfectly with any other two

Stage = Callable[[str], None]  # is told what the worker turns to


@dataclass(frozen=True)
class Trial:
    inputs: str
    expected: Sequence[np.ndarray]
    results: Sequence[np.ndarray]
    programs: Sequence[Program]
    compile_seconds: float  # of CPU time


def _agreement(got: np.ndarray, want: np.ndarray) -> tuple[float, float]:
    """As `ttc check` has it for floats, but always finite, since the history is JSON."""
    found = metrics.compare("", got.astype(np.float64), want.astype(np.float64))
    return (found.score, found.error) if math.isfinite(found.error) else (0.0, 1.0)


def compare(results: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> tuple[float, float]:
    """The lowest Pearson correlation among the results, and the highest relative error in the 2-norm."""
    ours, theirs = ([x.shape for x in side] for side in (results, expected))
    if ours != theirs or not any(x.size for x in expected):
        raise TtcError(f"the results have the shapes {ours}, and the CPU's {theirs}")
    pairs = [(got, want) for got, want in zip(results, expected) if want.size >= FEW_VALUES]
    if len(pairs) < len(expected):
        got, want = (np.concatenate([x.astype(np.float64).ravel() for x in side]) for side in (results, expected))
        pairs.append((got, want))
    correlations, errors = zip(*(_agreement(*pair) for pair in pairs))
    return min(correlations), max(errors)


def replay_on_mock(program: Program) -> None:
    """Raises DeviceError where the real ttnn refuses it."""
    run_on_zeros(program, device_for(program, "mock"))


def picture(generator: np.random.Generator, shape: Sequence[int]) -> np.ndarray:
    """Blotches with some grain, since a vision model makes little of pure noise."""
    blotch = 8
    coarse = generator.standard_normal((*shape[:-2], *(-(-size // blotch) for size in shape[-2:])))
    blotches = coarse.repeat(blotch, -2).repeat(blotch, -1)[..., : shape[-2], : shape[-1]]
    return (blotches + 0.3 * generator.standard_normal(shape)).astype(np.float32)


def describe(inputs: dict[str, np.ndarray]) -> str:
    return ", ".join(f"{name} {'x'.join(map(str, array.shape))}" for name, array in inputs.items())
