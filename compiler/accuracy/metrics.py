"""How far an array is from its reference."""

import math
from dataclasses import dataclass

import numpy as np

from ttc.hardware import dtypes
from ttc.hardware.tensors import TensorSpec

PCC, EQUAL, CLOSENESS = "PCC", "share equal", "1 - error"
_FLAT = 1e-6  # values that vary by less than this part of their size are one constant to a float32
_FLOAT64_NOISE = 1e-12
_MARGIN = 2


@dataclass(frozen=True)
class OutputCheck:
    """`score` is held to the threshold. It is the PCC where that means something, and `measure` says what it is."""

    name: str
    type: str
    score: float
    measure: str
    error: float  # the norm of the difference over that of the reference
    max_error: float
    remark: str = ""

    @property
    def loss(self) -> float:
        """One less the highest threshold that it reaches."""
        return max(1 - self.score, (self.error / _MARGIN) ** 2 / 2 if self.measure == PCC else 0)

    def reaches(self, threshold: float) -> bool:
        return self.score >= threshold and (self.measure != PCC or self.error <= largest_error(threshold))


def largest_error(pcc: float) -> float:
    """Twice the error of noise that gives this PCC. More is a wrong scale or offset, to which a PCC is blind."""
    return _MARGIN * math.sqrt(max(2 - 2 * pcc, 0))


def relative_error(got: np.ndarray, wanted: np.ndarray) -> float:
    """Infinite where only one has a NaN or an infinity. For integers, the root of the share that differs."""
    if _is_discrete(wanted):
        return math.sqrt(np.mean(got != wanted)) if wanted.size else 0.0
    got, wanted, unlike = _finite_parts(got, wanted)
    return math.inf if unlike else _finite_error(got, wanted)


def shortfall(got: np.ndarray, wanted: np.ndarray) -> float:
    """The part of the error that makes an output fail."""
    output = compare("", got, wanted)
    if output.measure == PCC and math.isfinite(output.error):
        return max(largest_error(output.score), output.error) / _MARGIN
    return relative_error(got, wanted)


def compare(name: str, got: np.ndarray, wanted: np.ndarray) -> OutputCheck:
    type = str(TensorSpec(got.shape, got.dtype.name))
    if _is_discrete(wanted):
        differ = got != wanted
        count, gaps = int(differ.sum()), np.abs(got[differ].astype(object) - wanted[differ].astype(object))
        share, remark = count / max(wanted.size, 1), f"{count} of {wanted.size} differ" if count else ""
        return OutputCheck(name, type, 1 - share, EQUAL, share, float(gaps.max(initial=0)), remark)
    size = wanted.size * (2 if wanted.dtype.kind == "c" else 1)
    got, wanted, unlike = _finite_parts(got, wanted)
    error, largest = _finite_error(got, wanted), float(np.abs(got - wanted).max(initial=0))
    if unlike:
        remark = f"NaN or infinity disagrees in {unlike} of {size}"
        return OutputCheck(name, type, 0.0, PCC, math.inf, math.inf, remark)
    remark = f"{size - wanted.size} of {size} are NaN or infinite in both" if wanted.size < size else ""
    # Any two points lie on a line, and a constant has no correlation.
    if wanted.size < 3 or _is_zero(got, wanted) or np.ptp(wanted) <= _FLAT * np.abs(wanted).max():
        return OutputCheck(name, type, max(1 - error, 0.0), CLOSENESS, error, largest, remark)
    return OutputCheck(name, type, _correlation(got, wanted), PCC, error, largest, remark)


def _is_discrete(array: np.ndarray) -> bool:
    return array.dtype == bool or dtypes.is_integer(array.dtype.name)


def _finite_parts(got: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The real numbers that are finite in both, and how many of the others disagree."""
    wide = np.dtype(np.complex128 if wanted.dtype.kind == "c" else np.float64)
    got, wanted = (np.ascontiguousarray(dtypes.cast(x, wide)).reshape(-1).view(np.float64) for x in (got, wanted))
    finite = np.isfinite(got) & np.isfinite(wanted)
    if finite.all():
        return got, wanted, 0
    alike = finite | (got == wanted) | (np.isnan(got) & np.isnan(wanted))
    return got[finite], wanted[finite], int((~alike).sum())


def _is_zero(got: np.ndarray, wanted: np.ndarray) -> bool:
    """Whether the reference is zero, or only float64's own rounding of what cancels exactly."""
    largest = np.abs(wanted).max(initial=0)
    return bool(largest <= min(_FLOAT64_NOISE, _FLAT * np.abs(got).max(initial=0)))


def _finite_error(got: np.ndarray, wanted: np.ndarray) -> float:
    """Against a reference of zero, the largest absolute error."""
    if _is_zero(got, wanted):
        return float(np.abs(got).max(initial=0))
    scale = np.abs(wanted).max()
    with np.errstate(over="ignore"):
        return float(np.linalg.norm((got - wanted) / scale) / np.linalg.norm(wanted / scale))


def _correlation(got: np.ndarray, wanted: np.ndarray) -> float:
    if np.array_equal(got, wanted):
        return 1.0
    if np.ptp(got) == 0:
        return 0.0
    return float(np.corrcoef(got / np.abs(got).max(), wanted / np.abs(wanted).max())[0, 1])
