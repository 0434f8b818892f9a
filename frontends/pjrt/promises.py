"""The results of a run that is queued: shim/runs.c makes their handles first, and their values come later."""

import contextlib
import ctypes
from collections.abc import Iterator, Sequence
from typing import Any

from ttc.frontends.pjrt import _shim, abi
from ttc.frontends.pjrt.arrays import answers_of_array
from ttc.frontends.pjrt.calls import Answers, Failure, array
from ttc.frontends.pjrt.client import TTDevice
from ttc.hardware.tensors import TensorSpec


class LoadedExecutable_Execute(ctypes.Structure):
    """`Promises` of runs.c, under the name of the function whose answer it stands in for."""

    _fields_ = [
        ("struct_size", abi.SIZE),
        ("extension_start", abi.ADDRESS),
        ("executable", abi.HANDLE),
        ("num_outputs", abi.SIZE),
        ("num_devices", abi.SIZE),
        ("devices", abi.HANDLES),
        ("answers", ctypes.POINTER(abi.ADDRESS)),
    ]


class Promises:
    def __init__(self, outputs: Sequence[TensorSpec], devices: Sequence[TTDevice]) -> None:
        self._count = len(outputs)
        self._answers: list[Answers] = [answers_of_array(spec, device, False) for device in devices for spec in outputs]
        handles = array(abi.HANDLE, [device.handle for device in devices])
        addresses = array(abi.ADDRESS, [answers.address for answers in self._answers])
        self.answer = {LoadedExecutable_Execute: [len(outputs), len(devices), handles, addresses]}

    @contextlib.contextmanager
    def kept(self, args: Any) -> Iterator[None]:
        """Around a run. If it fails, whatever uses one of its results fails in the same way."""
        try:
            yield
        except Exception as error:
            for at in range(args.num_devices):
                for handle in args.output_lists[at][: self._count]:
                    _shim.adopt(handle, Failure(error, self))
            raise
