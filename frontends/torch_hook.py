"""Registers the PyTorch device `tt` once both torch and ttc are imported. Importing this loads neither."""

import importlib.abc
import importlib.machinery
import importlib.util
import sys
import warnings
from types import ModuleType
from typing import Any


def register_beside_torch() -> None:
    """Now if PyTorch is imported, and else as soon as it is."""
    if "torch" not in sys.modules:
        sys.meta_path.insert(0, _AfterTorch())
    else:
        _register()


def _register() -> None:
    """PyTorch has room for one accelerator, and a GPU that is there keeps it."""
    torch = sys.modules["torch"]
    if not hasattr(getattr(torch, "_C", None), "_acc"):  # an older one, such as torch-xla's
        return
    try:
        if not (torch.cuda.device_count() or torch.xpu.device_count()):
            from ttc.frontends.torch.device.registration import register

            register()
    except (AttributeError, ImportError, RuntimeError, TypeError) as error:  # a later one has moved a private name
        warnings.warn(f"ttc: this PyTorch has no device 'tt': {error}", stacklevel=2)


class _AfterTorch(importlib.abc.MetaPathFinder):
    """Stays in place until PyTorch is loaded, since libraries also ask for its spec just to see whether it is there."""

    def __init__(self) -> None:
        self._is_asking = False

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name != "torch" or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_asking = False
        if spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            spec.loader = _Registering(name, spec.loader.path)
        return spec


class _Registering(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _AfterTorch)]
        _register()
