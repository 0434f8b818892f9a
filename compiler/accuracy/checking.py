"""The steps of a check: run both, compare the outputs, and look for the cause of what differs."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from ttc.compiler.accuracy import metrics
from ttc.compiler.accuracy.causes import Diagnosis, Trial
from ttc.compiler.accuracy.metrics import OutputCheck
from ttc.compiler.accuracy.recording import PairedProgram, Recorder, run, unpartitioned
from ttc.compiler.accuracy.report import CheckReport, Finding
from ttc.compiler.accuracy.search import LARGE_SHARE, Search, Suspect, own_errors
from ttc.compiler.accuracy.tape import Tape
from ttc.compiler.options import Options
from ttc.compiler.pipeline import compile_source
from ttc.hardware import dtypes
from ttc.hardware.errors import InputError, TtcError
from ttc.hardware.mesh import ONE_CHIP, Sharding
from ttc.hardware.tensors import TensorSpec
from ttc.runtime.devices.device import Device
from ttc.runtime.devices.shadow import Shadow

DEFAULT_PCC = 0.99
NOTABLE_ERROR = 0.015  # several times what a rounding to bfloat16, or a product of float32, loses


def check_program(
    paired: PairedProgram,
    inputs: Sequence[np.ndarray],
    device: Device,
    threshold: float = DEFAULT_PCC,
    output_names: Sequence[str] = (),
) -> CheckReport:
    if not -1 <= threshold <= 1:
        raise InputError(f"a PCC lies between -1 and 1, so {threshold} is no threshold", remedy="Try 0.99.")
    if not device.has_values:
        raise InputError(f"the {device.name} device computes no values to check", remedy="Use the sim device.")
    shadow = None if device.name == "sim" else Shadow(device)
    check = _Check(paired, inputs, shadow.as_device() if shadow else device, output_names)
    compared, parting = (shadow.calls, shadow.parting) if shadow else (0, None)  # before the search runs more
    return CheckReport(check.outputs, check.findings(threshold), threshold, compared, parting)


class _Check:
    def __init__(
        self, paired: PairedProgram, inputs: Sequence[np.ndarray], device: Device, names: Sequence[str]
    ) -> None:
        self._paired, self._inputs, self._device = paired, inputs, device
        self._names = names or [f"output_{index}" for index in range(len(paired.program.outputs))]
        self._recorder = Recorder(device, paired)
        self._results = run(paired.program, inputs, self._recorder.as_device())
        program = paired.program
        self._output_shardings = program.output_shardings or _on_one_chip(program.outputs)
        self._tape = _tape_of(paired, inputs)
        self._references = reference_outputs(paired, inputs, self._tape)
        self.outputs = self._compare(self._results)

    def _stacks(self, outputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return list(map(Sharding.split, self._output_shardings, outputs))

    def _compare(self, results: Sequence[np.ndarray]) -> tuple[OutputCheck, ...]:
        return tuple(map(metrics.compare, self._names, results, self._references))

    def findings(self, threshold: float) -> tuple[Finding, ...]:
        """Of a program that passes, only what stands out."""
        failing = [index for index, output in enumerate(self.outputs) if not output.reaches(threshold)]
        inexact = [i for i, output in enumerate(self.outputs) if output.error and output.measure == metrics.PCC]
        focus = failing or sorted(inexact, key=lambda index: self.outputs[index].error)[-1:]
        if not focus:
            return ()
        tape = Tape(self._paired.unfused, list(self._tape.inputs.values()), self._tape.mesh, self._recorder.value_of)
        results = {node: x for node, x in zip(tape.outputs, self._stacks(self._results)) if node.op and x.size}
        on_device = {**self._recorder.values_on(tape), **results}
        errors, total = own_errors(tape, on_device), self.outputs[focus[0]].error
        floats = (error for node, error in errors.items() if dtypes.is_float(node.value.spec.dtype))
        if not failing and max([total, *floats]) < NOTABLE_ERROR:
            return ()
        references = self._stacks(self._references)
        distance = metrics.shortfall if failing else metrics.relative_error
        search = Search(tape, on_device, errors, {index: references[index] for index in focus}, distance)
        suspects = [suspect for suspect in search.suspects() if failing or _stands_out(suspect, total)]
        attempt = functools.cache(functools.partial(self._attempt, search, focus))
        found = [Diagnosis(suspect, search).finding(self._paired.compilation.options, attempt) for suspect in suspects]
        if turn := self._wrong_turn(search):
            found = [turn, *(finding for finding in found if finding.share >= LARGE_SHARE)]
        distinct = {(finding.op, finding.location, finding.execution): finding for finding in found}
        return tuple(distinct.values())

    def _wrong_turn(self, search: Search) -> Finding | None:
        """The first loop or branch that went another way on the device, where that is what the outputs show."""
        pairs = zip(self._tape.decisions, search.tape.decisions)
        op = next((op for (op, wanted), (_, got) in pairs if got != wanted), None)
        if op is None or (share := search.share_without_errors()) < LARGE_SHARE:
            return None
        cause = "its condition comes out otherwise than in float64"
        remedy = "Compute the condition in a wider type, or keep its threshold clear of the rounding error."
        return Finding(op.name.removeprefix("ttcore."), op.location, "control flow", cause, remedy, 1.0, share)

    def _attempt(self, search: Search, focus: Sequence[int], options: Options) -> Trial | None:
        given = self._paired.compilation
        try:
            program = compile_source(given.source, options, name=given.name, shapes=given.shapes)
            results = run(program, self._inputs, self._device)
        except TtcError:  # unfused, for one, it may not fit
            return None
        stacks = self._stacks(results)
        share = search.share_in([stacks[index] for index in focus])
        return Trial(share, min(output.score for output in self._compare(results)))


def reference_outputs(
    paired: PairedProgram, inputs: Sequence[np.ndarray], tape: Tape | None = None
) -> list[np.ndarray]:
    """In float64. Where it can be, the reference is free of the partitioning too."""
    program = paired.program
    whole = unpartitioned(paired.compilation) if program.mesh.size > 1 else None
    if whole and [value.spec.shape for value in whole.arguments] == [x.shape for x in inputs]:
        return [stack[0, ...] for stack in _outputs_of(Tape(whole, [x[None] for x in inputs], ONE_CHIP))]
    shardings = program.output_shardings or _on_one_chip(program.outputs)
    return list(map(Sharding.join, shardings, _outputs_of(tape or _tape_of(paired, inputs))))


def _tape_of(paired: PairedProgram, inputs: Sequence[np.ndarray]) -> Tape:
    program = paired.program
    parts = list(map(Sharding.split, program.input_shardings or _on_one_chip(program.inputs), inputs))
    return Tape(paired.unfused, parts, program.mesh)


def _on_one_chip(specs: Sequence[TensorSpec]) -> list[Sharding]:
    return [Sharding.replicated(len(spec.shape), 1) for spec in specs]


def _outputs_of(tape: Tape) -> list[np.ndarray]:
    return tape.evaluate(tape.outputs, tape.inputs)


def _stands_out(suspect: Suspect, total: float) -> bool:
    if suspect.is_undone:
        return False
    if suspect.own_error >= NOTABLE_ERROR and dtypes.is_float(suspect.node.value.spec.dtype):
        return suspect.share >= LARGE_SHARE or total >= NOTABLE_ERROR
    return suspect.share >= 1 / 2 and suspect.share * total**2 >= NOTABLE_ERROR**2
