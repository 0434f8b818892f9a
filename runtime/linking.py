"""Joins programs that were compiled one by one into one binary, with their weights and their state."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from ttc.hardware.errors import InputError
from ttc.hardware.packing import pack
from ttc.hardware.program import Load, LoadCached, Program, Store, Weight
from ttc.hardware.tensors import TensorSpec
from ttc.runtime.api import CompiledProgram
from ttc.runtime.bundle import Bundle, StateSpec, Wiring
from ttc.runtime.conversion import as_input
from ttc.runtime.logs import logger
from ttc.runtime.residence import require_room
from ttc.runtime.storing import with_stored_weights

_NONE: Mapping[str, Any] = MappingProxyType({})


def link(
    entries: Mapping[str, Program],
    *,
    weights: Mapping[str, Any] = _NONE,
    state: Mapping[str, Any] = _NONE,
    files: Mapping[str, bytes] = _NONE,
) -> CompiledProgram:
    """An input that has the name of a weight or a state is bound to it; `Bundle` says how state is updated.

    A state starts from its array, or from zeros for None. The weights are read only when the program runs or is saved.
    """
    return CompiledProgram(bundled(entries, weights, state, files))


def bundled(
    entries: Mapping[str, Program], weights: Mapping[str, Any], state: Mapping[str, Any], files: Mapping[str, bytes]
) -> Bundle:
    _check_names(entries, weights, state, files)
    specs = _bound_specs(entries, weights, state)
    for name, program in entries.items():
        _check_updates(name, Wiring(program, state))
    _warn_of_transfers(entries, state)
    described = {name: _state_spec(name, specs[name], first) for name, first in state.items() if name in specs}
    bundle = with_stored_weights(Bundle(dict(entries), described, dict(files)), weights)
    require_room(bundle)
    return bundle


def _check_names(
    entries: Mapping[str, Program], weights: Mapping[str, Any], state: Mapping[str, Any], files: Mapping[str, bytes]
) -> None:
    if not entries:
        raise InputError("a binary needs at least one entry")
    for name in (*entries, *weights, *state, *files):
        if not isinstance(name, str) or not name:
            raise InputError(f"{name!r} cannot name an entry, a weight, a state or a file", remedy="Use a string.")
    if both := [name for name in state if name in weights]:
        raise InputError(f"'{both[0]}' is both a weight and a state")
    if wrong := [name for name, data in files.items() if not isinstance(data, bytes)]:
        raise InputError(f"the file '{wrong[0]}' is a {type(files[wrong[0]]).__name__}", remedy="Give its bytes.")
    places = {name: f"{program.mesh} chips of {program.target}" for name, program in entries.items()}
    if len(set(places.values())) > 1:
        listed = ", ".join(f"'{name}' on {place}" for name, place in places.items())
        raise InputError(f"all entries must run on the same chips, but there are {listed}")


def _bound_specs(
    entries: Mapping[str, Program], weights: Mapping[str, Any], state: Mapping[str, Any]
) -> dict[str, TensorSpec]:
    specs: dict[str, TensorSpec] = {}
    for entry, program in entries.items():
        bound = [(at, name) for at, name in enumerate(program.input_names) if name in weights or name in state]
        if len(bound) != len({name for _, name in bound}):
            raise InputError(f"two inputs of the entry '{entry}' have the name of one weight or state")
        for at, name in bound:
            if specs.setdefault(name, spec := program.inputs[at]) != spec:
                raise InputError(f"'{name}' is {spec} in the entry '{entry}', but {specs[name]} in another")
            if name in weights and at in program.donated:
                raise InputError(f"the entry '{entry}' donates the weight '{name}'", remedy="Make it a state.")
    return specs


def _check_updates(entry: str, wiring: Wiring) -> None:
    program = wiring.program
    if wiring.result_count < 0:
        raise InputError(f"the entry '{entry}' updates {len(wiring.written)} states, but has fewer results")
    for at, spec in zip(wiring.written, program.outputs[wiring.result_count :]):
        if spec != program.inputs[at]:
            raise InputError(f"the state '{wiring.read[at]}' is {program.inputs[at]}, but '{entry}' gives it {spec}")


def _state_spec(name: str, spec: TensorSpec, first: Any) -> StateSpec:
    if first is not None:
        packed = pack(as_input(np.asarray(first), spec, f"the state '{name}'"), spec)
        if packed.any():
            kept = packed.copy()
            return StateSpec(spec, Weight(name, spec, (0,), lambda block: kept))
    return StateSpec(spec)


def _warn_of_transfers(entries: Mapping[str, Program], state: Mapping[str, Any]) -> None:
    """An entry takes a state as it lies only if the last one left it in the form that it loads."""
    forms: dict[str, set[Hashable]] = defaultdict(set)
    for program in entries.values():
        wiring, main = Wiring(program, state), program.main
        cuts_in, cuts_out = dict(enumerate(program.input_shardings)), dict(enumerate(program.output_shardings))
        read = {main.arguments[at]: (name, cuts_in.get(at)) for at, name in wiring.read.items()}
        written = {
            main.results[at]: (name, cuts_out.get(at)) for name, at in wiring.updates(range(len(main.results))).items()
        }
        for op in main.operations:
            if isinstance(op, Load | LoadCached):
                for name, cut in filter(None, map(read.get, op.inputs)):
                    forms[name].add((cut, op.result, op.arrangement if isinstance(op, Load) else op.key))
            elif isinstance(op, Store) and op.results[0] in written:
                name, cut = written[op.results[0]]
                forms[name].add((cut, op.input, op.arrangement))
    if moving := [name for name, found in forms.items() if len(found) > 1]:
        named = f"'{moving[0]}'" + f" and {len(moving) - 1} more" * (len(moving) > 1)
        logger.warning("ttc: the state %s is needed in several forms, and changes between them on the host", named)
