"""Registers the PyTorch device `tt` once both torch and ttc are imported. Importing this loads neither."""

import sys
import warnings

from ttc.frontends.import_hooks import after_import


def register_beside_torch() -> None:
    after_import("torch", _register)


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
