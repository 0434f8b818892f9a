import subprocess
import sys

import pytest

from support.places import CHECKOUT, SHARED
from support.real_ttnn import needs_ttnn


@needs_ttnn
def test_ttnn_accepts_a_sample_of_the_vectors_within_the_planned_l1():
    if not (vectors := SHARED / "acceptance" / "stablehlo").is_dir():
        pytest.skip("../shared/acceptance/stablehlo is not beside the checkout")
    command = [sys.executable, CHECKOUT / "benchmarks" / "vectors.py", vectors, "--mock", "--every", "23"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
