"""Imports ttnn, quietly, and only when a device needs it."""

from __future__ import annotations

import importlib.util
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ttc.runtime.devices.ttnn.refusals import HOW_TO_INSTALL
from ttc.runtime.errors import DeviceError
from ttc.runtime.hardware.targets import Target

if TYPE_CHECKING:
    from ttc.runtime.devices.ttnn.library import Library

# ttnn logs each refusal to standard output before it raises it, and its inspector listens on a port.
QUIET = {"TT_LOGGER_LEVEL": "off", "TT_METAL_INSPECTOR": "0", "TT_METAL_INSPECTOR_RPC": "0"}
# Names the description of all of a mock target's chips. ttnn's own variable names that of one chip.
MOCK_SYSTEM = "TTC_MOCK_SYSTEM"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "ttc"


def package_folder() -> Path:
    """Where this interpreter's ttnn is installed."""
    spec = importlib.util.find_spec("ttnn")
    if spec is None or spec.origin is None:
        raise DeviceError(f"the ttnn library is not installed for {sys.executable}", remedy=HOW_TO_INSTALL)
    return Path(spec.origin).parent


def open_library(target: Target, trace_region_bytes: int = 0, shape: tuple[int, int] = (1, 1)) -> Library:
    package_folder()
    # ttnn would otherwise leave a folder of logs in the working directory.
    for name, value in {**QUIET, "TT_METAL_LOGS_PATH": str(cache_folder() / "logs")}.items():
        os.environ.setdefault(name, value)
    try:
        importlib.import_module("loguru").logger.disable("ttnn")
        from ttc.runtime.devices.ttnn.library import Library
    except (ImportError, OSError, RuntimeError) as error:
        raise DeviceError(f"the ttnn library cannot be loaded: {error}", remedy=HOW_TO_INSTALL) from None
    return Library(target, trace_region_bytes, shape)
