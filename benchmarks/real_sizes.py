"""Compiles image and speech models at their published sizes, from shapes alone, and ranks their ops by lost time.

It fails if a model sets off the warning about a slow op. Tracing needs PyTorch and transformers.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

from ttc.compiler.options import Options
from ttc.compiler.pipeline import compile_source
from ttc.compiler.slow_ops import slow_op_warnings
from ttc.hardware.program import Program
from ttc.hardware.rooflines import Rooflines, Work
from ttc.hardware.wording import table_lines

NAMES = "unet", "vae", "detector", "swin", "detr", "segformer", "whisper", "vocoder"


def traced(name: str) -> bytes:
    """The model's StableHLO, with its weights as arguments."""
    import torch
    from real_size_models import MODELS

    from ttc.frontends.torch.exported import to_stablehlo

    build, inputs = MODELS[name]
    with torch.device("meta"):
        model = build().eval().to(torch.bfloat16)
    model.to_empty(device="cpu")
    for table in model.buffers():
        table.zero_()
    with torch.no_grad():
        return to_stablehlo(torch.export.export(model, inputs), hold_weights=False).source


def source_of(name: str, folder: Path | None) -> bytes:
    if folder is None:
        return traced(name)
    if not (file := folder / f"{name}.mlirbc").exists():
        folder.mkdir(parents=True, exist_ok=True)
        file.write_bytes(traced(name))
    return file.read_bytes()


def ranked(program: Program) -> list[list[Work]]:
    """Calls that are alike, by the time that they take beyond their rooflines."""
    rooflines, kinds = Rooflines(program), defaultdict(list)
    for call in rooflines.calls:
        kinds[call.op.name, *map(str, call.op.sources)].append(rooflines.measure([call]))
    return sorted(kinds.values(), key=lambda works: sum(work.roofline_ns - work.ns for work in works))


def measure(name: str, arguments: argparse.Namespace) -> bool:
    options = Options.resolve({"target": arguments.target, "enable_trace": True})
    program = compile_source(source_of(name, arguments.keep), options)
    cost, rows = Rooflines(program).cost, []
    ratio = cost.estimated_us / cost.bound_us
    print(f"{name}: {cost.estimated_us / 1e3:.1f} ms, roofline {cost.bound_us / 1e3:.2f} ms, {ratio:.1f} times")
    for works in ranked(program)[: arguments.ops]:
        op, share = works[0].slowest.op, sum(work.total_ns for work in works) / 1e3 / cost.estimated_us
        operands = ", ".join(map(str, op.sources[:2]))
        rows.append(("", f"{share:.0%}", f"{len(works)} calls", f"{works[0].ratio:.0f} times", op.name, operands))
    print(*table_lines(rows, "<>>><<"), sep="\n", flush=True)
    if arguments.mock:
        from support.real_ttnn import replay

        print(f"  the mock device takes it, with {replay(program).peak_bytes:,} bytes of L1 at most")
    return not slow_op_warnings(program)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help=f"of {', '.join(NAMES)}")
    parser.add_argument("--target", default="n150")
    parser.add_argument("--ops", type=int, default=5, help="how many kinds of call to list for each model")
    parser.add_argument("--keep", type=Path, help="a folder that keeps each model's StableHLO, for later runs")
    parser.add_argument("--mock", action="store_true", help="also replay each program on the mock device")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in NAMES]:
        parser.error(f"there is no model '{unknown[0]}'")
    return sum(not measure(name, arguments) for name in arguments.names)


if __name__ == "__main__":
    sys.exit(main())
