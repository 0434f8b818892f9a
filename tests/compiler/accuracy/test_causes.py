"""Each kind of cause in a small program, and that following the remedy mends it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from support.compare import f32
from ttc.dialects import ttir
from ttc.frontends.checking import check
from ttc.passes.fuse import softmax

X, W = f32(16, 64), f32(64, 32, seed=1) / 8


def only(report):
    (finding,) = report.findings
    return finding


def through_float8(x):
    return x.astype(jnp.float8_e5m2).astype(x.dtype)


def test_a_variance_that_cancels_in_float32():
    finding = only(check(lambda x: (x * x).mean(-1) - x.mean(-1) ** 2, X + 3000))
    assert finding.kind == "type"
    assert "cancel" in finding.cause
    assert "Rearrange" in finding.remedy
    assert check(lambda x: x.var(-1), X + 3000)


def test_a_softmax_that_overflows():
    finding = only(check(lambda x: jnp.exp(x) / jnp.exp(x).sum(-1, keepdims=True), X * 50))
    assert (finding.op, finding.kind) == ("exp", "type")
    assert "subtract the maximum" in finding.remedy
    assert check(jax.nn.softmax, X * 50)


def test_a_float32_product_that_needs_more_bits_than_the_matrix_unit_reads():
    centred = W - W.mean(0)

    def split(x, w):
        x_high, w_high = through_bfloat16(x), through_bfloat16(w)
        return x_high @ w_high + (x - x_high) @ w_high + x_high @ (w - w_high)

    def through_bfloat16(x):
        return x.astype(jnp.bfloat16).astype(x.dtype)

    finding = only(check(jnp.matmul, X + 1000, centred))
    assert (finding.op, finding.kind) == ("matmul", "fidelity")
    assert "split" in finding.remedy
    for mended in (split, lambda x, w: (x - 1000) @ w):
        report = check(mended, X + 1000, centred)
        assert report.passed
        assert not report.findings


def test_a_wrong_fusion(monkeypatch):
    def careless(op: ttir.Div):
        match op.lhs:
            case ttir.Exp(x):
                return ttir.Softmax(x, 1)

    monkeypatch.setattr(softmax, "PATTERNS", (careless,))
    finding = only(check(lambda x: jnp.exp(x) / jnp.exp(x).sum(0, keepdims=True), X))
    assert (finding.op, finding.kind) == ("div", "fusion")
    name, value = finding.remedy.split()[1].rstrip(".").split("=")
    assert check(lambda x: jnp.exp(x) / jnp.exp(x).sum(0, keepdims=True), X, **{name: value})


def test_a_cast_of_a_weight_is_named_though_it_runs_before_the_first_call():
    finding = only(check(lambda x, w: x @ through_float8(w), X, W, pcc=0.9999))
    assert (finding.op, finding.kind) == ("typecast", "type")
    assert f":{through_float8.__code__.co_firstlineno + 1}:" in finding.location


def test_a_line_that_loses_a_little_each_time():
    def chain(x):
        for index in range(12):
            x = through_float8(x * (1.07 + index / 50))
        return x

    finding = only(check(chain, X))
    assert (finding.op, finding.execution) == ("typecast", (0, 12))


def test_a_sum_that_stalls_in_a_loop():
    def total(x, dtype=jnp.bfloat16):
        return lax.fori_loop(0, 200, lambda i, sum: sum + x.astype(dtype), jnp.zeros(x.shape, dtype))

    x = np.abs(X[:2]).astype(jnp.bfloat16)
    finding = only(check(total, x, pcc=0.9999))
    assert (finding.op, finding.execution) == ("add", (0, 200))
    assert check(lambda x: total(x, jnp.float32), x, pcc=0.9999)


def test_a_branch_that_goes_another_way():
    def choose(x, y):
        return lax.cond(y.astype(jnp.bfloat16) > 1, jnp.sin, jnp.cos, x)

    finding = only(check(choose, X, np.float32(1.001)))
    assert (finding.op, finding.kind) == ("case", "control flow")
    assert check(choose, X, np.float32(1.5))


def test_a_cast_in_a_loop_whose_length_depends_on_the_data():
    def grow(x):
        return lax.while_loop(lambda x: jnp.abs(x).max() < 1000, lambda x: through_float8(x) * 2, x)

    finding = only(check(grow, X, pcc=0.9999))
    assert (finding.op, finding.execution[0]) == ("typecast", 1)


def test_integers_that_a_cast_changes():
    report = check(lambda x: x.astype(jnp.float4_e2m1fn).argmax(-1), X)
    assert report.outputs[0].measure == "share equal"
    assert only(report).op == "typecast"


@pytest.mark.parametrize("manual", [False, True])
def test_on_several_chips(manual):
    if len(jax.devices("cpu")) < 4:
        pytest.skip("needs four CPU devices")
    mesh = Mesh(np.array(jax.devices("cpu")[:4]).reshape(2, 2), ("rows", "inner"))
    specs = P("rows", "inner"), P("inner")

    def model(plant):
        if manual:
            return jax.shard_map(
                lambda x, w: lax.psum(plant(x) @ w, "inner"), mesh=mesh, in_specs=specs, out_specs=P("rows")
            )
        return lambda x, w: plant(x) @ w

    arguments = [jax.device_put(x, NamedSharding(mesh, spec)) for x, spec in zip((X, W), specs)]
    healthy = check(model(jnp.tanh), *arguments, target="qb2")
    assert healthy.outputs[0].type == "float32[16, 32]"
    assert 0 < healthy.outputs[0].error < 3e-3
    assert not healthy.findings
    assert only(check(model(through_float8), *arguments, target="qb2", pcc=0.9999)).op == "typecast"


def test_a_program_that_the_compiler_spreads_itself():
    x, w = f32(256, 256), f32(256, 256, seed=1)
    report = check(lambda x, w: through_float8(x @ w), x, w, target="n300", auto_shard=True, pcc=0.9999)
    assert only(report).op == "typecast"
