"""Runs a program's ops in order, on a device and the host."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ttc.runtime import host, parts, tracing
from ttc.runtime.buffer import Buffer, download, find_prepared, keep_prepared, on_chips, upload, zeros
from ttc.runtime.devices.device import Device, Handle
from ttc.runtime.errors import DeviceError, InputError, TtcError
from ttc.runtime.hardware.targets import target_named
from ttc.runtime.hardware.tensors import TensorSpec
from ttc.runtime.logs import logger
from ttc.runtime.program import Operation, Program, Region, Value


@dataclass
class _Call:
    """The state of one call. A value is a device's handle, a NumPy array, or a Buffer."""

    donated: Collection[int]  # ids of the arguments that the caller gave up
    values: dict[int, Any] = field(default_factory=dict)
    lenders: dict[object, list[Buffer]] = field(default_factory=dict)  # by storage: who else holds it


Step = Callable[[_Call], None]
Body = Callable[[_Call, list[Any]], list[Any]]


class Executable:
    """A program bound to a device."""

    def __init__(self, program: Program, device: Device) -> None:
        built_for = target_named(program.target)
        if built_for.chip != device.target.chip:
            raise DeviceError(
                f"the binary was built for {built_for.name} ({built_for.chip.arch}), "
                f"but the open device is {device.target.name} ({device.target.chip.arch})",
                remedy=f"Compile it again with --target {device.target.name}.",
            )
        if program.mesh.shape != device.mesh.shape:
            raise DeviceError(f"the binary is for a {program.mesh} mesh, but the open device is {device.mesh}")
        self.program, self.device = program, device
        self._main: Body | None = None

    def __call__(self, inputs: Sequence[Buffer], donate: Collection[int] = ()) -> list[Buffer]:
        """The caller must not use the inputs at the positions in `donate` again."""
        program = self.program
        check_inputs(program, [buffer.spec for buffer in inputs])
        if program.mesh.size == 1:
            return self.run_stacks(inputs, donate)
        stacks = self.run_stacks(list(map(parts.stack_of_whole, inputs, program.input_shardings)), donate)
        return list(map(parts.Whole, stacks, program.output_shardings))

    def run_stacks(self, inputs: Sequence[Buffer], donate: Collection[int]) -> list[Buffer]:
        """On a mesh, each input and result holds every chip's part."""
        passed = Counter(map(id, inputs))
        arguments = self.program.main.arguments
        call = _Call({arguments[index].id for index in donate if passed[id(inputs[index])] == 1})
        with self.device.lock, np.errstate(all="ignore"):
            self.device.begin(self.program)
            if self._main is None:
                self._main = self._bind_region(self._main_region())
                self._log_host_ops()
            try:
                results = self._main(call, list(inputs))
            finally:
                call.values.clear()  # a traceback must not keep device memory alive
        for buffer, count in Counter(result for result in results if isinstance(result, Buffer)).items():
            buffer.shares_storage |= count > 1 or id(buffer) in passed
        return [result if isinstance(result, Buffer) else Buffer.from_host(result) for result in results]

    def _main_region(self) -> Region:
        main = self.program.main
        if not self.program.options.get("enable_trace"):
            return main
        if obstacle := tracing.obstacle(main):
            logger.warning("ttc: %s runs untraced: %s", self.program.name, obstacle)
        return tracing.with_trace(main) if self.device.can_trace and not obstacle else main

    def _log_host_ops(self) -> None:
        if reasons := sorted({note.text for note in self.program.notes if note.kind == "host"}):
            logger.warning("ttc: part of %s runs on the host: %s", self.program.name, "; ".join(reasons))

    def _bind_region(self, region: Region) -> Body:
        steps = []
        for op in region.operations:
            try:
                steps.append((op, self._bind(op)))
            except TtcError as error:
                error.location = error.location or op.location
                raise
        argument_ids = [value.id for value in region.arguments]
        result_ids = [value.id for value in region.results]
        local_ids = set(argument_ids).union(value.id for op in region.operations for value in op.results)
        yielded_local_ids = local_ids.intersection(result_ids + argument_ids)

        def run(call: _Call, arguments: list[Any]) -> list[Any]:
            call.values.update(zip(argument_ids, arguments))
            arguments.clear()  # so that a deallocate in the region drops the last reference
            for op, step in steps:
                try:
                    step(call)
                except TtcError as error:
                    error.location = error.location or op.location
                    raise
            results = [call.values[value_id] for value_id in result_ids]
            for value_id in yielded_local_ids:
                call.values.pop(value_id, None)
            return results

        return run

    def _bind(self, op: Operation) -> Step:
        input_ids, result_ids = [value.id for value in op.inputs], [value.id for value in op.results]
        if op.name == "ttnn.deallocate":
            return lambda call: call.values.__delitem__(input_ids[0])
        binder = _OWN_OPS.get(op.name, Executable._host_op if op.name.startswith("ttir.") else Executable._device_op)
        compute = binder(self, op)

        def step(call: _Call) -> None:
            values = call.values
            values.update(zip(result_ids, compute(call, [values[value_id] for value_id in input_ids])))

        return step

    def _device_op(self, op: Operation) -> Body:
        kernel = self.device.bind(op)
        return lambda call, inputs: list(kernel(*inputs))

    def _host_op(self, op: Operation) -> Body:
        host.check(op)
        if not self.device.has_values:
            return lambda call, inputs: [zeros(on_chips(self.device, value.spec)) for value in op.results]
        return lambda call, inputs: parts.run_on_host(op, [_array(value) for value in inputs], self.device.mesh)

    def _to_device(self, op: Operation) -> Body:
        return lambda call, inputs: [upload(self.device, _array(inputs[0]), op.result)]

    def _from_device(self, op: Operation) -> Body:
        return lambda call, inputs: [download(self.device, inputs[0], on_chips(self.device, op.result))]

    def _load(self, op: Operation) -> Body:
        argument_id, owned = op.inputs[0].id, op.attributes["owned"]

        def load(call: _Call, inputs: list[Buffer]) -> list[Handle]:
            (buffer,) = inputs
            if owned:
                return [buffer.copy_on(self.device, op.result, donated=argument_id in call.donated)]
            handle = buffer.on(self.device, op.result)
            call.lenders.setdefault(self.device.storage_id(handle), []).append(buffer)
            return [handle]

        return load

    def _load_cached(self, op: Operation) -> Body:
        key = (self.device, op.attributes["key"], op.result)
        anchor = Buffer(op.result)  # what is made of constants alone lives as long as this executable

        def load(call: _Call, inputs: list[Buffer]) -> list[Handle]:
            sources = inputs or [anchor]
            prepared = find_prepared(key, sources)
            if prepared is None:
                (region,) = op.regions
                if self.device.has_values:
                    (prepared,) = parts.prepare_on_host(region, [buffer.numpy() for buffer in inputs], self.device.mesh)
                else:
                    prepared = zeros(on_chips(self.device, region.results[0].spec))
                if op.result.on_device:
                    prepared = upload(self.device, prepared, op.result)
                keep_prepared(key, sources, prepared)
            if op.result.on_device:
                call.lenders.setdefault(self.device.storage_id(prepared), []).append(anchor)
            return [prepared]

        return load

    def _store(self, op: Operation) -> Body:
        form = op.inputs[0].spec

        def store(call: _Call, inputs: list[Handle]) -> list[Buffer]:
            buffer = Buffer.from_device(on_chips(self.device, op.result), self.device, form, inputs[0])
            holders = call.lenders.setdefault(self.device.storage_id(inputs[0]), [])
            holders.append(buffer)
            if len(holders) > 1:
                for holder in holders:
                    holder.shares_storage = True
            return [buffer]

        return store

    def _read_scalar(self, value: Value, held: Any) -> int:
        """The compiler has made it the same on every chip."""
        return int((self.device.download(held) if value.spec.on_device else _array(held)).flat[0])

    def _while(self, op: Operation) -> Body:
        condition, body = map(self._bind_region, op.regions)
        trip_count, (predicate,) = op.attributes.get("trip_count"), op.regions[0].results

        def loop(call: _Call, carried: list[Any]) -> list[Any]:
            if trip_count is not None:
                for _ in range(trip_count if self.device.has_values else 1):
                    carried = body(call, carried)
            elif not self.device.has_values:
                condition(call, list(carried))
                carried = body(call, carried)
            else:
                while self._read_scalar(predicate, condition(call, list(carried))[0]):
                    carried = body(call, carried)
            return carried

        return loop

    def _case(self, op: Operation) -> Body:
        branches = [self._bind_region(region) for region in op.regions]

        def choose(call: _Call, inputs: list[Any]) -> list[Any]:
            if not self.device.has_values:
                for branch in branches[:-1]:
                    branch(call, [])
                return branches[-1](call, [])
            index = self._read_scalar(op.inputs[0], inputs[0])
            return branches[index if 0 <= index < len(branches) else -1](call, [])

        return choose

    def _trace(self, op: Operation) -> Body:
        body, read_only = self._bind_region(op.regions[0]), len(op.operands["read_only"])
        kernel = self.device.traced(lambda *handles: body(_Call(()), list(handles)), read_only, self.program.name)
        return lambda call, inputs: list(kernel(*inputs))


_OWN_OPS: dict[str, Callable[[Executable, Operation], Body]] = {
    "ttcore.load": Executable._load,
    "ttcore.load_cached": Executable._load_cached,
    "ttcore.store": Executable._store,
    "ttcore.while": Executable._while,
    "ttcore.case": Executable._case,
    "ttcore.trace": Executable._trace,
    "ttnn.to_device": Executable._to_device,
    "ttnn.from_device": Executable._from_device,
}


def run_on_zeros(program: Program, device: Device) -> None:
    """For a device that has no values, or for what a run takes whatever they are."""
    Executable(program, device)([Buffer.from_host(zeros(spec)) for spec in program.inputs])


def _array(value: np.ndarray | Buffer) -> np.ndarray:
    return value.numpy() if isinstance(value, Buffer) else value


def check_input_count(program: Program, count: int) -> None:
    if count != len(program.inputs):
        listed = ", ".join(map(str, program.inputs[:8])) + (", ..." if len(program.inputs) > 8 else "")
        raise InputError(f"the program takes {len(program.inputs)} inputs ({listed}), but got {count}")


def check_inputs(program: Program, given: Sequence[TensorSpec]) -> None:
    check_input_count(program, len(given))
    for index, (got, wanted) in enumerate(zip(given, program.inputs)):
        if got != wanted:
            raise InputError(f"input {index} must be {wanted}, but is {got}")
