"""What a program does and needs: the figures of `ttc inspect`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from ttc.hardware.checking import checking_ops
from ttc.hardware.estimate import estimate_program
from ttc.hardware.mesh import Sharding
from ttc.hardware.ops import DeviceOp
from ttc.hardware.ops.layouts import Deallocate
from ttc.hardware.plan import plan_memory
from ttc.hardware.program import HostOp, LoadCached, LoadWeight, Program, Value
from ttc.hardware.tensors import TensorSpec
from ttc.runtime.binary import FORMAT_VERSION
from ttc.runtime.bundle import Bundle, Wiring
from ttc.runtime.residence import peak_dram_bytes
from ttc.runtime.storing import with_stored_weights


def _counts(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(names).most_common())


def _described(wholes: Sequence[TensorSpec], parts: Sequence[Value], cuts: Sequence[Sharding]) -> list[dict[str, Any]]:
    described: list[dict[str, Any]] = [{"shape": list(spec.shape), "dtype": spec.dtype} for spec in wholes]
    for facts, part, cut in zip(described, parts, cuts):
        facts["sharding"] = {"splits": list(cut.splits), "blocks": list(cut.blocks), "part": list(part.spec.shape)}
    return described


def _signature(program: Program) -> dict[str, Any]:
    inputs = _described(program.inputs, program.main.arguments, program.input_shardings)
    names = program.input_names or [""] * len(program.inputs)
    return {
        "inputs": [
            {"name": name, **facts, "donated": index in program.donated}
            for index, (name, facts) in enumerate(zip(names, inputs))
        ],
        "outputs": _described(program.outputs, program.main.results, program.output_shardings),
    }


def entry_report(bundle: Bundle, name: str) -> dict[str, Any]:
    """Its inputs and outputs are the caller's. `state` has what it reads, and `weight_bytes` is the whole file's."""
    return _entry_report(with_stored_weights(bundle, {}), name)


def binary_report(bundle: Bundle) -> dict[str, Any]:
    """Of a binary with one entry, that entry's."""
    bundle = with_stored_weights(bundle, {})
    entries = {name: _entry_report(bundle, name) for name in bundle.entries}
    first, *others = entries.values()
    if not others:
        return first
    shared = {key: first[key] for key in ("format_version", "target", "mesh", "chips", "weight_bytes", "files")}
    state = [{"name": name, "shape": list(x.spec.shape), "dtype": x.spec.dtype} for name, x in bundle.state.items()]
    return shared | {"state": state, "peak_dram_bytes": peak_dram_bytes(bundle), "entries": entries}


def _entry_report(bundle: Bundle, name: str) -> dict[str, Any]:
    wiring = Wiring(bundle.entries[name], bundle.state)
    facts = report(wiring.program)
    state = [facts["inputs"][at] for at in wiring.read]
    for each in state:
        each["updated"] = each.pop("donated")
    weight_bytes, files = sum(x.size for x in bundle.weights), {file: len(data) for file, data in bundle.files.items()}
    return facts | _signature(wiring.outline()) | {"state": state, "weight_bytes": weight_bytes, "files": files}


def report(program: Program) -> dict[str, Any]:
    """On a mesh, the counts and figures are one chip's, but for `link_bytes`."""
    steady = list(program.main.walk())
    prepared = [op.name for load in steady if isinstance(load, LoadCached) for op in load.regions[0].operations]
    prepared += (name for load in steady if isinstance(load, LoadWeight) for name in load.prepared_by)
    on_host, checking = [op for op in steady if isinstance(op, HostOp)], checking_ops(program.main)
    cost, memory = estimate_program(program), plan_memory(program)
    return {
        "format_version": program.format_version or FORMAT_VERSION,
        "name": program.name,
        "target": program.target,
        "mesh": list(program.mesh.shape),
        "chips": program.mesh.size,
        "options": dict(program.options),
        **_signature(program),
        "ops": _counts(op.name for op in steady if isinstance(op, DeviceOp) and not isinstance(op, Deallocate)),
        "prepare_ops": _counts(prepared),
        "host_ops": _counts(op.attributes.get("target", op.name) for op in on_host if id(op) not in checking),
        "check_ops": _counts(op.attributes.get("target", op.name) for op in on_host if id(op) in checking),
        "fused": _counts(note.text for note in program.notes if note.kind == "fused"),
        "weights": program.weight_formats,
        "spilled": [
            {"reason": note.text, "location": note.location} for note in program.notes if note.kind == "spilled"
        ],
        "sharded": [note.text for note in program.notes if note.kind == "sharded"],
        "link_bytes": cost.link_bytes,
        "dram_bytes": cost.dram_bytes,
        "peak_l1_bytes": memory.peak_l1_bytes,
        "peak_dram_bytes": memory.peak_dram_bytes,
        "flops": cost.flops,
        "estimated_us": cost.estimated_us,
        "bound_us": cost.bound_us,
    }
