"""Small programs with known source lines, for the tests of `ttc profile` and `ttc explore`."""

import jax
import jax.numpy as jnp

import ttc

TRIPS = 37
X, W = jax.ShapeDtypeStruct((256, 512), jnp.bfloat16), jax.ShapeDtypeStruct((512, 512), jnp.bfloat16)
SUMMED_OVER_CHIPS = """
module {
  sdy.mesh @mesh = <["x"=2]>
  func.func @main(%x: tensor<2x1024x1024xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}, {}]>})
      -> (tensor<1024x1024xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {}]>}) {
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
      : (tensor<2x1024x1024xf32>, tensor<f32>) -> tensor<1024x1024xf32>
    return %0 : tensor<1024x1024xf32>
  }
}
"""


def layers(x, w, v):
    hidden = jnp.tanh(x @ w)
    return jax.nn.softmax(hidden @ v.T)


def looped(x, w, trips=TRIPS):
    def step(_, hidden):
        return jnp.tanh(hidden @ w)

    return jax.lax.fori_loop(0, trips, step, x).sum(0)


def branching(x, w):
    x = jax.lax.while_loop(lambda x: x.sum() < 9, lambda x: x * 2, x)
    return jax.lax.cond(x[0, 0] > 0, lambda: x @ w @ w, lambda: jnp.exp(x) @ w)


def partly_on_host(x):
    return jnp.linalg.cholesky(x * 2) + 1


def convolved(x, w):
    return jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))


def line_of(function, offset):
    return f"{__file__}:{function.__code__.co_firstlineno + offset}"


def save(path, function, *arguments, **options):
    ttc.compile(function, *arguments, **options).save(path)
    return path


def named_source(tensor, file):
    """StableHLO whose module and input are called `tensor`, and whose ops lie in `file`."""
    return f"""module @"{tensor}" {{
      func.func @main(%x: tensor<64x64xf32> loc("{tensor}")) -> tensor<64x64xf32> {{
        %0 = stablehlo.exponential %x : tensor<64x64xf32> loc("{file}":7:3)
        return %0 : tensor<64x64xf32>
      }}
    }}"""
