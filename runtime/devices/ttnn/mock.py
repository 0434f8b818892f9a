"""The `mock` device: the real ttnn checks and allocates as on a card, but computes nothing."""

from __future__ import annotations

import contextlib
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ttc.hardware import dtypes
from ttc.hardware.errors import DeviceError
from ttc.hardware.mesh import ONE_CHIP, Mesh
from ttc.hardware.ops import DeviceOp
from ttc.hardware.program import Program
from ttc.hardware.targets import Target
from ttc.hardware.tensors import TensorSpec
from ttc.runtime.devices.device import Device, Kernel, MemoryStats, on_chips, zeros
from ttc.runtime.devices.ttnn.mock_process import MockProcess
from ttc.runtime.devices.ttnn.usage import L1Usage, Launch


class _Tensor:
    """Names a tensor of the mock's process, which drops it with the next request after this name goes."""

    def __init__(self, number: int, spec: TensorSpec, process: MockProcess) -> None:
        self.number, self.spec, self.process = number, spec, process
        self.storage: object = None

    def __del__(self) -> None:
        self.process.freed.append(self.number)


class MockDevice(Device):
    """One process serves every program of this mesh. After a crash the next call starts another."""

    name = "mock"
    has_values = False

    def __init__(self, target: Target, mesh: Mesh = ONE_CHIP) -> None:
        super().__init__(target, mesh)
        self._numbers = itertools.count()
        self._usage: L1Usage | None = None
        self._last_program: Callable[[], Program | None] = lambda: None
        self._running = self._start()

    def _start(self) -> MockProcess:
        process = MockProcess()
        try:
            process.ask("opening", "open", self.target, self.mesh.shape)
        except BaseException:
            process.close()
            raise
        return process

    @property
    def _process(self) -> MockProcess:
        if not self._running.is_running:
            self._running = self._start()
        return self._running

    def begin(self, program: Program) -> None:
        # Cached programs hold memory. Each binary is judged as on a device that has just been opened.
        if self._last_program() is not program:
            self._process.ask("clearing its program cache", "forget_programs")
            self._last_program = weakref.ref(program)

    def upload(self, array: np.ndarray, spec: TensorSpec) -> _Tensor:
        tensor = _Tensor(next(self._numbers), spec, self._process)
        self._allocate(tensor)
        return tensor

    def _allocate(self, tensor: _Tensor) -> None:
        process = self._process
        tensor.storage = process.ask(f"allocating {tensor.spec}", "allocate", tensor.number, tensor.spec)
        tensor.process = process

    def download(self, handle: _Tensor) -> np.ndarray:
        return zeros(on_chips(self, TensorSpec(handle.spec.shape, dtypes.carrier(handle.spec.dtype).name)))

    def bind(self, op: DeviceOp) -> Kernel:
        call = op.expression()

        def run(*inputs: _Tensor) -> Sequence[_Tensor]:
            process = self._process
            for tensor in inputs:
                if tensor.process is not process:  # lost in a crash, but it had no values to lose
                    self._allocate(tensor)
            results = [_Tensor(next(self._numbers), value.spec, process) for value in op.results]
            request = call, [tensor.number for tensor in inputs], {tensor.number: tensor.spec for tensor in results}
            if self._usage is None:
                storages = process.ask(op.name, "run", *request)
            else:
                storages, use = process.ask(op.name, "measure", *request)
                self._usage.ops.append((op, use))
            for tensor, storage in zip(results, storages):
                tensor.storage = storage
            return results

        return run

    def storage_id(self, handle: _Tensor) -> object:
        return handle.process, handle.storage

    def memory_stats(self) -> MemoryStats:
        with self.lock:
            stats: MemoryStats = self._process.ask("reading its memory", "memory_stats")
        return stats

    def launches(self, op: DeviceOp) -> list[Launch]:
        """The device programs that ttnn's graph capture sees in a steady call."""
        with self.lock:
            results = [value.spec for value in op.results]
            found: list[Launch] = self._process.ask(op.name, "launches", op.expression(), op.sources, results)
        return found

    @contextlib.contextmanager
    def measuring_l1(self) -> Iterator[L1Usage]:
        """Records what ttnn's graph capture reports for each op that runs in the block."""
        with self.lock:
            self._usage = L1Usage()
            try:
                yield self._usage
            finally:
                self._usage = None


def find_ttnn() -> str:
    """The folder of the library that the mock device would use, or nothing."""
    try:
        return str(_ask_once("looking for ttnn", "package_folder"))
    except DeviceError:
        return ""


def script_environment(target: Target) -> dict[str, str]:
    """The variables under which any script of the interpreter that has ttnn opens the mock device."""
    return dict(_ask_once("writing its files", "environment", target))


def _ask_once(doing: str, method: str, *arguments: Any) -> Any:
    with contextlib.closing(MockProcess()) as process:
        return process.ask(doing, method, *arguments)
