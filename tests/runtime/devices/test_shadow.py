"""The comparison of a device with the simulator, call by call, and the sweep that is built on it."""

import os
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest

from support.compare import f32
from support.places import CHECKOUT, SCRIPTS
from support.sweep_cases import operands, sweep_cases
from ttc.compiler.accuracy import check_program, compile_paired
from ttc.compiler.failures import Compilation
from ttc.frontends.api import read_arguments
from ttc.hardware.ops import CALLS
from ttc.hardware.ops.collectives import Collective
from ttc.hardware.ops.layouts import Handover
from ttc.hardware.targets import TARGETS
from ttc.runtime.devices.shadow import Shadow
from ttc.runtime.devices.sim import Simulator

TARGET = TARGETS["n150"]


class FaultyCard(Simulator):
    """Doubles the last element of one call's result."""

    name = "ttnn"

    def __init__(self, faulty):
        super().__init__(TARGET)
        self.faulty = faulty

    def bind(self, op):
        kernel = super().bind(op)

        def faulty(*handles):
            array = np.array(self.download(kernel(*handles)[0]))
            array.flat[-1] *= 2
            return [self.upload(array, op.result)]

        return faulty if op.name == self.faulty else kernel


def checked(device):
    arguments = f32(40, 50), f32(50, 60)
    source, options, _ = read_arguments(lambda x, w: jnp.exp(x / 4) @ w, arguments, {"optimization_level": 0})
    return check_program(compile_paired(Compilation(source.source, source.name, options)), arguments, device)


def test_a_check_names_the_first_call_that_parts_and_not_those_that_inherit():
    report = checked(FaultyCard("ttnn.exp"))
    assert (report.parting.op.name, report.parting.count, report.parting.place) == ("ttnn.exp", 1, (39, 49))
    assert "test_shadow.py" in str(report.parting) and "part at ttnn.exp(float32[40, 50])" in str(report)


def test_a_check_says_that_a_sound_device_agrees():
    report = checked(FaultyCard(""))
    assert report.parting is None and "agrees with the simulator in all 3 calls" in str(report)


def test_every_call_for_one_chip_has_a_case_in_the_sweep():
    calls = {name for name, call in CALLS.items() if not issubclass(call, Handover | Collective)}
    assert {case.op.name for case in sweep_cases(TARGET.chip)} == calls


def test_the_simulator_runs_every_case_and_parts_only_where_padding_was_not_filled():
    for case in sweep_cases(TARGET.chip):
        shadow = Shadow(Simulator(TARGET))
        with np.errstate(all="ignore"):
            shadow.bind(case.op)(*map(shadow.upload, operands(case), case.op.sources))
        assert bool(shadow.parting) == any(case.op.padding_needed.values()), case.name


@pytest.mark.skipif(not os.environ.get("TT_METAL_SIMULATOR"), reason="needs ttsim: see docs/devices.md")
def test_the_sweep_on_ttsim(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(CHECKOUT / "tests"), *sys.path])}
    done = subprocess.run(
        [sys.executable, SCRIPTS / "sweep.py"], env=environment, cwd=tmp_path, capture_output=True, text=True
    )
    print(*(line for line in done.stdout.splitlines() if not line.endswith(": agrees")), sep="\n")
    assert done.returncode == 0, done.stderr[-2000:]
