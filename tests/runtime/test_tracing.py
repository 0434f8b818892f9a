"""The executor's side of tracing, on a simulator that stands in for a device which can trace."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ttc.compiler.options import Options
from ttc.compiler.pipeline import compile_source
from ttc.hardware.targets import TARGETS
from ttc.runtime.buffer import Buffer
from ttc.runtime.devices.sim import Simulator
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

    def traced(self, body, read_only, name):
        self.read_only = read_only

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
