"""An ahead-of-time compiler for Tenstorrent chips. Names load on first use, so `load` imports neither JAX nor MLIR."""

import importlib
import os
from typing import Any

# As JAX does on import. jaxlib reads it once, and ttc may import that first.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")

__version__ = "0.2.0"
__all__ = ["CompiledProgram", "DeviceArray", "TtcError", "check", "compile", "counting", "load", "tune"]

_HOMES = {
    "check": "ttc.frontends.checking",
    "compile": "ttc.frontends.api",
    "counting": "ttc.runtime.counting",
    "load": "ttc.runtime.api",
    "tune": "ttc.frontends.checking",
    "CompiledProgram": "ttc.runtime.api",
    "DeviceArray": "ttc.runtime.arrays",
    "TtcError": "ttc.hardware.errors",
}


def __getattr__(name: str) -> Any:
    if name == "kernels":
        return importlib.import_module("ttc.frontends.kernels")
    if name in ("llm", "nn"):
        return importlib.import_module(f"ttc.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'ttc' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


importlib.import_module("ttc.frontends.torch_hook").register_beside_torch()
