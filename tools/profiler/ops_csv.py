"""ops.csv, in the columns of Tenstorrent's device profiler, which tt-perf-report reads."""

import csv
import io
import math
from collections.abc import Mapping
from typing import Any

from ttc.hardware.costs.constants import FIDELITY_PASSES, FITTED
from ttc.hardware.costs.kernel import Machine
from ttc.hardware.ops import DeviceOp
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import TensorSpec, round_up
from ttc.tools.profiler.calls import Call
from ttc.tools.profiler.memory import tensor_names
from ttc.tools.profiler.profile import TIME_SOURCE, Profile
from ttc.tools.spreadsheets import as_text

_TENSORS = ("INPUT_0", "INPUT_1", "INPUT_2", "OUTPUT_0")
_TENSOR_FIELDS = (*(f"{axis}_PAD[LOGICAL]" for axis in "WZYX"), "LAYOUT", "DATATYPE", "MEMORY", "NAME")
COLUMNS = (
    *("OP CODE", "OP TYPE", "GLOBAL CALL COUNT", "DEVICE ID", "DEVICE ARCH", "AVAILABLE WORKER CORE COUNT"),
    *("TIME SOURCE", "HOST START TS", "OP TO OP LATENCY [ns]", "DEVICE KERNEL DURATION [ns]", "RUNS"),
    *("TTNN OP", "SOURCE", "BOUND", "CORE COUNT", "MATH FIDELITY", "FLOPS", "DRAM BYTES", "ATTRIBUTES"),
    *(f"{tensor}_{field}" for tensor in _TENSORS for field in _TENSOR_FIELDS),
)


def ops_csv(profile: Profile) -> str:
    """A row for each run of a ttnn call, in order. A row of folded trips has their number and their sums."""
    names, machine = tensor_names(profile.program), Machine(profile.chip, FITTED)
    described = {call.index: _described(call, machine, names) for call in profile.calls if not call.on_host}
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS)
    writer.writeheader()
    runs = ((call, span) for call, span in profile.in_order() if not call.on_host)
    for count, (call, span) in enumerate(runs):
        figures = {
            "GLOBAL CALL COUNT": count,
            "HOST START TS": round(span.start_ns) + count,  # the reader sorts by it, so no two may be equal
            "OP TO OP LATENCY [ns]": round(call.gap_ns * span.times),
            "DEVICE KERNEL DURATION [ns]": round(call.cost.kernel_ns * span.times),
            "RUNS": span.times,
            "FLOPS": call.cost.flops * span.times,
            "DRAM BYTES": call.cost.dram_bytes * span.times,
        }
        writer.writerow(described[call.index] | figures)
    return text.getvalue()


def _described(call: Call, machine: Machine, names: Mapping[int, str]) -> dict[str, Any]:
    op = call.op
    assert isinstance(op, DeviceOp)
    row = {
        "OP CODE": f"{op.profiler_name}DeviceOperation",
        "OP TYPE": "tt_dnn_device",
        "DEVICE ID": 0,
        "DEVICE ARCH": machine.chip.arch.lower(),
        "AVAILABLE WORKER CORE COUNT": machine.cores,
        "TIME SOURCE": TIME_SOURCE,
        "TTNN OP": op.name,
        "SOURCE": op.location,
        "BOUND": call.bound,
        "CORE COUNT": call.cost.cores or "",
        "MATH FIDELITY": _fidelity(call, machine),
        "ATTRIBUTES": _attributes(op),
    }
    for tensor, value, spec in zip(_TENSORS[:-1], op.inputs, _as_multiplied(op)):
        row |= _tensor(tensor, spec, names.get(value.id, ""))
    if op.results:
        row |= _tensor(_TENSORS[-1], op.result, "")
    return {column: as_text(cell) if isinstance(cell, str) else cell for column, cell in row.items()}


def _fidelity(call: Call, machine: Machine) -> str:
    """That which the estimate of its matrix products assumes, whether the call names it or ttnn chooses it."""
    cost = call.cost
    if not cost.peak_matmul_ns:
        config = call.op.attributes.get("compute_kernel_config") or {}
        return str(config.get("math_fidelity", "HiFi4"))
    passes = cost.peak_matmul_ns / machine.peak_ns(cost.flops, 1)
    return min(FIDELITY_PASSES, key=lambda fidelity: abs(FIDELITY_PASSES[fidelity] - passes))


def _as_multiplied(op: DeviceOp) -> list[TensorSpec]:
    """The reader takes the size of a product from its operands, so they are given transposed and rearranged."""
    specs = [op.staged_forms.get(index, spec) for index, spec in enumerate(op.sources)]
    for index, flag in enumerate(("transpose_a", "transpose_b")):
        if op.attributes.get(flag):
            *leading, height, width = (1, 1, *specs[index].shape)
            specs[index] = specs[index]._replace(shape=(*leading, width, height))
    return specs


def _tensor(prefix: str, spec: TensorSpec, name: str) -> dict[str, str]:
    *leading, depth, height, width = (1, 1, 1, *spec.shape)
    step = TILE if spec.layout == "tile" else 1
    sizes = [(math.prod(leading), 1), (depth, 1), (height, step), (width, step)]
    memory = spec.memory
    sharding = f"{memory.sharding}_sharded" if memory.is_sharded else memory.sharding
    place = f"DEV_0_{'L1' if memory.buffer == 'l1' else 'DRAM'}_{sharding}" if spec.on_device else "host"
    cells = [f"{round_up(size, multiple)}[{size}]" for size, multiple in sizes]
    cells += [spec.layout.upper(), spec.dtype.upper(), place.upper(), name]
    return {f"{prefix}_{field}": cell for field, cell in zip(_TENSOR_FIELDS, cells)}


def _attributes(op: DeviceOp) -> str:
    """In the profiler's spelling, such as {'program_config': 'Kind(in0_block_w=2;per_core_M=1)'; 'dim': '1'}."""
    entries = {name: _spelled(value) for name, value in op.attributes.items() if name not in ("kernel", "sources")}
    if "kernel_size" in entries:
        entries["sliding_window_config"] = f"(window_hw={entries.pop('kernel_size')}; stride_hw={entries['stride']})"
    return "{" + "; ".join(f"'{name}': '{value}'" for name, value in entries.items()) + "}"


def _spelled(value: Any) -> str:
    if isinstance(value, Mapping):
        settings = ";".join(f"{name}={_spelled(item)}" for name, item in value.items() if name != "kind")
        return f"{value.get('kind', '')}({settings})"
    if isinstance(value, tuple | list):
        return f"({';'.join(map(_spelled, value))})"
    return str(value).lower() if isinstance(value, bool) else str(value)
