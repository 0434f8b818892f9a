"""Kernels written in Python: the examples, and each mistake at its own line."""

import linecache

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ttc
from support.compare import assert_same, f32
from support.kernel_programs import WRITTEN, example
from support.real_ttnn import needs_ttnn, replay
from ttc import kernels as tk

REFERENCES = {"add": jnp.add, "matmul": lambda a, b: jax.nn.relu(a @ b), "softmax": jax.nn.softmax}
X = f32(64, 64)


def on_tt(*arrays):
    return jax.device_put(arrays, jax.devices("tt")[0])


@pytest.mark.parametrize("threads", ["0", "1"])
@pytest.mark.parametrize("name", WRITTEN)
def test_the_examples_agree_with_the_cpu(name, threads, monkeypatch):
    monkeypatch.setenv("TTC_KERNEL_THREADS", threads)
    function, *arguments = WRITTEN[name]
    wanted = REFERENCES[name.split()[-1]](*(x.astype("float32") for x in arguments)).astype(arguments[0].dtype)
    assert_same(
        ttc.compile(function, *arguments)(*arguments), wanted, 2e-2 if "matmul" in name or "bfloat16" in name else 1e-6
    )


@needs_ttnn
@pytest.mark.parametrize("name", WRITTEN)
def test_the_mock_accepts_the_examples(name):
    program = ttc.compile(*WRITTEN[name])
    assert 0 < replay(program._program).peak_bytes <= program.report()["peak_l1_bytes"]


def test_a_kernel_has_a_gradient_beside_ordinary_ops():
    def gradients(layer):
        return jax.jit(jax.value_and_grad(lambda x, w: jnp.square(layer(jnp.sin(x), w)).sum(), (0, 1)))

    arguments = f32(40, 64), f32(64, 50)
    got = gradients(example("matmul_relu")["layer"])(*on_tt(*arguments))
    assert_same(got, gradients(REFERENCES["matmul"])(*arguments), 2e-2)


def mapping(function, **options):
    @tk.kernel(grid=(2, 1), **options)
    def apply(x, out, scale=1):
        given, results = tk.buffer(x), tk.buffer(out)

        @tk.reader
        def read():
            for t in tk.share(x.tiles):
                given.push(x[t])

        @tk.compute
        def work():
            for t in tk.share(x.tiles):
                a = given.pop()
                b = a
                if scale != 1:
                    for _ in range(2):
                        a, b = a * scale + b, a
                results.push(function(a, b, t))

        @tk.writer
        def write():
            for t in tk.share(x.tiles):
                out[t] = results.pop()

    return apply


def test_tile_math_and_carried_tiles():
    def formula(m, a, b):
        chosen = m.where(a >= b, 2 - m.exp(-abs(a)), 1 / (3 + m.tanh(b))) + (a > 0.5) - (0.1 < b)  # noqa: SIM300
        return chosen + m.minimum(m.sqrt(a * a), 2 ** m.cos(b))

    kernel = mapping(lambda a, b, t: formula(tk, a, b) + tk.row_numbers(t // 2))
    wanted = formula(jnp, (X * 2 + X) * 2 + X, X * 2 + X) + np.arange(64, dtype="float32")[:, None]
    assert_same(jax.jit(lambda x: kernel(x, scale=2))(*on_tt(X)), wanted, 1e-5)


def test_padding_is_poisoned():
    summed = ttc.compile(mapping(lambda a, b, t: tk.row_sum(a)), X[:8, :8])(X[:8, :8])
    assert np.isnan(summed).all()


def refused(kernel, *arguments):
    """The error, and the line that it names."""
    with pytest.raises(ttc.TtcError) as raised:
        ttc.compile(kernel, *(arguments or [X]))
    file, line, _ = raised.value.location.rsplit(":", 2)
    assert file == __file__
    return str(raised.value), linecache.getline(file, int(line))


def faulty(fault):
    @tk.kernel(grid=(9, 1) if fault == "grid" else (1, 1))  # grid
    def copy(x, out):
        given = tk.buffer(x, tiles=1000 if fault == "size" else 2)  # size, balance
        results = tk.buffer(out)

        @tk.reader
        def read():
            for t in range(4 + (fault == "tile") - (fault == "starved")):
                given.push(x[t])  # tile
            if fault == "balance":
                given.push(x[0])
            elif fault == "column":
                given.push(x[0, 2])  # column
            elif fault == "math":
                given.push(tk.full(1))  # math
            elif fault == "output":
                given.push(out[0])  # output

        @tk.compute
        def work():
            count, early = 0, tk.full(1)
            for t in range(4):  # lost
                if fault == "while":
                    while True:  # while
                        pass
                elif fault == "break":
                    break  # break
                elif fault == "test":
                    if t == 1:  # test
                        pass
                elif fault == "carried":
                    count = count + 1  # carried
                elif fault == "name":
                    results.push(unheard_of)  # noqa: F821  name
                elif fault == "unawaited":
                    results.push(given[0])  # unawaited
                elif fault == "full":
                    given.wait(3)  # full
                elif fault == "registers":
                    results.push(sum([tk.full(n) for n in range(9)]))  # noqa: C419  registers
                results.push(given.pop() * (early if fault == "lost" else 1))  # starved

        @tk.writer
        def write():
            for t in range(4):
                out[t % 3 if fault == "unwritten" else t] = results.pop()

    return copy


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("grid", "larger than the chip's 8 x 8"),
        ("size", "'given' takes 4,096,000"),
        ("tile", "tile 4 is out of range"),
        ("column", "tile (0, 2) is out of range"),
        ("balance", "5 pushed, 4 popped"),
        ("math", "belongs in the @compute thread"),
        ("output", "cannot read an output"),
        ("while", "cannot have `while True:`"),
        ("break", "cannot have `break`"),
        ("test", "known only when the kernel runs"),
        ("carried", "cannot change 'count'"),
        ("name", "NameError"),
        ("unawaited", "has waited for 0"),
        ("lost", "uses 'early'"),
        ("registers", "than the 8 that DST holds"),
        ("full", "for room for 1 tile in 'given', which holds 2 of 2"),
        ("starved", "reader has finished"),
    ],
)
def test_a_mistake_is_reported_at_its_line(fault, words):
    message, line = refused(faulty(fault))
    assert words in message
    assert ("tile" if fault == "full" else fault) in line.partition("#")[2]


def test_the_same_kernel_without_a_mistake_runs():
    np.testing.assert_array_equal(ttc.compile(faulty(None), X)(X), X)


def test_a_deadlock_names_each_threads_line_and_buffer():
    message, _ = refused(faulty("full"))
    waits = [line.split() for line in message.splitlines() if " waits at " in line]
    lines = [linecache.getline(__file__, int(words[3].split(":")[-2])) for words in waits]
    assert [words[0] for words in waits] == ["reader", "compute", "writer"]
    assert ["given.push" in lines[0], "given.wait" in lines[1], "results.pop" in lines[2]] == [True] * 3
    assert "for 1 tile in 'results', which holds 0 of 2" in message


def test_a_wrong_call_is_refused():
    assert "no core writes tile 3" in refused(faulty("unwritten"))[0]
    with pytest.raises(ttc.TtcError, match=r"one is int8\[4\]"):
        faulty(None)(np.arange(4, dtype="int8"))
    with pytest.raises(ttc.TtcError, match="cannot take 2 inputs"):
        faulty(None)(X, X)
