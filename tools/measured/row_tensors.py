"""The chip, the tensors and the settings that a row of a profile describes."""

import dataclasses
import math
import re
from typing import Any

from ttc.hardware.costs.constants import FIDELITY_PASSES
from ttc.hardware.costs.windows import spread
from ttc.hardware.errors import choices
from ttc.hardware.targets import BLACKHOLE, TARGETS, WORMHOLE, Chip
from ttc.hardware.tensors import DRAM, L1, TILE_BYTES, Memory, Shape, TensorSpec, matrix
from ttc.tools.measured.table import Row

MOST_CORES = 1024
_CHIPS = {"wormhole_b0": WORMHOLE, "wormhole": WORMHOLE, "wh": WORMHOLE, "blackhole": BLACKHOLE, "bh": BLACKHOLE}
_CHIPS |= {name: target.chip for name, target in TARGETS.items()}
_FORMATS = {name: name for name in TILE_BYTES}
_FORMATS |= {"bf16": "bfloat16", "float16": "bfloat16", "bfp8": "bfloat8_b", "bfp4": "bfloat4_b", "fp32": "float32"}
_FORMATS |= {"uint8": "bfloat8_b", "int8": "bfloat8_b"}  # of nearly the same size
_FIDELITIES = {name.lower(): name for name in FIDELITY_PASSES}


def _parts(row: Row, column: str) -> list[str]:
    """One for each operand, in lower case, without a prefix such as `DataType::`."""
    return [re.split(r"::|\.", part.strip().lower())[-1] for part in row[column].split("|")]


def _core_count(row: Row, column: str) -> int:
    count = row.number(column) or 0
    if count % 1 or count > MOST_CORES:
        raise row.refuse(column, "Give a whole number of cores, or leave it blank.")
    return int(count)


def chip_of(row: Row) -> Chip:
    """With a grid of just the cores that the op ran on."""
    name = _parts(row, "arch")[0].replace(" ", "_")
    if name not in _CHIPS:
        raise row.refuse("arch", choices(name, _CHIPS))
    chip = _CHIPS[name]
    cores = _core_count(row, "cores") or _core_count(row, "grid_cores") or chip.cores
    rows = max(side for side in range(1, math.isqrt(cores) + 1) if cores % side == 0)
    return chip if cores == chip.cores else dataclasses.replace(chip, grid=(cores // rows, rows))


def settings_of(row: Row) -> dict[str, Any]:
    """`attrs`, with lower-case names; numbers, truth values and pairs such as (3x3) are converted."""
    settings: dict[str, Any] = {}
    for name, _, text in (item.partition("=") for item in row["attrs"].split(";")):
        text = text.strip().lower()
        value: Any = {"true": 1, "false": 0}.get(text, text)
        if re.fullmatch(r"-?\d{1,9}", text):
            value = int(text)
        elif pair := re.fullmatch(r"\(?([1-9]\d{0,8}) *[x,] *([1-9]\d{0,8})\)?", text):
            value = int(pair[1]), int(pair[2])
        settings[name.strip().lower()] = value
    settings.pop("math_fidelity", None)  # it has a column
    if (fidelity := _parts(row, "fidelity")[0]) not in ("", "invalid"):
        if fidelity not in _FIDELITIES:
            raise row.refuse("fidelity", choices(row["fidelity"], FIDELITY_PASSES))
        settings["math_fidelity"] = _FIDELITIES[fidelity]
    return settings


def _shapes(row: Row, column: str) -> list[Shape]:
    parts = [part.strip(" []()") for part in row[column].lower().split("|")] if row[column] else []
    if not all(re.fullmatch(r"\d{1,9}( *[x×,] *\d{1,9}){0,7}", part) for part in parts):
        raise row.refuse(column, "Write shapes as in 1x1x32x64|64x128.")
    return [tuple(map(int, re.findall(r"\d+", part))) for part in parts]


def _memory(name: str, spec: TensorSpec, chip: Chip) -> Memory:
    if "sharded" not in name or "unsharded" in name or "dram" in name and "width" not in name:
        return L1 if "l1" in name else DRAM
    if "dram" in name:
        return spread(matrix(spec), "width", (chip.dram_banks, 1))._replace(buffer="dram")
    sharding = next((kind for kind in ("height", "width") if kind in name), "block")
    return spread(matrix(spec), sharding, chip.grid)._replace(cores=chip.cores, grid=chip.grid)


def _specs(row: Row, shapes: list[Shape], columns: tuple[str, str], layouts: list[str], chip: Chip) -> list[TensorSpec]:
    dtypes, memories = (_parts(row, column) for column in columns)
    specs = []
    for index, shape in enumerate(shapes):
        dtype, memory, layout = (parts[min(index, len(parts) - 1)] for parts in (dtypes, memories, layouts))
        dtype = dtype or dtypes[0]
        if dtype not in _FORMATS:
            raise row.refuse(columns[0], choices(dtype, TILE_BYTES))
        if memory and not re.search("dram|l1|sharded|interleaved", memory):
            raise row.refuse(columns[1], "Write memories as in DRAM_INTERLEAVED|L1_HEIGHT_SHARDED.")
        spec = TensorSpec(shape, _FORMATS[dtype], "row_major" if layout.startswith("row") else "tile")
        specs.append(spec._replace(memory=_memory(memory, spec, chip)))
    return specs


def inputs_of(row: Row, chip: Chip) -> list[TensorSpec]:
    shapes, layouts = _shapes(row, "input_shapes"), _parts(row, "layouts")
    if not shapes:
        raise row.refuse("input_shapes", "Give the shape of each operand, as in 1x1x32x64|64x128.")
    if not all(layout.startswith(("row", "tile")) for layout in layouts if layout):
        raise row.refuse("layouts", "A layout is TILE or ROW_MAJOR.")
    return _specs(row, shapes, ("dtypes", "memory"), layouts, chip)


def results_of(row: Row, chip: Chip, shape: Shape, layout: str) -> list[TensorSpec]:
    """What the row leaves blank is as in its first operand, but for `shape`. No row gives a result's layout."""
    columns = "output_dtype" if row["output_dtype"] else "dtypes", "output_memory" if row["output_memory"] else "memory"
    return _specs(row, _shapes(row, "output_shape") or [shape], columns, [layout], chip)
