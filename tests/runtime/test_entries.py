"""Binaries whose entries share weights and state."""

import json
import os
import tracemalloc

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

import ttc
from support.compare import f32
from support.real_ttnn import needs_ttnn
from ttc.hardware.program import LoadCached
from ttc.runtime.binary import mapping
from ttc.tools.main import main

BF16 = ml_dtypes.bfloat16
WEIGHTS = {"up": (f32(128, 256) / 11).astype(BF16), "down": (f32(128, 256, seed=1) / 16).astype(BF16)}
SHORT, LONG = f32(1, 128).astype(BF16), f32(64, 128, seed=2).astype(BF16)
STATE = {"total": np.ones((1, 128), BF16), "calls": np.int32(0)}


def step(weights, state, x):
    y = jnp.tanh(x @ weights["up"]) @ weights["down"].T
    total = state["total"] + y.mean(0, keepdims=True)
    return y + total, {"total": total, "calls": state["calls"] + 1}


def peek(weights, state):
    return state["calls"] * 2, state


def built(**options):
    entries = {"short": (step, SHORT), "long": (step, LONG), "peek": peek}
    return ttc.compile(entries, weights=WEIGHTS, state=STATE, files={"notes": b"\0text"}, **options)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    built().save(path := tmp_path_factory.mktemp("entries") / "m.ttnn")
    return path


def close(got, wanted, tolerance=0.08):
    np.testing.assert_allclose(np.asarray(got, np.float32), np.asarray(wanted, np.float32), atol=tolerance)


def follows_the_function(program, function=step, weights=WEIGHTS, state=STATE):
    for x in LONG, SHORT, SHORT:
        wanted, state = function(weights, state, x)
        close(program(x), wanted)
    close(program.state["total"], state["total"])


@pytest.mark.parametrize("is_saved", [False, True])
def test_calls_find_their_entries_and_share_the_state(path, is_saved):
    program = ttc.load(path) if is_saved else built()
    follows_the_function(program)
    assert (program(), program.files["notes"], list(program.state)) == (6, b"\0text", ["calls", "total"])
    program.state["calls"] = 10
    assert program.entries["peek"]() == 20
    program.state.reset()
    follows_the_function(program)


def test_weights_go_up_once_and_state_stays(path):
    program = ttc.load(path)
    program(LONG)
    with ttc.counting() as count:
        program.entries["short"](x=SHORT)
    assert (count.compiled, count.runs) == (0, 1)
    assert count.bytes_from_device == SHORT.nbytes and count.bytes_to_device < 2 * SHORT.nbytes


@pytest.mark.parametrize(("precision", "bytes_each"), [("accurate", 2), ("balanced", 17 / 16)])
def test_weights_lie_in_the_file_once_as_the_device_holds_them(precision, bytes_each, tmp_path):
    built(precision=precision).save(tmp_path / "m.ttnn")
    program = ttc.load(tmp_path / "m.ttnn")
    assert program.report()["weight_bytes"] == 2 * 128 * 256 * bytes_each + STATE["total"].nbytes
    loads = [op for entry in program.entries.values() for op in entry.program.main.walk() if isinstance(op, LoadCached)]
    assert not any(op.inputs for op in loads)
    follows_the_function(program)


def test_a_tied_table_and_the_constants_of_several_shapes_are_stored_once(tmp_path):
    table = (f32(2048, 128) / 8).astype(BF16)

    def tied(table, ids):
        return jnp.asarray(table)[ids] @ table.T

    few, many = np.int32([3, 7]), np.arange(40, dtype=np.int32)
    named = ttc.compile({"few": (tied, few), "many": (tied, many)}, weights=table)
    closed = ttc.compile(
        {"few": (lambda x: x @ jnp.asarray(table).T, SHORT), "many": (lambda x: x @ jnp.asarray(table).T, LONG)}
    )
    for program, given, wanted in (named, many, table[many]), (closed, LONG, LONG):
        program.save(tmp_path / "m.ttnn")
        assert table.nbytes < os.path.getsize(tmp_path / "m.ttnn") < 1.1 * table.nbytes
        close(ttc.load(tmp_path / "m.ttnn")(given), wanted.astype("f") @ table.astype("f").T)


def test_a_mesh_keeps_its_parts_of_weights_and_state(tmp_path):
    mesh = AbstractMesh((2,), ("x",), (AxisType.Auto,))
    columns = NamedSharding(mesh, PartitionSpec(None, "x"))

    def split(weights, state, x):
        weights = jax.lax.with_sharding_constraint(weights, columns)
        return step(weights, state, x)

    state = {"total": jax.ShapeDtypeStruct((1, 128), BF16, sharding=columns), "calls": np.int32(0)}
    entries = {"short": (split, SHORT), "long": (split, LONG)}
    ttc.compile(entries, weights=WEIGHTS, state=state, target="n300").save(tmp_path / "m.ttnn")
    program = ttc.load(tmp_path / "m.ttnn")
    facts = program.report()
    assert (facts["chips"], facts["weight_bytes"]) == (2, 2 * 128 * 256 * 2)
    follows_the_function(program, state=STATE | {"total": np.zeros((1, 128), BF16)})
    with ttc.counting() as count:
        program.on_device(SHORT)
    assert count.bytes_from_device == 0


def test_saving_holds_one_weight_at_a_time(tmp_path):
    weights = [np.full((512, 512), 1 / 512, np.float32)] * 12
    program = ttc.compile(lambda weights, x: [x := x @ w for w in weights][-1], f32(32, 512), weights=weights)
    tracemalloc.start()
    program.save(tmp_path / "m.ttnn")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * weights[0].nbytes < os.path.getsize(tmp_path / "m.ttnn") / 3


def test_a_mapped_file_may_be_replaced_but_not_written_over(path, tmp_path, monkeypatch):
    monkeypatch.setattr(mapping, "SMALLEST_MAPPED", 0)
    (own := tmp_path / "m.ttnn").write_bytes(path.read_bytes())
    program = ttc.load(own)
    program.save(own)
    follows_the_function(program)
    program = ttc.load(own)
    own.write_bytes(b"")
    with pytest.raises(ttc.TtcError, match="changed since it was loaded"):
        program(SHORT)


def test_damage_anywhere_is_refused(path, tmp_path):
    data = path.read_bytes()
    for at in (*range(8, len(data), len(data) // 20), len(data) - 1):
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]:
            (tmp_path / "m.ttnn").write_bytes(damaged)
            with pytest.raises(ttc.TtcError, match="truncated|damaged"):
                ttc.load(tmp_path / "m.ttnn")


def test_entries_that_fit_only_alone_are_refused():
    weights = [jax.ShapeDtypeStruct((8192, 8192), "float32")] * 60
    halves = {"a": weights[:30], "b": weights[30:]}

    def through(half):
        return lambda weights, x: [x := x @ w for w in weights[half]][-1], jax.ShapeDtypeStruct((64, 8192), "float32")

    with pytest.raises(ttc.TtcError, match="do not fit in DRAM together"):
        ttc.compile({half: through(half) for half in halves}, weights=halves, optimization_level=0)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda p: p(f32(2, 128)), r"(?s)no entry takes.*short\(bfloat16\[1, 128\]\)"),
        (lambda p: p.state["totl"], "Did you mean 'total'"),
        (lambda p: p.state.__setitem__("total", f32(3)), "the state 'total' must be"),
        (lambda p: p.report("shrt"), "Did you mean 'short'"),
        (lambda p: ttc.compile({"a": (jnp.abs, SHORT), "b": (jnp.exp, SHORT)})(SHORT), "several entries take"),
        (lambda p: ttc.compile(lambda s, x: x, SHORT, state=STATE), "its results and the new state"),
        (lambda p: ttc.compile(lambda s, x: (x, x), SHORT, state=LONG), r"'state' is bfloat16\[64, 128\], but"),
        (lambda p: ttc.compile({}), "at least one entry"),
        (lambda p: ttc.compile(jnp.abs, SHORT, files={"a": "text"}), "Give its bytes"),
    ],
)
def test_mistakes_are_named(path, mistake, words):
    with pytest.raises(ttc.TtcError, match=words):
        mistake(ttc.load(path))


def test_device_arrays_stay_and_are_donated():
    x = f32(32, 32)
    program = ttc.compile(jax.jit(lambda a, b: (a + b, b), donate_argnums=0).lower(x, x))
    first, same = program.on_device(x, kept := ttc.DeviceArray(x))
    with ttc.counting() as count:
        second, _ = program.on_device(first, kept)
        third, _ = program.on_device(same, second)  # `same` lies where `kept` does, so it is copied on the device
    assert (count.bytes_to_device, count.bytes_from_device) == (0, 0)
    assert first.is_deleted and not second.is_deleted
    close(np.stack([third, kept, program(x, kept)[0]]), [4 * x, x, 2 * x], 1e-5)
    with pytest.raises(ttc.TtcError, match="was donated"):
        program(first, kept)
    with pytest.raises(ttc.TtcError, match="only the device `ttnn`"):
        second.to_ttnn()


def test_state_does_not_follow_the_array_that_it_came_from():
    program, x = ttc.compile(lambda state, x: (state, x), f32(8), state=f32(8)), f32(8, seed=1)
    program(x)
    x[:] = 0
    close(program(x), f32(8, seed=1), 0)


def test_a_state_that_a_failed_call_took_over_must_be_reset():
    def checked(x):
        assert x[0] < 3
        return x

    def count(state):
        return (), jax.pure_callback(checked, jax.ShapeDtypeStruct((8,), "float32"), state + 1) * 2

    program = ttc.compile(count, state=np.zeros(8, "float32"))
    program()
    with pytest.raises((AssertionError, ttc.TtcError)):
        program()
    with pytest.raises(ttc.TtcError, match="lost in a call that failed"):
        program()
    program.state.reset()
    program()
    assert program.state["state"][0] == 2


def test_the_commands_take_each_entry(path, capsys):
    def printed(*words, status=0):
        assert main([words[0], str(path), *words[1:]]) == status
        return "".join(capsys.readouterr())

    assert "3 entries for n150" in printed("inspect") and "(updated)" in printed("inspect", "--entry", "short")
    facts = json.loads(printed("inspect", "--json"))["entries"]["peek"]
    assert (facts["inputs"], [each["updated"] for each in facts["state"]]) == ([], [False, False])
    assert printed("run", "--random", "--repeat", "1").count("calls a second") == 3
    assert "ttnn.matmul" in printed("profile", "--entry", "long")
    assert "several entries: short, long, peek" in printed("profile", status=1)


@needs_ttnn
def test_the_mock_accepts_each_entry(path, capsys):
    assert main(["run", str(path), "--random", "--device", "mock"]) == 0
    assert capsys.readouterr().out.count("accepts every op") == 3
