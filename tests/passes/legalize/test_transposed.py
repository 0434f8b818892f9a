import random

import jax
import pytest
from jax import lax

import ttc
from support.compare import check, draw


def transposed(spacing, padding, strides=None):
    names = {1: ("NWC", "WIO", "NWC"), 2: ("NHWC", "HWIO", "NHWC"), 3: ("NDHWC", "DHWIO", "NDHWC")}[len(spacing)]
    return lambda x, w: lax.conv_general_dilated(x, w, strides or [1] * len(spacing), padding, spacing, None, names)


@pytest.mark.parametrize("seed", range(12))
def test_any_geometry_gives_the_cpus_values(seed):
    """Small whole numbers, so that the matrix unit is exact. Some draws have no phases, and take the general way."""
    rng = random.Random(seed)
    rank = rng.choice([1, 2, 2, 3])
    spacing = [rng.randint(1, 4 - rank // 2) for _ in range(rank)]
    taps = [rng.randint(max(1, step - (seed % 6 == 0)), step + 3 - rank // 2) for step in spacing]
    padding = [(rng.randint(0, size + 1), rng.randint(-(seed % 5 == 0), size + 1)) for size in taps]
    shapes = (2, *(rng.randint(1 + 3 * (seed % 2), 6) for _ in taps), 3), (*taps, 3, 32 if seed % 3 == 0 else 2)
    x, w = (draw("int32", *shape, low=-4, high=4).astype("float32") for shape in shapes)
    check(transposed(spacing, padding), x, w, tolerance=0)


@pytest.mark.parametrize(("width", "taps"), [(5, 4), (27, 3)])
def test_groups_give_the_cpus_values(width, taps):
    def grouped(x, w):
        return lax.conv_general_dilated(x, w, (1, 1), [(2, 1), (1, 2)], (2, 2), feature_group_count=2)

    shapes = (2, 4, 6, width), (6, 2, taps, taps)
    check(grouped, *(draw("int32", *shape, low=-4, high=4).astype("bfloat16") for shape in shapes), tolerance=0)


@pytest.mark.parametrize(("side", "channels", "taps", "step"), [(14, (768, 3), 16, 16), (64, (256, 128), 4, 2)])
def test_a_real_size_multiplies_no_zeros(side, channels, taps, step):
    x, w = (jax.ShapeDtypeStruct(each, "bfloat16") for each in ((1, side, side, channels[0]), (taps, taps, *channels)))
    edge = (taps + step) // 2 - 1
    report = ttc.compile(transposed([step] * 2, [(edge, edge)] * 2), x, w, target="n150").report()
    assert report["flops"] < 1.1 * 2 * side * side * w.size
