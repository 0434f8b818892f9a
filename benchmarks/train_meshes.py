"""Trains examples/nanogpt.yaml on one simulated chip and on meshes, and compares the losses step by step.

Exits 1 if a loss is more than 1% from the one chip's. Overrides such as model.width=128 make it cheaper.
"""

import argparse
import os
import sys
from pathlib import Path

import jax
import numpy as np

from ttc.models.training.config_file import read_config
from ttc.models.training.data import load_dataset
from ttc.models.training.trainer import Trainer

CONFIG = Path(__file__).resolve().parents[1] / "examples" / "nanogpt.yaml"
MESHES = ["data: 2", "tensor: 2", "pipeline: 2", "fsdp: 2"]
TOLERANCE = 0.01


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--target", default="n300")
    parser.add_argument("--mesh", action="append", help=f"such as 'data: 2, tensor: 2'; default: each of {MESHES}")
    arguments = parser.parse_intermixed_args()
    os.environ["TTC_TARGET"] = arguments.target

    reference, agreed = [], True
    print("| Mesh | Last loss | Largest difference | Peak DRAM a chip | Estimated step |\n|---|---|---|---|---|")
    for mesh in ["", *(arguments.mesh or MESHES)]:
        overrides = [f"data.path={arguments.text}", "steps=20", *arguments.overrides, f"mesh={{{mesh}}}"]
        config = read_config(CONFIG, overrides)
        trainer = Trainer(config, load_dataset(config), jax.devices("tt"))
        trainer.initialise()
        losses = [trainer.advance()["loss"] for _ in range(trainer.dataset.steps)]
        reference = reference or losses
        gap = np.abs(np.divide(losses, reference) - 1).max()
        agreed &= bool(gap <= TOLERANCE)
        peak = trainer.program.memory_analysis().peak_memory_in_bytes / 2**20
        time = trainer.program.cost_analysis()["estimated_seconds"] * 1000
        print(f"| {mesh or 'one chip'} | {losses[-1]:.4f} | {gap:.3%} | {peak:.0f} MiB | {time:.1f} ms |", flush=True)
    return int(not agreed)


if __name__ == "__main__":
    sys.exit(main())
