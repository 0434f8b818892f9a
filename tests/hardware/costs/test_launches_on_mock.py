"""The estimate's device programs and cores against those in the real ttnn's graph capture.

RULES_SWEEP=N tries N times as many forms, from another seed.
"""

import os
import random

import jax
import jax.numpy as jnp
import pytest

from support.mesh_forms import MESH_FORMS, random_collectives
from support.op_forms import FORMS, random_ops
from support.profiled import save
from support.random_calls import FAMILIES
from support.real_ttnn import needs_ttnn
from support.ttnn_ops import EVERY_CALL
from ttc.hardware.errors import DeviceError
from ttc.hardware.estimate import estimate
from ttc.hardware.mesh import Mesh
from ttc.hardware.ops import CALLS, DeviceOp
from ttc.hardware.ops.elementwise import Elementwise
from ttc.hardware.ops.layouts import Handover
from ttc.hardware.targets import TARGETS
from ttc.hardware.tensors import bank_bytes
from ttc.runtime import binary
from ttc.runtime.devices import open_device

pytestmark = needs_ttnn
SWEEP = int(os.environ.get("RULES_SWEEP", "1"))
N150 = TARGETS["n150"]
MOST_RANK = 4  # above it, ttnn folds dimensions in ways that the model does not follow


@pytest.fixture(scope="module")
def device():
    return open_device(N150, "mock")


def has_like_cores(estimated, launch, chip):
    """ttnn rounds shares up, which may halve the cores. Some programs hold buffers on the whole grid, or on none."""
    return launch.cores in (0, chip.cores) or launch.cores / 2 <= estimated <= 2 * launch.cores


def assert_launches_as_estimated(call, device):
    chip = device.target.chip
    cost, launches = estimate(call, chip), device.launches(call)
    assert cost.programs == len(launches), (call, launches)
    if launches and cost.bound != "link":
        assert any(has_like_cores(cost.cores, launch, chip) for launch in launches), (call, cost.cores, launches)


def is_judged(call, chip):
    try:
        call.scratch(chip)
    except DeviceError:
        return False
    in_l1 = sum(bank_bytes(spec, chip) for spec in call.specs if spec.memory.buffer == "l1")
    return in_l1 < chip.l1_usable_bytes // 3 and all(len(spec.shape) <= MOST_RANK for spec in call.specs)


def assert_some(calls, count, device):
    judged = [call for call in calls if call and is_judged(call, device.target.chip)][: count * SWEEP]
    assert judged
    for call in judged:
        assert_launches_as_estimated(call, device)


def test_every_call(device):
    for call in EVERY_CALL:
        assert_launches_as_estimated(call, device)


@pytest.mark.parametrize("name", [name for name in FORMS if not issubclass(CALLS[name], Elementwise)])
def test_random_forms(name, device):
    assert_some(random_ops(name, 40 * SWEEP, N150.chip, seed=f"launches {SWEEP}"), 3, device)


@pytest.mark.parametrize("family", FAMILIES)
def test_tuned_forms(family, device):
    rng = random.Random(SWEEP)
    assert_some([FAMILIES[family](rng, N150.chip) for _ in range(4 * SWEEP)], 2, device)


@pytest.mark.parametrize("name", MESH_FORMS)
def test_collectives(name):
    target = TARGETS["n300"]
    mesh = Mesh.of(*target.mesh)
    assert_some(random_collectives(name, 40 * SWEEP, target.chip, mesh, SWEEP), 3, open_device(target, "mock", mesh))


def classifier(images, kernel, weights):
    x = jax.lax.conv_general_dilated(images, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    x = jax.lax.reduce_window(jax.nn.relu(x), -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    return (x.mean((1, 2)) @ weights).argmax(-1)


def encoder(x, weights, mask):
    q, k, v = jnp.split((jax.nn.standardize(x) @ weights).reshape(2, 20, 6, 32), 3, axis=2)
    return jax.lax.top_k(jax.nn.dot_product_attention(q, k, v, bias=mask).reshape(2, 20, 64).sum(0), 4)


@pytest.mark.parametrize(
    ("model", "shapes"),
    [
        (classifier, [(2, 14, 14, 8), (3, 3, 8, 32), (32, 1000)]),
        (encoder, [(2, 20, 64), (64, 192), (2, 1, 20, 20)]),
    ],
)
def test_small_models(model, shapes, device, tmp_path):
    arguments = [jax.ShapeDtypeStruct(shape, jnp.bfloat16) for shape in shapes]
    program = binary.load(save(tmp_path / "m.ttnn", model, *arguments, target="n150"))
    calls = [op for op in program.main.walk() if isinstance(op, DeviceOp) and not isinstance(op, Handover)]
    assert len(calls) > 5
    for call in calls:
        assert_launches_as_estimated(call, device)
