"""Imports ttnn, quietly, and only when a device needs it."""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING, Any

from ttc.hardware.errors import DeviceError
from ttc.hardware.targets import Target
from ttc.runtime.devices.ttnn.environment import QUIET, cache_folder, package_folder
from ttc.runtime.devices.ttnn.refusals import HOW_TO_INSTALL

if TYPE_CHECKING:
    from ttc.runtime.devices.ttnn.library import Library


def open_library(
    target: Target, trace_region_bytes: int = 0, shape: tuple[int, int] = (1, 1), borrowed: Any = None
) -> Library:
    package_folder()
    # ttnn would otherwise leave a folder of logs in the working directory.
    for name, value in {**QUIET, "TT_METAL_LOGS_PATH": str(cache_folder() / "logs")}.items():
        os.environ.setdefault(name, value)
    try:
        importlib.import_module("loguru").logger.disable("ttnn")
        from ttc.runtime.devices.ttnn.library import Library
    except (ImportError, OSError, RuntimeError) as error:
        raise DeviceError(f"the ttnn library cannot be loaded: {error}", remedy=HOW_TO_INSTALL) from None
    return Library(target, trace_region_bytes, shape, borrowed)
