"""Finds the work on constants and weights alone, and moves it into functions that run once."""

from ttc.passes.prepare.hoisting import hoist, prepare_weights

__all__ = ["hoist", "prepare_weights"]
