"""report.html: the files beside this one and a profile's figures, in one page that needs no network."""

import json
import os
from importlib import resources
from string import Template
from typing import Any

from ttc.hardware.costs.constants import FIDELITY_PASSES, FITTED
from ttc.hardware.costs.kernel import Machine, in_shards, tile_grid
from ttc.hardware.ops.matmul_configs import GridConfig
from ttc.hardware.program import Value
from ttc.hardware.targets import Chip
from ttc.hardware.tensors import ceil_div
from ttc.hardware.wording import placement_text
from ttc.tools.profiler.calls import Call
from ttc.tools.profiler.comparison import Change, Comparison, totals
from ttc.tools.profiler.memory import Usage, tensor_names
from ttc.tools.profiler.profile import DISCLAIMER, Profile, source_line

_SCRIPTS = ("elements.js", "table.js", "charts.js", "report.js")


def report_html(profile: Profile, comparison: Comparison | None = None) -> str:
    def read(name: str) -> str:
        return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")

    facts = _facts(profile) | {"against": comparison and _against(comparison)}
    # Users' text reaches the page only here. With no "<" it cannot end its element, and the scripts set it as text.
    data = json.dumps(facts, separators=(",", ":")).replace("<", "\\u003c")
    script = "\n".join(map(read, _SCRIPTS))
    return Template(read("report.html")).substitute(style=read("report.css"), data=data, script=script)


def _heading(profile: Profile) -> dict[str, Any]:
    return {
        "file": os.path.basename(profile.file),
        "title": profile.title,
        "totals": [total._asdict() for total in totals(profile)],
        "caveats": profile.caveats(),
    }


def _facts(profile: Profile) -> dict[str, Any]:
    chip, names = profile.chip, tensor_names(profile.program)
    machine = Machine(chip, FITTED)

    def tensor(value: Value) -> list[str]:
        return [str(value.spec), placement_text(value.spec), names.get(value.id, "")]

    ops = [
        {
            "name": call.name,
            "location": call.op.location,
            "line": source_line(call),
            "bound": call.bound,
            "runs": call.runs,
            "ns": round(call.ns, 3),
            "kernelNs": round(call.cost.kernel_ns, 3),
            "flops": call.cost.flops,
            "dramBytes": call.cost.dram_bytes,
            "cores": call.cost.cores,
            "columns": _columns(call, chip),
            "inputs": [tensor(value) for value in call.op.inputs],
            "results": [tensor(value) for value in call.op.results],
        }
        for call in profile.calls
    ]
    return _heading(profile) | {
        "disclaimer": DISCLAIMER,
        "ns": profile.cost.estimated_us * 1e3,
        "grid": chip.grid,
        "dramBytesPerNs": chip.dram_gb_per_s,
        "peakFlopsPerNs": {name: 1 / machine.peak_ns(1, passes) for name, passes in FIDELITY_PASSES.items()},
        "ops": ops,
        "timeline": [[call.index, round(span.start_ns)] for call, span in profile.in_order()],
        "l1": _usage(profile.l1),
        "dram": _usage(profile.dram),
    }


def _columns(call: Call, chip: Chip) -> int:
    """The width of the rectangle whose first cores, row by row, the op is drawn on."""
    op, columns = call.op, chip.grid[0]
    config = getattr(op, "program_config", None)
    sharded = [value.spec.memory for value in (*op.results, *op.inputs) if in_shards(value.spec)]
    if isinstance(config, GridConfig):
        columns = ceil_div(tile_grid(op.result)[1], config.per_core_N)
    elif sharded and sharded[0].cores == call.cost.cores:
        columns = sharded[0].grid[0]
    fits = 0 < columns <= chip.grid[0] and call.cost.cores <= columns * chip.grid[1]
    return columns if fits else chip.grid[0]


def _usage(usage: Usage) -> dict[str, Any]:
    held = [
        {
            "name": each.name,
            "type": str(each.spec or ""),
            "placement": placement_text(each.spec) if each.spec else "",
            "bytes": each.size,
            "location": each.location,
        }
        for each in usage.held
    ]
    peak_op = usage.peak_call.index if usage.peak_call and usage.peak else None
    return {"capacity": usage.capacity, "during": usage.during, "peak": usage.peak, "peakOp": peak_op, "held": held}


def _against(comparison: Comparison) -> dict[str, Any]:
    def rows(changes: list[Change]) -> list[dict[str, Any]]:
        return [{"key": each.key, "this": each.this._asdict(), "other": each.other._asdict()} for each in changes]

    return _heading(comparison.other) | {"byKind": rows(comparison.by_kind), "byLine": rows(comparison.by_line)}
