"""Kernels through the real compiler SFPI, and their values on ttsim. See docs/devices.md for the set-up."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import block_programs, tile_op_cases
from support.kernel_programs import FUSED, ROWS, WRITTEN
from support.places import CHECKOUT
from ttc.hardware.targets import TARGETS
from ttc.runtime.devices.ttnn.mock import script_environment
from ttc.runtime.devices.ttnn.mock_process import without_ttnn_settings

pytestmark = pytest.mark.skipif(
    not (os.environ.get("TT_METAL_SIMULATOR") and importlib.util.find_spec("ttnn")), reason="needs ttsim and SFPI"
)


def run(folder, *arguments, environment=os.environ):
    script = Path(__file__).with_name("ttsim_cases.py")
    paths = os.pathsep.join([str(CHECKOUT / "tests"), os.environ.get("PYTHONPATH", "")])
    command, environment = [sys.executable, str(script), *arguments], environment | {"PYTHONPATH": paths}
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    lines = [line for line in done.stdout.splitlines() if line.startswith(("agrees:", "compiles:"))]
    print("", *dict.fromkeys(lines), sep="\n")
    assert lines


def test_sfpi_compiles_every_tile_op(tmp_path):
    real_compiler = {"TT_METAL_RUNTIME_ROOT": os.environ["TT_METAL_RUNTIME_ROOT"], "TT_METAL_CACHE": str(tmp_path)}
    environment = without_ttnn_settings() | script_environment(TARGETS["p150"]) | real_compiler
    run(tmp_path, "compiles", "p150", environment=environment)


@pytest.mark.parametrize("names", tile_op_cases.batches(), ids=lambda names: names[0])
def test_tile_ops_agree(names, tmp_path):
    run(tmp_path, "tile_ops", *names)


def test_random_chains_keep_within_the_vector_registers(tmp_path):
    run(tmp_path, "chains", *map(str, range(6)))


def test_generated_kernels_agree(tmp_path):
    run(tmp_path, "programs", *FUSED)


def test_kernels_along_rows_agree(tmp_path):
    run(tmp_path, "programs", *ROWS)


def test_kernels_write_over_their_inputs(tmp_path):
    run(tmp_path, "in_place")


def test_the_examples_agree(tmp_path):
    run(tmp_path, "programs", *WRITTEN)


@pytest.mark.parametrize(
    "name", [*block_programs.GENERATED, *block_programs.PALLAS, *block_programs.WRITTEN_ACROSS_CORES]
)
def test_block_kernels_agree(name, tmp_path):
    run(tmp_path, "blocks", name)


@pytest.mark.parametrize("division", "01")
@pytest.mark.parametrize("name", block_programs.SCORES)
def test_kernels_over_scores_agree(name, division, tmp_path):
    run(tmp_path, "blocks", name, division)


def test_tensors_may_lie_in_l1_and_in_shards(tmp_path):
    run(tmp_path, "memories")
