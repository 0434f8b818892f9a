"""Predicts the accuracy that a choice of formats loses, from the runs so far, and plans the next choice.

Roundings are independent, so their squared errors add up. Each layer adds its own error times a gain: how much of it
reaches the outputs. There are fewer runs than layers, so layers of one kind, and at a like depth, start from one gain.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import least_squares

Choice = tuple[int, ...]  # for each layer, a place in WEIGHT_FORMATS

# A format's squared error beside bfloat4_b's. Each further bit takes about three quarters off.
_SHARES = np.array([1, 4e-3, 2e-4, 0])
_LEAST = 1e-12
# How far the logarithm of each factor is expected to be from its first guess.
_SPREADS = {"base": 4.0, "gain": 4.0, "share": 0.7, "depth": 1.0, "kind": 2.5, "layer": 0.7}
_NOISE, _DOUBT = 0.02, 0.1  # of a run at the budget, and what each factor of e from it adds


class Losses:
    def __init__(self, errors: Sequence[float], kinds: Sequence[int], budget: float) -> None:
        count, depth = len(errors), np.linspace(-1, 1, len(errors))
        self._errors, self._budget = np.maximum(errors, _LEAST), max(budget, _LEAST)
        features = {
            "gain": np.ones((count, 1)),
            "depth": np.stack([depth, depth**2 - 1 / 3], 1),
            "kind": np.eye(max(kinds) + 1)[list(kinds)],
            "layer": np.eye(count),
        }
        self._features = np.hstack([_SPREADS[name] * feature for name, feature in features.items()])
        self._factors = np.zeros(1 + len(_SHARES) + self._features.shape[1])

    def fit(self, runs: Mapping[Choice, float]) -> None:
        choices, seen = np.array(list(runs)), np.log(np.clip(list(runs.values()), _LEAST, 1))
        doubts = _NOISE + _DOUBT * np.abs(seen - np.log(self._budget))

        def misfit(factors: np.ndarray) -> np.ndarray:
            base, table = self._terms(factors)
            predicted = base + table[np.arange(len(table)), choices].sum(1)
            return np.concatenate([(np.log(predicted) - seen) / doubts, factors])

        self._factors = least_squares(misfit, np.zeros_like(self._factors), max_nfev=30).x

    def _terms(self, factors: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss with exact weights, and what each layer adds in each format."""
        base, shares, gains = np.split(factors, [1, 1 + len(_SHARES)])
        by_layer = self._errors / len(self._errors) * np.exp(self._features @ gains)
        by_format = _SHARES * np.exp(_SPREADS["share"] * shares)
        return self._budget / 10 * np.exp(_SPREADS["base"] * base[0]), np.outer(by_layer, by_format)

    def plan(self, ns: np.ndarray, start: Choice, share: float) -> Choice:
        """Takes the steps that save most time for their loss, while this share of the budget lasts."""
        (base, table), choice, layers = self._terms(self._factors), np.array(start), np.arange(len(start))
        while True:
            room = share * self._budget - base - table[layers, choice].sum()
            saved, lost = ns[layers, choice][:, None] - ns, table - table[layers, choice][:, None]
            worth = np.where((saved > 0) & (lost > 0) & (lost <= room), saved / np.maximum(lost, _LEAST**2), 0)
            if not worth.any():
                return tuple(choice.tolist())
            layer, step = np.unravel_index(worth.argmax(), worth.shape)
            choice[layer] = step
