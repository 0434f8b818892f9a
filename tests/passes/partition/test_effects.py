"""What happens once for a whole mesh."""

import numpy as np

import ttc

DRAWS = """
sdy.mesh @mesh = <["x"=2]>
func.func @main(%x: tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>})
    -> (tensor<8xf32>, tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}]>}) {
  %low = stablehlo.constant dense<0.0> : tensor<f32>
  %high = stablehlo.constant dense<1.0> : tensor<f32>
  %shape = stablehlo.constant dense<8> : tensor<1xi64>
  %drawn = stablehlo.rng %low, %high, %shape, distribution = UNIFORM
      : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<8xf32>
  %sum = stablehlo.add %x, %drawn : tensor<8xf32>
  return %sum, %drawn : tensor<8xf32>, tensor<8xf32>
}
"""


def test_all_chips_see_the_same_random_draw():
    x = np.arange(8, dtype=np.float32)
    total, drawn = ttc.compile(DRAWS, target="n300")(x)
    assert len(set(drawn)) > 1
    np.testing.assert_allclose(total, x + drawn, atol=1e-6)
