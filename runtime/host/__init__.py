"""TTIR ops in NumPy: for what the chip cannot do, for preparing weights, and for folding constants."""

from ttc.runtime.host.interpreter import bind, check, is_custom_call, run, run_region, runs

__all__ = ["bind", "check", "is_custom_call", "run", "run_region", "runs"]
