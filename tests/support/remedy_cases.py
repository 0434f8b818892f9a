"""Programs that the real ttnn gets wrong without a remedy: name -> (remedy, tolerance, function, arguments)."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from support.compare import bf16, draw, f32
from support.op_cases import CLOSE, EXACT, HALF
from ttc.compiler import pipeline

CASES = {}
ODD = np.float32([np.nan, -np.nan, np.inf, -np.inf, 0, 1, -1, 0.5, -2, 3, -7.5, 1e-20, 100001, 1e5, -3e9, 3e37])
PAIRS = np.meshgrid(ODD, ODD)
HALF_PAIRS = [x.astype(jnp.bfloat16) for x in PAIRS]
SIZES = (np.geomspace(1e-3, 3e38, 256) * np.tile([1, -1], 128)).astype(np.float32)
SCALING = "lower.transformer._before_scaling"
_WITHOUT = {
    SCALING: lambda forms, mask, scale: forms.tiled(mask, (1, 1, mask.shape[1], mask.shape[3])),
    "lower.reductions._would_meet_padding": lambda op, x, dimensions: False,
}


def case(name, remedy, tolerance, function, *arguments):
    CASES[name] = remedy, tolerance, function, arguments


def switch_off(remedy, monkeypatch):
    if remedy in _WITHOUT:
        monkeypatch.setattr(f"ttc.passes.{remedy}", _WITHOUT[remedy])
    else:
        assert remedy in [step.name for step in pipeline.PASSES]
        monkeypatch.setattr(pipeline, "PASSES", tuple(step for step in pipeline.PASSES if step.name != remedy))


def heads(batch, queries, keys, size):
    return bf16(batch, 2, queries, size), *(bf16(batch, 2, keys, size, seed=seed) for seed in (1, 2))


def powers(a, b):
    """Without the barrier, XLA:CPU in jax 0.10 folds the logarithm into a power that overflows."""
    return [jnp.arcsinh(p) for p in lax.optimization_barrier((a**b, a**0.3, a**-3.0, 0.9**b))]


def joined(axis):
    return lambda a, b: jnp.concatenate([a + a, b], axis) * 4


def attend(q, k, v, change=lambda scores: scores):
    return jax.nn.softmax(change((q @ k.mT).astype("float32") * 0.125)).astype(q.dtype) @ v


def masked(fill):
    return lambda q, k, v, keep: attend(q, k, v, lambda scores: jnp.where(keep, scores, fill))


def biased(q, k, v, bias):
    return attend(q, k, v, lambda scores: scores + bias)


def cosine_attention(q, k, v):
    return attend(*(x / jnp.sqrt((x * x).sum(-1, keepdims=True)) for x in (q, k)), v)


def norm(x):
    return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)


FILL, KEEP = "ttnn-fill-padding", np.arange(45) < np.array([45, 8])[:, None, None, None]
case("ragged keys with a mask", FILL, HALF, masked(-1e9), *heads(2, 45, 45, 32), KEEP)
case("cosine attention", FILL, HALF, cosine_attention, *heads(1, 45, 45, 32))
case("softmax of a quotient", FILL, HALF, lambda a, b: jax.nn.softmax(a / b), bf16(5, 37), bf16(5, 37, low=1, high=2))

BOUND, LOWEST = "ttir-bound-masks", np.full((1, 1, 45, 45), jnp.finfo("bfloat16").min)
case("decoding with -inf", BOUND, HALF, masked(-np.inf), *heads(1, 1, 512, 64), np.arange(512) < 4)
case("a row hidden by the lowest number", BOUND, HALF, biased, *heads(1, 45, 45, 32), np.triu(LOWEST))
case(
    "decoding with a bias",
    SCALING,
    HALF,
    biased,
    *heads(1, 1, 128, 64),
    2 * bf16(1, 2, 1, 128),
)

case("float32 norm", "ttir-spell-out-float32", 1e-3, norm, f32(8, 64) + 1000)
case("float32 softmax", "ttir-spell-out-float32", CLOSE, jax.nn.softmax, f32(5, 37) + 100)
case("unsigned maximum", "lower.reductions._would_meet_padding", EXACT, lambda x: x.max(1), np.zeros((4, 5), "uint32"))

ALIGN = "ttnn-align-reads"
case("parts in L1 and DRAM", ALIGN, EXACT, joined(1), draw("int32", 2, 1001), draw("int32", 2, 279))
case("the same, one below the other", ALIGN, EXACT, joined(0), f32(301, 5), f32(215, 5))
case("narrow rows of a table", ALIGN, EXACT, lambda x, at: x[at], bf16(601, 5), draw("int32", 601, low=0, high=600))

EXTEND = "ttir-extend-functions"
case("large angles", EXTEND, CLOSE, lambda x: (jnp.sin(x), jnp.cos(x), jnp.arctan(jnp.tan(x))), SIZES)
case("remainders", EXTEND, EXACT, lambda x, a, b: (lax.rem(x, x[::-1] * 1.7e-9), lax.rem(a, b)), SIZES, *PAIRS)
case("powers", EXTEND, CLOSE, powers, *PAIRS)
case("the tail of erfc", EXTEND, CLOSE, lambda x: jnp.log(lax.erfc(x)), np.linspace(-3, 9, 64, dtype="float32"))

KEEP_NAN, KERNELS = "ttir-keep-nan", "ttnn-cluster"
case(
    "functions of NaN", KEEP_NAN, CLOSE, lambda x: (lax.logistic(x), lax.erf(x), lax.sign(x), lax.logistic(1 / x)), ODD
)
case("a test after a move", KEEP_NAN, EXACT, lambda a, b: jnp.isnan((a * b).T[1:]), *HALF_PAIRS)
case("a test after a sum", KEEP_NAN, EXACT, lambda a, b: jnp.isnan((a + b)[:, 2:].sum(1)), *HALF_PAIRS)
case("extremes of NaN", KEEP_NAN, EXACT, lambda x: (x.max(0), x.min(0)), np.stack([ODD, ODD[::-1]]))
case("bfloat16 arithmetic", KERNELS, 2**-7, lambda a, b: (a - b, jnp.tanh(a * b), a.astype("float32")), *HALF_PAIRS)
case("maximum of NaN", KERNELS, EXACT, jnp.maximum, *PAIRS)

MARK, GAP = "ttir-mark-hidden-rows", np.arange(45)[:, None] * np.arange(45) > 0
case("a row hidden by -inf", MARK, HALF, masked(-np.inf), *heads(1, 45, 45, 32), GAP)
case("the same in float32", MARK, HALF, masked(-np.inf), *f32(3, 1, 2, 45, 32), GAP)
