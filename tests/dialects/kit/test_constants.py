"""Constants reach a program bit for bit, however the file holds them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ttc
from support.compare import draw
from ttc.dialects.kit import attributes
from ttc.dialects.kit.types import type_text
from ttc.hardware.tensors import TensorSpec

TYPES = ["bfloat16", "float8_e4m3fn", "int4", "complex64", "float32", "bool"]


def with_resource(values, data=None):
    text = type_text(TensorSpec(values.shape, values.dtype.name))
    resources = f'{{-# dialect_resources: {{ builtin: {{ w: "0x10000000{data.hex()}" }} }} #-}}' if data else ""
    return f"""module {{ func.func @main() -> {text} {{
      %0 = stablehlo.constant dense_resource<w> : {text}
      return %0 : {text} }} }}
    {resources}"""


@pytest.mark.parametrize("dtype", TYPES)
def test_a_large_constant_is_never_parsed_from_text(dtype, monkeypatch):
    monkeypatch.delattr(attributes, "_parse_elements")
    monkeypatch.delattr(jax.stages.Lowered, "as_text")
    values = draw(dtype, 40, 50)
    np.testing.assert_array_equal(ttc.compile(lambda: jnp.asarray(values))(), values)


@pytest.mark.parametrize("dtype", TYPES)
def test_a_resource_is_read(dtype):
    values = draw(dtype, 3, 5)
    np.testing.assert_array_equal(ttc.compile(with_resource(values, values.tobytes()))(), values)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize(("data", "message"), [(None, "not in the file"), (bytes(16), "has 16 bytes")])
def test_a_missing_or_short_resource_is_refused(dtype, data, message):
    with pytest.raises(ttc.TtcError, match=message):
        ttc.compile(with_resource(draw(dtype, 30, 50), data))
