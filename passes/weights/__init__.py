"""Chooses the format in which the device keeps each weight."""

from ttc.passes.weights.choice import choose_weight_formats

__all__ = ["choose_weight_formats"]
