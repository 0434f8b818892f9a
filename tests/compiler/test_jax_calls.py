"""The custom calls of jaxlib, as text, since only the newest JAX emits them."""

import numpy as np
import pytest
import scipy.special

import ttc


@pytest.mark.parametrize(("name", "reference"), [("lgamma", scipy.special.gammaln), ("digamma", scipy.special.digamma)])
def test_a_special_function_that_was_lowered_for_the_cpu(name, reference):
    text = f"""func.func @main(%x: tensor<6xf32>) -> tensor<6xf32> {{
      %0 = stablehlo.custom_call @cpu_{name}_ffi(%x) : (tensor<6xf32>) -> tensor<6xf32>
      return %0 : tensor<6xf32>
    }}"""
    x = np.float32([-2.3, -0.5, 0.01, 1, 3.5, 1000])
    np.testing.assert_allclose(ttc.compile(text, host_fallback=False)(x), reference(x), rtol=1e-4, atol=1e-5)
