"""Tells PyTorch of the device `tt`, as its one back end that is not built in."""

import contextlib
import functools
from types import ModuleType
from typing import Any

import torch
from torch.utils import backend_registration

from ttc.frontends.torch.device import KEY
from ttc.frontends.torch.storage import NAME

# Every tensor of the device comes from one of these, so the other kernels can wait for the first call.
_ALLOCATING = "empty.memory_format", "empty_strided"
_library = torch.library.Library("aten", "IMPL")


def register() -> None:
    """Another back end that has taken the place keeps it."""
    if torch._C._get_privateuse1_backend_name() != "privateuseone" or hasattr(torch, "privateuseone"):
        return
    accelerator = torch._C._accelerator_getAccelerator()
    backend_registration._setup_privateuseone_for_python_backend(NAME, _module())
    # A program that takes whichever accelerator there is has not asked for this one.
    torch._C._accelerator_getAccelerator = lambda: accelerator  # type: ignore[assignment, return-value]
    for name in _ALLOCATING:
        _library.impl(name, functools.partial(_allocate, name), KEY)
    torch.serialization.register_package(0, lambda storage: None, _restore)


def _allocate(name: str, *args: Any, **kwargs: Any) -> torch.Tensor:
    from ttc.frontends.torch.device import kernels

    return kernels.allocate(name, *args, **kwargs)


def _restore(storage: Any, location: str) -> Any:
    if location.partition(":")[0] != NAME:
        return None
    return torch.empty(0, dtype=torch.uint8).set_(storage).to(NAME).untyped_storage()


def _module() -> ModuleType:
    """`torch.tt`. Random numbers are the CPU generator's, and each call has ended when it returns."""
    module = ModuleType(f"torch.{NAME}")
    answers = {"is_available": True, "is_initialized": True, "device_count": 1, "current_device": 0}
    answers |= {"_is_in_bad_fork": False, "is_bf16_supported": True}
    for name, answer in answers.items():
        setattr(module, name, lambda answer=answer: answer)
    for name in "manual_seed_all", "synchronize", "empty_cache":
        setattr(module, name, lambda *given: None)
    vars(module).update(
        manual_seed=torch.default_generator.manual_seed,
        get_rng_state=lambda device=None: torch.get_rng_state(),
        set_rng_state=lambda state, device=None: torch.set_rng_state(state),
        get_amp_supported_dtype=lambda: [torch.bfloat16, torch.float16],
        device=contextlib.nullcontext,
    )
    return module
