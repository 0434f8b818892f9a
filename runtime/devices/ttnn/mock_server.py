"""The mock device's own process: it holds ttnn's tensors by number, and answers one request at a time."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from ttc.hardware.errors import DeviceError
from ttc.hardware.expressions import Call
from ttc.hardware.targets import Target
from ttc.hardware.tensors import TensorSpec
from ttc.runtime.devices.device import Handle, MemoryStats
from ttc.runtime.devices.ttnn.environment import package_folder
from ttc.runtime.devices.ttnn.loading import open_library
from ttc.runtime.devices.ttnn.mock_root import mock_environment
from ttc.runtime.devices.ttnn.usage import L1Use, Launch


class Request(NamedTuple):
    method: str  # of Server
    arguments: tuple[Any, ...]
    freed: list[int]  # tensors to drop first


class Refusal(NamedTuple):
    cause: str
    remedy: str


class Server:
    def __init__(self) -> None:
        self.tensors: dict[int, Handle] = {}

    def package_folder(self) -> str:
        return str(package_folder())

    def environment(self, target: Target) -> dict[str, str]:
        return mock_environment(target)

    def open(self, target: Target, shape: tuple[int, int]) -> None:
        os.environ.update(self.environment(target if shape != (1, 1) else Target(target.name, target.chip)))
        self.library = open_library(target, shape=shape)

    def forget_programs(self) -> None:
        self.library.device.clear_program_cache()

    def allocate(self, number: int, spec: TensorSpec) -> object:
        self.tensors[number] = self.library.allocate(spec)
        return self.library.storage_id(self.tensors[number])

    def run(self, call: Call, inputs: Sequence[int], results: dict[int, TensorSpec]) -> list[object]:
        """Gives the storage ids of the results."""
        bound = self.library.bind(call, list(results.values()))
        self.tensors.update(zip(results, bound(*(self.tensors[number] for number in inputs))))
        return [self.library.storage_id(self.tensors[number]) for number in results]

    def measure(self, call: Call, inputs: Sequence[int], results: dict[int, TensorSpec]) -> tuple[list[object], L1Use]:
        """`run`, and the L1 that it takes."""
        if call.must_dispatch:
            from ttc.runtime.devices.ttnn import graphs  # which needs ttnn loaded

            device, run = self.library.device, functools.partial(self.run, call, inputs, results)
            use = graphs.measure_l1(device, lambda: graphs.rehearsed(device, run, dispatch=True))
            return [self.library.storage_id(self.tensors[number]) for number in results], use
        try:
            use = self.library.measure_l1(call, [self.tensors[number] for number in inputs], list(results.values()))
        except DeviceError:
            self.run(call, inputs, results)  # a real run gives the truer reason
            raise
        return self.run(call, inputs, results), use

    def launches(self, call: Call, sources: Sequence[TensorSpec], results: Sequence[TensorSpec]) -> list[Launch]:
        return self.library.launches(call, sources, results)

    def memory_stats(self) -> MemoryStats:
        return self.library.memory_stats()


def serve(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)  # or a compiler that outlives a crash would keep the client waiting
    server, connection = Server(), Connection(descriptor)
    try:
        while True:
            request = connection.recv()
            for number in request.freed:
                server.tensors.pop(number, None)
            try:
                answer = getattr(server, request.method)(*request.arguments)
            except DeviceError as error:
                answer = Refusal(error.cause, error.remedy)
            connection.send(answer)
    except (EOFError, ConnectionError):
        return
