"""`ttc profile`: what it prints, its CSV and its trace, held to `ttc inspect` and read by tt-perf-report."""

import csv
import itertools
import json
import re
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

import ttc
from support import profiled
from support.places import CHECKOUT
from support.profiled import TRIPS, W, X, line_of, save
from ttc.runtime import binary
from ttc.runtime.report import report
from ttc.tools.main import main
from ttc.tools.profiler.calls import MAX_SPANS
from ttc.tools.profiler.comparison import compare
from ttc.tools.profiler.profile import Profile

IMAGE, FILTERS = jnp.ones((1, 32, 32, 32), jnp.bfloat16), jnp.ones((3, 3, 32, 64), jnp.bfloat16)
CASES = {
    "layers": (profiled.layers, (X, W, jax.ShapeDtypeStruct((128, 512), jnp.bfloat16)), {}),
    "plain": (profiled.layers, (X, W, jax.ShapeDtypeStruct((128, 512), jnp.bfloat16)), {"optimization_level": 0}),
    "transposed": (lambda a, b: jnp.exp(a) @ jnp.exp(b).T, (X, jnp.ones((96, 512), jnp.bfloat16)), {}),
    "looped": (profiled.looped, (X, W), {"target": "p150"}),
    "nested": (lambda x, w: jax.lax.fori_loop(0, 10**6, lambda _, h: h + profiled.looped(h, w, 500), x), (X, W), {}),
    "branching": (profiled.branching, (X, W), {"enable_trace": True}),
    "traced": (profiled.looped, (X, W), {"enable_trace": True}),
    "host": (profiled.partly_on_host, (jnp.eye(8),), {}),
    "convolved": (profiled.convolved, (IMAGE, FILTERS), {"math_fidelity": "HiFi2"}),
    "mesh": (profiled.SUMMED_OVER_CHIPS, (), {"target": "n300"}),
    "empty": (lambda x: x, (X,), {}),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Gives the folder with a case's binary and reports."""
    root = tmp_path_factory.mktemp("profiles")

    def build(name):
        if not (root / name).exists():
            (root / name).mkdir()
            function, arguments, options = CASES[name]
            path = save(root / name / "m.ttnn", function, *arguments, **options)
            assert main(["profile", str(path), "-o", str(root / name)]) == 0
        return root / name

    return build


def profile_in(folder):
    return Profile.of(binary.load(folder / "m.ttnn"), "m.ttnn")


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def events_in(folder, phase):
    return [event for event in json.loads((folder / "trace.json").read_text())["traceEvents"] if event["ph"] == phase]


def printed(capsys, *arguments):
    capsys.readouterr()
    assert main(["profile", *map(str, arguments)]) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize("name", CASES)
def test_totals_agree_with_inspect(name, built):
    folder = built(name)
    profile, rows, slices = profile_in(folder), rows_of(folder / "ops.csv"), events_in(folder, "X")
    facts = report(profile.program)
    assert profile.ops == sum(facts["ops"].values())
    assert sum(call.total_ns for call in profile.calls) / 1e3 == pytest.approx(facts["estimated_us"])
    csv_ns = sum(int(row["DEVICE KERNEL DURATION [ns]"]) + int(row["OP TO OP LATENCY [ns]"]) for row in rows)
    assert csv_ns == pytest.approx(facts["estimated_us"] * 1e3, abs=len(rows))
    assert sum(int(row["DRAM BYTES"]) for row in rows) == facts["dram_bytes"]
    assert sum(int(row["FLOPS"]) for row in rows) == facts["flops"]
    assert sum(event["dur"] for event in slices) == pytest.approx(facts["estimated_us"], abs=0.01)
    assert all(round(1e3 * (a["ts"] + a["dur"] - b["ts"])) == 0 for a, b in itertools.pairwise(slices[:500]))
    for usage, key in (profile.l1, "peak_l1_bytes"), (profile.dram, "peak_dram_bytes"):
        assert usage.peak == sum(held.size for held in usage.held) == facts[key]
        assert max(usage.during, default=usage.peak) == usage.peak
        assert all(held.size > 0 and (held.name != "semaphores" or name == "mesh") for held in usage.held)
    assert all(row["TIME SOURCE"] == "estimated" for row in rows)
    assert all(event["args"]["time_source"] == "estimated" for event in slices)
    assert all("estimated" in event["args"]["name"] for event in events_in(folder, "M"))


def test_the_costliest_op_comes_first_with_its_line(built, capsys):
    text = printed(capsys, built("layers") / "m.ttnn", "--top", 1)
    _, row = text.split("Costliest ops\n")[1].split("\n\n")[0].splitlines()
    assert "ttnn.matmul" in row and f"{Path(line_of(profiled.layers, 1)).name}:" in row
    assert "All times are estimated" in text


def test_a_loop_counts_its_trips(built):
    folder = built("looped")
    products = [row for row in rows_of(folder / "ops.csv") if row["TTNN OP"] == "ttnn.matmul"]
    assert [int(row["FLOPS"]) for row in products] == [2 * 256 * 512 * 512] * TRIPS
    assert all(row["SOURCE"].startswith(line_of(profiled.looped, 2)) for row in products)
    assert sum(event["name"] == "ttnn.matmul" for event in events_in(folder, "X")) == TRIPS
    assert len(events_in(folder, "b")) == len(events_in(folder, "e")) == TRIPS


def test_very_long_loops_are_folded(built):
    rows = rows_of(built("nested") / "ops.csv")
    assert len(rows) <= MAX_SPANS
    assert sum(int(row["RUNS"]) for row in rows if row["TTNN OP"] == "ttnn.matmul") == 500 * 10**6
    assert any("folded" in note for note in profile_in(built("nested")).caveats())


def test_what_the_estimate_leaves_out_is_said(built, capsys):
    text = printed(capsys, built("branching") / "m.ttnn")
    assert "depend on data: one is counted" in text and "the costliest is counted" in text
    assert {call.runs for call in profile_in(built("branching")).calls if call.name == "ttnn.exp"} == {0}
    assert re.search(
        "host's own time is not estimated. It runs .*(potrf|cholesky)", printed(capsys, built("host") / "m.ttnn")
    )


def test_a_small_op_is_bound_by_dispatch_unless_traced(tmp_path):
    x = jnp.ones((256, 256), jnp.bfloat16)
    for traced, bound in (False, "dispatch"), (True, "dram"):
        save(tmp_path / "m.ttnn", jnp.abs, x, enable_trace=traced)
        profile = profile_in(tmp_path)
        absolute, *copies = profile.calls
        assert (absolute.bound, absolute.cost.cores, profile.ops) == (bound, 64, 1)
        assert [call.name for call in copies] == ["ttnn.clone"] * traced


def test_a_collective_is_bound_by_its_links(built, capsys):
    text = printed(capsys, built("mesh") / "m.ttnn")
    assert re.search(r"link +\d+ +ttnn.all_reduce", text) and "one chip's" in text and "link traffic a call" in text


def test_weights_are_named_at_the_peak(built):
    held = {each.name: each.size for each in profile_in(built("layers")).dram.held}
    assert held["w"] == pytest.approx(512 * 512 * 2, rel=0.05) and "x" in held


def test_two_builds_are_compared_by_kind_and_by_line(built, capsys):
    fast, slow = profile_in(built("layers")), profile_in(built("plain"))
    comparison, saved_us = compare(fast, slow), fast.cost.estimated_us - slow.cost.estimated_us
    for changes in comparison.by_kind, comparison.by_line:
        assert sum(change.ns for change in changes) / 1e3 == pytest.approx(saved_us)
    runs = {change.key: (change.this.runs, change.other.runs) for change in comparison.by_kind}
    assert runs["ttnn.softmax"] == (1, 0) and runs["ttnn.max"] == (0, 1)
    assert comparison.by_line[0].key == line_of(profiled.layers, 2)
    text = printed(capsys, built("layers") / "m.ttnn", "--against", built("plain") / "m.ttnn")
    assert f"{saved_us / slow.cost.estimated_us:+.1%}" in text
    assert f"{comparison.by_line[0].ns / 1e3:+.1f}" in text.split("By source line")[1]


def test_lines_are_matched_between_two_copies_of_the_source(tmp_path):
    def build(file):
        save(tmp_path / "m.ttnn", profiled.named_source("x", file))
        return profile_in(tmp_path)

    new, old, unrelated = map(build, ("/new/model.py", "/old/model.py", "/old/other.py"))
    assert [(change.key, change.ns) for change in compare(new, old).by_line] == [("/new/model.py:7", 0)]
    assert {change.key for change in compare(new, unrelated).by_line} == {"/new/model.py:7", "/old/other.py:7"}


def test_tt_perf_report_reads_the_csv(built, tmp_path):
    pytest.importorskip("tt_perf_report")
    script = "import sys; from tt_perf_report.perf_report import main\nfor path, out in zip(*[iter(sys.argv[1:])] * 2):"
    script += " sys.argv = ['tt-perf-report', path, '--csv', out, '--no-summary']; main()"
    sizes = {
        "mesh": "",
        "transposed": "256 x 512 x 96",
        "looped": "256 x 512 x 512",
        "convolved": "1024 x 288 x 64",
        "host": "",
    }
    paths = [path for name in sizes for path in (built(name) / "ops.csv", tmp_path / f"{name}.csv")]
    done = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Architecture: blackhole, Worker cores: 110" in done.stdout
    for name, size in sizes.items():
        rows, calls = rows_of(tmp_path / f"{name}.csv"), profile_in(built(name)).calls
        kernel_us = sum(call.cost.kernel_ns * call.runs for call in calls) / 1e3
        assert sum(float(row["Device Time"] or 0) for row in rows) == pytest.approx(kernel_us, rel=1e-3)
        products = [row for row in rows if row["FLOPs %"]]
        assert bool(products) == bool(size)
        assert all(size in row["OP Code"] and 0 < float(row["FLOPs %"]) <= 100 for row in products)
    assert any(row["Math Fidelity"].startswith("HiFi2") for row in rows_of(tmp_path / "convolved.csv"))


@pytest.mark.parametrize("name", ["=1+1", "@SUM(1,2)", "-2+3", "<script>", "größe, 1"])
def test_names_stay_text_in_the_csv(name, tmp_path):
    save(tmp_path / "m.ttnn", profiled.named_source(name, name))
    assert main(["profile", str(tmp_path / "m.ttnn"), "-o", str(tmp_path / "new" / "folder")]) == 0
    (row,) = rows_of(tmp_path / "new" / "folder" / "ops.csv")
    cell = f"'{name}" if name[0] in "=@-" else name
    assert (row["INPUT_0_NAME"], row["SOURCE"]) == (cell, f"{cell}:7:3")


def test_names_cannot_steer_the_terminal(tmp_path, capsys):
    text = printed(capsys, save(tmp_path / "m.ttnn", profiled.named_source(r"a\1B[2J", r"b\0Ac")))
    assert r"a\x1b[2J" in text and r"b\nc:7:3" in text and "\x1b" not in text


def test_it_needs_neither_jax_nor_mlir(tmp_path):
    stored = CHECKOUT / "tests" / "runtime" / "stored" / "version_1.ttnn"
    script = "import sys; sys.modules.update(jax=None, jaxlib=None); from ttc.tools.main import main; sys.exit(main())"
    subprocess.run([sys.executable, "-c", script, "profile", stored, "--against", stored, "-o", tmp_path], check=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ops.csv", "report.html", "trace.json"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("absent.ttnn -o out", "cannot read absent.ttnn"),
        ("text -o out", "not a compiled ttc binary"),
        ("m.ttnn --against text -o out", "not a compiled ttc binary"),
        ("m.ttnn -o text", "cannot make the folder text"),
    ],
)
def test_bad_input(line, words, built, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("m.ttnn").write_bytes((built("empty") / "m.ttnn").read_bytes())
    Path("text").write_text("func.func @main()")
    assert main(["profile", *line.split()]) == 1
    assert words in capsys.readouterr().err and not Path("out").exists()


def test_transfers_and_the_hosts_time_are_shown(tmp_path, capsys):
    square, path = jax.ShapeDtypeStruct((64, 64), "float32"), str(tmp_path / "inverse.ttnn")
    ttc.compile(lambda x: jnp.exp(jnp.linalg.cholesky(jnp.tanh(x), symmetrize_input=False)), square).save(path)
    profile = Profile.of(binary.load(path), path)
    assert profile.transfers()[1:3] == (64 * 64 * 4,) * 2 and profile.transfers().within >= 2 * 64 * 64 * 4
    assert 0 < profile.cost.enqueuing_us < profile.cost.estimated_us
    assert main(["profile", path]) == 0
    assert "16.38 KB of arguments" in capsys.readouterr().out
