"""The executor's side of tracing, on a simulator that stands in for a device which can trace."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ttc
from ttc.compiler.options import Options
from ttc.compiler.pipeline import compile_source
from ttc.hardware.estimate import estimate_program
from ttc.hardware.plan import plan_memory
from ttc.hardware.targets import TARGETS
from ttc.runtime.buffer import Buffer
from ttc.runtime.devices.sim import Simulator
from ttc.runtime.devices.ttnn.pinning import MOST_MISSES, STEADY_CALLS, Pinning
from ttc.runtime.executor import Executable

X, W = np.random.default_rng(0).standard_normal((2, 32, 32), np.float32)


class Recorder(Simulator):
    """Notes the ops and transfers that happen inside a trace."""

    can_trace = True

    def __init__(self):
        super().__init__(TARGETS["n150"])
        self.recorded, self.read_only, self._is_recording = [], None, False

    def _noting(self, name, function):
        def noted(*arguments):
            self.recorded += [name] * self._is_recording
            return function(*arguments)

        return noted

    def bind(self, op):
        return self._noting(op.name, super().bind(op))

    def upload(self, array, spec):
        return self._noting("upload", super().upload)(array, spec)

    def traced(self, body, trace, name):
        self.read_only = len(trace.read_only)

        def record(*handles):
            self._is_recording = True
            results = body(*handles)
            self._is_recording = False
            return results

        return record


def run(function, device, **options):
    program = compile_source(jax.jit(function).lower(W, X).as_text(), Options(**options))
    return [result.numpy() for result in Executable(program, device)([Buffer.from_host(W), Buffer.from_host(X)])]


def test_a_traced_program_gives_the_same_values_and_never_writes_from_the_host():
    def function(w, x):
        looped = jax.lax.fori_loop(0, 3, lambda _, pair: (jnp.tanh(pair[0] @ pair[1]), jnp.ones_like(x)), (x @ w, x))
        return *looped, looped[0], x

    device = Recorder()
    np.testing.assert_array_equal(run(function, device, enable_trace=True), run(function, Recorder()))
    assert device.read_only >= 2 and device.recorded.count("ttnn.tanh") == 3
    assert not {"upload", "ttnn.full"}.intersection(device.recorded)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda w, x: jax.lax.while_loop(lambda x: x.sum() < 1e3, lambda x: x + w * w, x), "depends on data"),
        (lambda w, x: jnp.fft.fft(x + w).real, "runs on the host"),
    ],
)
def test_what_cannot_be_traced_runs_untraced_and_says_so(function, reason, caplog):
    device = Recorder()
    np.testing.assert_allclose(run(function, device, enable_trace=True)[0], function(W, X), atol=1e-4)
    assert device.read_only is None
    assert any("runs untraced" in message and reason in message for message in caplog.messages)


def compiled(function, *arguments, donated=(), **options):
    return ttc.compile(jax.jit(function, donate_argnums=donated).lower(*arguments), **options)._program


def swapping(trips):
    def function(a, b):
        kept, _ = jax.lax.fori_loop(0, trips, lambda _, pair: pair[::-1], (a, b))
        return kept, a @ b

    return function


@pytest.mark.parametrize(
    "function",
    [lambda a, b: (a @ b, b @ a), lambda a, b: (b, a @ b), lambda a, b: (b.T @ a, a), *map(swapping, (70, 71))],
)
def test_results_that_are_copied_back_to_donated_arguments_keep_their_values(function):
    program, device = compiled(function, W, X, donated=(0, 1), enable_trace=True), Recorder()
    got = Executable(program, device)([Buffer.from_host(W), Buffer.from_host(X)], (0, 1))
    assert "ttnn.copy" in device.recorded
    np.testing.assert_allclose([result.numpy() for result in got], function(W, X), atol=0.1)


def test_a_cache_under_a_trace_is_neither_copied_nor_held_twice():
    cache, row = (jax.ShapeDtypeStruct((1, 8, length, 64), "bfloat16") for length in (1024, 1))

    def step(cache, row, at):
        return jax.lax.dynamic_update_slice(cache, row, (0, 0, at, 0))

    plain, traced = (compiled(step, cache, row, np.int32(0), donated=0, enable_trace=on) for on in (False, True))
    assert estimate_program(traced).dram_bytes == estimate_program(plain).dram_bytes
    assert plan_memory(traced).peak_dram_bytes < 1.1 * plan_memory(plain).peak_dram_bytes


def test_a_program_that_fits_only_untraced_is_refused():
    x = jax.ShapeDtypeStruct((36 * 1024, 32 * 1024), "float32")  # two of these fit, but not the result's copy
    compiled(jnp.negative, x)
    with pytest.raises(ttc.TtcError, match="(?s)does not fit in DRAM.*enable_trace"):
        compiled(jnp.negative, x, enable_trace=True)


def pinned_in_turn(storages, **kinds):
    pinning = Pinning([0], **{"carried": (), "fixed": ()} | kinds)
    return [pinning.observe([storage]) or pinning.pinned for storage in storages]


def test_an_input_that_keeps_changing_is_copied_until_it_settles():
    turns = pinned_in_turn("aabb" + "c" * (STEADY_CALLS + 1))
    assert turns == [None, {0}, None, *[set()] * (STEADY_CALLS + 1), {0}]


@pytest.mark.parametrize("kind", ["carried", "fixed"])
def test_a_new_cache_or_sharded_weight_is_pinned_however_often_it_comes(kind):
    assert pinned_in_turn("aabbccdd", **{kind: [0]}) == [None, {0}] * 4


def test_a_donated_input_that_never_comes_back_is_copied():
    assert pinned_in_turn(range(MOST_MISSES + 1), carried=[0]) == [*[None] * MOST_MISSES, set()]
