"""`ttc explore`: the graphs that it writes, and the server that shows them."""

import contextlib
import http.client
import importlib.util
import json
import re
import socket
import sys
import threading
from pathlib import Path

import jax
import pytest

from support import profiled
from support.browser import needs_chromium, rendered
from support.profiled import TRIPS, W, X, line_of
from ttc.compiler.pipeline import LEGALIZE, PASSES
from ttc.runtime import binary
from ttc.runtime.report import report
from ttc.tools.explorer.server import Explorer, find_web_app
from ttc.tools.main import main

needs_explorer = pytest.mark.skipif(not importlib.util.find_spec("model_explorer"), reason="needs the extra 'explore'")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explored")
    for function in profiled.looped, profiled.branching:
        (folder / f"{function.__name__}.mlir").write_text(jax.jit(function).lower(X, W).as_text(debug_info=True))
    model, dumps = str(folder / "looped.mlir"), f"dump={folder / 'dumps'}"
    assert main(["compile", model, "-o", str(folder / "looped.ttnn"), "--option", dumps, "--target", "p150"]) == 0
    return folder


@pytest.fixture(autouse=True)
def inside(models, monkeypatch):
    monkeypatch.chdir(models)


def graphs_of(*arguments):
    """By id; each is checked to be a graph whose edges lead to outputs that exist."""
    assert main(["explore", *map(str, arguments), "-o", "graph.json"]) == 0
    graphs = {graph["id"]: graph for graph in json.loads(Path("graph.json").read_text())["graphs"]}
    for graph in graphs.values():
        outputs = set()
        for node in graph["nodes"]:
            assert len(node["incomingEdges"]) == len(node["inputsMetadata"])
            assert all((edge["sourceNodeId"], edge["sourceNodeOutputId"]) in outputs for edge in node["incomingEdges"])
            assert set(node.get("subgraphIds", ())) <= set(graphs)
            outputs |= {(node["id"], output["id"]) for output in node["outputsMetadata"]}
    return graphs


def labels(graph):
    return [node["label"] for node in graph["nodes"]]


def facts_of(graph, label):
    nodes = [node for node in graph["nodes"] if node["label"] == label]
    return [{"layer": node["namespace"], **{a["key"]: a["value"] for a in node["attrs"]}} for node in nodes]


def test_a_binary_has_layouts_costs_and_source_lines():
    (graph,) = graphs_of("looped.ttnn").values()
    (product,) = facts_of(graph, "ttnn.matmul")
    assert product["source"].startswith(line_of(profiled.looped, 2)) and product["layout"].startswith("tile, ")
    assert product["runs"] == str(TRIPS) and product["layer"].endswith("/body")
    times = [a["value"] for node in graph["nodes"] for a in node.get("attrs", ()) if a["key"] == "estimated time"]
    estimated_us = report(binary.load("looped.ttnn"))["estimated_us"]
    assert sum(float(time.removesuffix(" us")) for time in times) == pytest.approx(estimated_us, abs=0.1)
    assert labels(graph)[:2] == ["x", "w"]


def test_a_model_is_shown_as_written_and_as_compiled():
    graphs = graphs_of("looped.mlir", "--target", "p150")
    stored = graphs_of("looped.ttnn")["ttnn"]
    assert labels(graphs["ttnn"]) == labels(stored)
    assert graphs["ttnn"]["groupNodeAttributes"] == stored["groupNodeAttributes"]
    (product,) = (facts for graph in graphs.values() for facts in facts_of(graph, "stablehlo.dot_general"))
    assert product["source"].startswith(line_of(profiled.looped, 2))


def test_every_stage_can_be_asked_for_or_read_from_its_dump():
    graphs, stages = (
        graphs_of("looped.mlir", "--stage", "all", "--target", "p150"),
        [LEGALIZE, *(step.name for step in PASSES)],
    )
    assert [name for name in graphs if not name.startswith("input")] == stages[::-1]
    for stage in stages:
        (dump,) = Path("dumps").glob(f"*/??-{stage}.mlir")
        (dumped,) = graphs_of(dump).values()
        assert labels(dumped) == labels(graphs[stage]), stage
        for label in "ttir.matmul", "ttnn.matmul":
            for theirs, ours in zip(facts_of(dumped, label), facts_of(graphs[stage], label)):
                assert [theirs.get(key) for key in ("source", "estimated time")] == [
                    ours.get(key) for key in ("source", "estimated time")
                ]
    (graph,) = graphs_of("branching.mlir", "--stage", "ttir").values()
    assert {"ttcore.while", "ttcore.case", "ttir.exp"} <= set(labels(graph))


def test_a_program_for_several_chips_shows_its_collectives():
    Path("mesh.mlir").write_text(profiled.SUMMED_OVER_CHIPS)
    assert main(["compile", "mesh.mlir", "--target", "n300", "-o", "mesh.ttnn", "--option", "dump=mesh"]) == 0
    (graph,) = graphs_of(max(Path("mesh").glob("*/*.mlir"))).values()
    assert [facts["bound"] for facts in facts_of(graph, "ttnn.all_reduce")] == ["link"]
    assert graph["groupNodeAttributes"][""]["target"] == "n300, one chip of 1x2"


def test_a_call_leads_to_its_function_and_constants_are_shown_in_brief():
    Path("calls.mlir").write_text(f"""
    func.func private @table() -> tensor<99xi32> {{
      %0 = stablehlo.constant dense<{list(range(99))}> : tensor<99xi32>
      return %0 : tensor<99xi32>
    }}
    func.func @main() -> (tensor<99xi32>, tensor<2xcomplex<f32>>) {{
      %0 = call @table() : () -> tensor<99xi32>
      %1 = stablehlo.constant dense<[(0.0, 1.0), (2.0, 0.0)]> : tensor<2xcomplex<f32>>
      return %0, %1 : tensor<99xi32>, tensor<2xcomplex<f32>>
    }}""")
    entry, called = graphs_of("calls.mlir", "--stage", "input").values()
    assert entry["nodes"][0]["subgraphIds"] == [called["id"]] == ["input @table"]
    assert facts_of(entry, "stablehlo.constant")[0]["value"].startswith("dense<")
    assert facts_of(called, "stablehlo.constant")[0]["value"] == "tensor<99xi32>"


def test_a_model_that_does_not_compile_can_be_seen_as_far_as_it_does(capsys):
    huge = "tensor<99999x99999xf32>"
    Path("big.mlir").write_text(
        f"func.func @main(%x: {huge}) -> {huge} {{\n%0 = stablehlo.abs %x : {huge}\nreturn %0 : {huge}}}"
    )
    assert main(["compile", "big.mlir", "-o", "big.ttnn"]) == 1
    assert "ttir.abs" in labels(*graphs_of("big.mlir", "--stage", "ttir").values())
    Path("open.mlir").write_text(Path("big.mlir").read_text().replace("99999", "?"))
    assert main(["explore", "open.mlir", "-o", "graph.json"]) == 1 and "--stage input" in capsys.readouterr().err
    assert "stablehlo.abs" in labels(graphs_of("open.mlir", "--stage", "input")["input"])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("absent -o new.json", "cannot read absent"),
        ("looped.mlir --stage ttnn-plce -o new.json", "Did you mean 'ttnn-place'?"),
        ("looped.mlir --stage ttnn-place -O 1 -o new.json", "does not run at -O1"),
        ("looped.ttnn --stage ttir -o new.json", "holds only the last stage"),
        ("looped.ttnn --target p150 -o new.json", "holds only the last stage"),
        ("looped.ttnn -o looped.ttnn", "would overwrite"),
        ("looped.ttnn", 'pip install ".[explore]"'),
    ],
)
def test_bad_input(line, words, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "model_explorer", None)
    assert main(["explore", *line.split()]) == 1
    assert words in capsys.readouterr().err and not Path("new.json").exists()


@contextlib.contextmanager
def serving(web_app, graphs):
    with Explorer(web_app, "<b>.ttnn", graphs, 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def get(server, path, **headers):
    with contextlib.closing(http.client.HTTPConnection(*server.server_address, timeout=30)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


def test_the_server_gives_out_the_app_and_the_graphs_alone(tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "index.html").write_text('<link rel="preconnect" href="https://example.invalid">app')
    (tmp_path / "private.txt").write_text("private")
    graphs = list(graphs_of("looped.ttnn").values())
    with serving(tmp_path / "app", graphs) as server:
        assert get(server, "/?data=1") == get(server, "/", Host="localhost:8080") == (200, b"app")
        _, answer = get(server, "/api/v1/load_graphs_json?graph_index=0")
        assert json.loads(answer)["graphCollections"] == [{"label": "", "graphs": graphs}]
        assert get(server, "/", Host="example.invalid")[0] == 403
        for path in "/../private.txt", f"/api/v1/read_text_file?path={tmp_path / 'private.txt'}":
            assert get(server, path)[0] == 404


@needs_explorer
def test_the_command_listens_on_loopback_only(monkeypatch, capsys):
    addresses = []

    def serve(server):
        addresses.append(server.socket.getsockname())
        raise KeyboardInterrupt

    monkeypatch.setattr(Explorer, "serve_forever", serve)
    assert main(["explore", "looped.ttnn", "--no-browser"]) == 0
    ((host, port),) = addresses
    assert host == "127.0.0.1" and f"http://127.0.0.1:{port}/" in capsys.readouterr().out
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["explore", "looped.ttnn", "--no-browser", "--port", str(taken.getsockname()[1])]) == 1
    assert "Give another --port" in capsys.readouterr().err


@needs_explorer
@needs_chromium
def test_model_explorer_loads_the_graphs():
    graphs = graphs_of("looped.mlir")
    with serving(find_web_app(), list(graphs.values())) as server:
        page = rendered(server.url, "--virtual-time-budget=20000")
    # It draws them in a worker, for which Chromium does not wait.
    assert "<graph-selector" in page and re.search(r"&lt;b&gt;\.ttnn/0\s+Done", re.sub("<[^>]*>", " ", page))
