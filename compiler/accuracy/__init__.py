"""Runs a compiled program beside a float64 reference, and finds where accuracy is lost."""

from ttc.compiler.accuracy.checking import DEFAULT_PCC, check_program
from ttc.compiler.accuracy.recording import compile_paired
from ttc.compiler.accuracy.report import CheckReport

__all__ = ["DEFAULT_PCC", "CheckReport", "check_program", "compile_paired"]
