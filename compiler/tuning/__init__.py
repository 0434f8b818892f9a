"""Finds the fastest formats of weights that keep an accuracy on given inputs."""

from ttc.compiler.tuning.search import DEFAULT_RUNS, Tuning, tune_formats

__all__ = ["DEFAULT_RUNS", "Tuning", "tune_formats"]
