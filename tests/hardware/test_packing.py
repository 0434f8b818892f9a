"""Tensors as the device's bytes. tests/support/scripts/exchange.py holds these to ttnn's own."""

import numpy as np
import pytest

from ttc.hardware import dtypes, formats
from ttc.hardware.packing import pack, packed_size, unpack
from ttc.hardware.tensors import TensorSpec


@pytest.mark.parametrize("shape", [(), (5,), (33, 70), (70, 3, 40), (2, 200, 300), (40, 2100)])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bfloat8_b", "bfloat4_b", "int32"])
def test_unpacking_gives_what_the_format_holds(shape, dtype):
    values = np.asarray(np.random.default_rng(0).standard_normal(shape) * 99).astype(dtypes.carrier(dtype))
    packed = pack(values, spec := TensorSpec(shape, dtype, "tile"))
    assert packed.nbytes == packed_size(spec)
    np.testing.assert_array_equal(unpack(packed, spec).astype(values.dtype), formats.stored(values, dtype))
