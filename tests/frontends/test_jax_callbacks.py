import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback

from ttc.compiler.options import Options
from ttc.compiler.pipeline import compile_source
from ttc.hardware.errors import TtcError
from ttc.runtime.host import callbacks

X = np.arange(4, dtype=np.int32)


def test_debug_print(put, capsys):
    jax.jit(lambda x: jax.debug.print("doubled {}", x * 2))(put(X))
    jax.effects_barrier()
    assert capsys.readouterr().out == "doubled [0 2 4 6]\n"


def test_pure_callback_between_device_ops_and_under_vmap(put):
    def reverse(x):
        return jax.pure_callback(lambda a: np.flip(a), x, x + 1, vmap_method="sequential") * 2

    assert jax.jit(reverse)(put(X)).tolist() == [8, 6, 4, 2]
    assert jax.jit(jax.vmap(reverse))(put(X.reshape(2, 2))).tolist() == [[4, 2], [8, 6]]


@pytest.mark.parametrize("ordered", [False, True])
def test_effects_run_once_each_and_in_order(put, ordered):
    seen = []

    def record(value):
        seen.append(int(value))
        return np.int32(len(seen))

    @jax.jit
    def run(xs):
        for _ in range(2):  # equal calls, whose results are unused
            io_callback(record, xs[0], 9, ordered=ordered)
        return jax.lax.map(lambda x: io_callback(record, x, x, ordered=ordered), xs)

    assert [run(put(X)).tolist() for _ in range(2)] == [[3, 4, 5, 6], [9, 10, 11, 12]]
    assert seen == [9, 9, 0, 1, 2, 3] * 2


def test_a_callback_may_use_the_device(put):
    other = put(X) * 10
    assert jax.pure_callback(lambda _: np.asarray(other + 1), X, put(X)).tolist() == [1, 11, 21, 31]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: 1 // 0, "a callback raised ZeroDivisionError"),
        (lambda x: np.zeros(3, np.int32), r"must return \(int32\[4\]\), but returned \(int32\[3\]\)"),
    ],
)
def test_a_failing_callback_is_an_exception(put, function, message):
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        jax.pure_callback(function, X, put(X))


def test_a_slot_lives_as_long_as_its_executable_and_no_longer(put):
    def negate(x):
        return -np.asarray(x)

    alive = weakref.ref(negate)
    lowered = jax.jit(lambda x, f=negate: jax.pure_callback(f, x, x)).lower(put(X))
    executable = lowered.compile().runtime_executable()
    del negate, lowered
    jax.clear_caches()
    gc.collect()
    assert executable.execute([put(X)])[0].tolist() == [0, -1, -2, -3]
    del executable
    put(X)  # the plugin frees what was destroyed when it is next called
    gc.collect()
    assert alive() is None


def test_a_program_from_elsewhere_calls_nothing(put):
    lowered = jax.jit(lambda x: jax.pure_callback(jnp.negative, x, x)).lower
    ours = lowered(put(X))
    (slot,) = callbacks.bound_slots(compile_source(ours.as_text(), Options()))
    for text in ours.as_text().replace(str(slot.number), "0"), lowered(X).as_text():
        with pytest.raises(TtcError, match="not bound in this process"):
            callbacks.bound_slots(compile_source(text, Options()))
