"""Trains examples/nanogpt.yaml on the simulator and on the CPU from one seed, and compares the losses.

Each run resumes from its folder, so a finished one costs nothing. Exits 1 if the final losses differ by over 2%.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from matplotlib.figure import Figure

from ttc.models.training.metrics import Row, read_rows

CONFIG = Path(__file__).resolve().parents[1] / "examples" / "nanogpt.yaml"
DEVICES = {"cpu": "CPU", "sim": "simulator"}
TOLERANCE = 0.02


def train(device: str, text: Path, folder: Path, overrides: list[str]) -> None:
    command = ["train", str(CONFIG), f"data.path={text}", *overrides, "--device", device, "-o", str(folder / device)]
    if status := subprocess.call([sys.executable, "-c", "from ttc.tools.main import main; exit(main())", *command]):
        sys.exit(status)


def gap(cpu: Row, sim: Row, key: str) -> float:
    return abs(sim[key] / cpu[key] - 1)


def plot(cpu: list[Row], sim: list[Row], path: Path) -> None:
    figure = Figure(figsize=(7, 4.6), layout="constrained")
    losses, gaps = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    steps = [row["step"] for row in cpu]
    losses.plot(steps, [row["loss"] for row in cpu], label=DEVICES["cpu"], color="#f0a860", linewidth=3)
    losses.plot(steps, [row["loss"] for row in sim], label=DEVICES["sim"], color="#1f4e8c", linewidth=0.9)
    losses.set(ylabel="training loss")
    losses.legend()
    gaps.plot(steps, [100 * gap(*rows, "loss") for rows in zip(cpu, sim)], color="#555555", linewidth=0.9)
    gaps.set(xlabel="step", ylabel="difference, %")
    figure.savefig(path, dpi=100)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="such as Tiny Shakespeare")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--folder", type=Path, default=Path("runs/benchmark"))
    parser.add_argument("--only", choices=DEVICES, help="train on this one and stop, to run the two side by side")
    parser.add_argument("--plot", type=Path, help="default: losses.png in the folder")
    arguments = parser.parse_intermixed_args()
    for device in [arguments.only] if arguments.only else DEVICES:
        train(device, arguments.text, arguments.folder, arguments.overrides)
    if arguments.only:
        return 0

    cpu, sim = (list(read_rows(arguments.folder / device / "metrics.jsonl")) for device in DEVICES)
    plot(cpu, sim, arguments.plot or arguments.folder / "losses.png")
    print(f"\nAt step {cpu[-1]['step']}:")
    keys = [key for key in ("loss", "validation_loss") if key in cpu[-1]]
    for key in keys:
        difference = gap(cpu[-1], sim[-1], key)
        print(f"  {key}: CPU {cpu[-1][key]:.4f}, simulator {sim[-1][key]:.4f}, difference {difference:.3%}")
    print(f"Largest difference at any step: {max(gap(*rows, 'loss') for rows in zip(cpu, sim, strict=True)):.3%}")
    print(f"The simulator's sample:\n{sim[-1].get('sample', '')}")
    return int(any(gap(cpu[-1], sim[-1], key) > TOLERANCE for key in keys))


if __name__ == "__main__":
    sys.exit(main())
