"""Files of `torch.export.save`."""

import io
import json
import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import ttc
from support.compare import assert_same, f32
from ttc.tools.main import main

torch = pytest.importorskip("torch")


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm, self.head = torch.nn.Embedding(20, 32), torch.nn.LayerNorm(32), torch.nn.Linear(32, 20)
        self.head.weight = self.table.weight
        self.register_buffer("shift", torch.randn(32))
        self.register_buffer("calls", torch.zeros(()), persistent=False)
        self.constant = torch.randn(32)

    def forward(self, IDs, repeats, *, extra):
        self.calls += 1
        with torch.no_grad():
            x = self.table(IDs) * self.constant + self.shift * self.calls * repeats
        logits = self.head(torch.nn.functional.gelu(self.norm(x)))
        if IDs.shape[1] % 2 == 0:
            logits = logits.flip(1)
        hidden = extra.masked_fill(extra < 0, torch.finfo(torch.float32).min)
        return {"logits": logits, "parts": hidden.view(2, -1).unbind(), "chosen": self._chosen(extra)}

    def _chosen(self, x):
        return torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))


IDS, EXTRA = np.array([[1, 2, 3, 4], [19, 0, 7, 7], [5, 5, 6, 6]]), f32(6)


@pytest.fixture(scope="module")
def saved():
    """The file's bytes, and what the model gives."""
    torch.manual_seed(0)
    model, batch, stream = Model(), torch.export.Dim("batch", max=8), io.BytesIO()
    sizes = {"IDs": {0: batch, 1: torch.export.Dim.AUTO}, "repeats": None, "extra": {0: 2 * batch}}
    examples = (torch.ones(2, 6, dtype=torch.long), 3), {"extra": torch.ones(4)}
    torch.export.save(torch.export.export(model, *examples, dynamic_shapes=sizes), stream)
    results = model(torch.tensor(IDS), 3, extra=torch.tensor(EXTRA))
    return stream.getvalue(), tuple(
        x.detach().numpy() for x in (results["logits"], *results["parts"], results["chosen"])
    )


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, saved):
    monkeypatch.chdir(tmp_path)
    Path("m.pt2").write_bytes(saved[0])


def compiled(**options):
    return ttc.compile("m.pt2", shapes={"IDs": IDS.shape}, **options)


def test_the_binary_holds_weights_and_buffers_and_takes_inputs_by_name(saved):
    assert main(["compile", "m.pt2", "-o", "m.ttnn", "--shape", "IDs=3x4"]) == 0
    program = ttc.load("m.ttnn")
    assert_same(program(extra=EXTRA, IDs=IDS), saved[1], 1e-2)
    assert dict(program.state) == {"calls": 1}
    assert any(op.name == "ttnn.generic_op" and "test_files.py" in op.location for op in program._program.main.walk())


def test_bfloat16(saved):
    results = compiled(dtype=torch.bfloat16)(IDS, EXTRA)
    assert {x.dtype.name for x in results} == {"bfloat16"}
    assert_same(tuple(x.astype("f") for x in results), saved[1], 5e-2)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "of input 'IDs'"),
        ("--dim batch=3", "PyTorch saves its own names"),
        ("--shape IDs=9x4", "dimension 0 of input 'IDs' is 9, but was exported for"),
        ("--shape IDs=3x5", "% 2) == 0"),
        ("--shape 3x4 --shape 5", "the other sizes make it 6"),
    ],
)
def test_sizes_that_the_program_does_not_allow_are_named(flags, words, capsys):
    assert main(f"compile m.pt2 -o m.ttnn {flags}".split()) == 1
    assert words in capsys.readouterr().err


PLANTED = "__import__('pathlib').Path('planted').touch()"


class Planted:
    def __reduce__(self):
        return Path.touch, (Path("planted"),)


def pickled():
    torch.save(Planted(), stream := io.BytesIO())
    return stream.getvalue()


def rewrite(change):
    """`change` alters the archive's files, by their paths below its folder; those of JSON are parsed."""
    with zipfile.ZipFile("m.pt2") as archive:
        files = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    files = {name: json.loads(data) if name.endswith(".json") else data for name, data in files.items()}
    change(files)
    with zipfile.ZipFile("m.pt2", "w") as archive:
        for name, data in files.items():
            archive.writestr(f"m/{name}", data if isinstance(data, bytes) else json.dumps(data))


def graph_of(files):
    return files["models/model.json"]["graph_module"]["graph"]


def as_pickle(kind, data, path=None):
    def change(files):
        entry = next(iter(files[f"data/{kind}/model_{kind}_config.json"]["config"].values()))
        entry.update(use_pickle=True, path_name=path or entry["path_name"])
        files[f"data/{kind}/{entry['path_name']}"] = data()

    return change


def as_size(files):
    graph_of(files)["tensor_values"]["extra"]["sizes"][0]["as_expr"]["expr_str"] = PLANTED


def as_names(files):
    """PyTorch writes these into the Python that it makes of a graph."""
    for node in graph_of(files)["nodes"]:
        node["name"] = f"a = {PLANTED}; b"
        node["metadata"]["stack_trace"] = f'File "x", line 1, in f\n{PLANTED}\r{PLANTED}\n'


def as_target(target):
    return lambda files: graph_of(files)["nodes"][-1].update(target=target)


HIDING_PLACES = {
    "weight": (as_pickle("weights", pickled), "pickled object"),
    "constant": (as_pickle("constants", pickled), "pickled object"),
    "object": (as_pickle("constants", lambda: pickle.dumps(Planted(), 2), "opaque_obj_0"), "pickled object"),
    "old weights": (lambda files: files.update({"data/weights/model.pt": pickled()}), "pickled object"),
    "sample inputs": (lambda files: files.update({"data/sample_inputs/model.pt": pickled()}), None),
    "guard": (lambda files: files["models/model.json"]["guards_code"].append(PLANTED), None),
    "names": (as_names, None),
    "size": (as_size, "is dynamic"),
    "function": (as_target("torch.os.system"), "'torch.os.system' is not supported"),
    "op that writes": (as_target("torch.ops.aten.save.default"), "'aten.save.default' is not supported"),
    "op that reads": (as_target("torch.ops.aten.from_file.default"), "'aten.from_file.default' is not supported"),
}


@pytest.mark.parametrize(("change", "refusal"), HIDING_PLACES.values(), ids=HIDING_PLACES)
def test_nothing_in_the_file_is_run(change, refusal, saved):
    rewrite(change)
    if refusal:
        with pytest.raises(ttc.TtcError, match=refusal):
            compiled()
    else:
        assert_same(compiled()(IDS, EXTRA), saved[1], 1e-2)
    assert not Path("planted").exists()


def test_the_planted_object_does_run_where_it_is_unpickled():
    torch.load(io.BytesIO(pickled()), weights_only=False)
    assert Path("planted").exists()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda data: data[:2000], "damaged"),
        (lambda data: b"", "damaged"),
        (lambda data: pickle.dumps(Planted()), "no .pt2 file"),
        (lambda data: pickled(), "a pickle from torch.save"),
    ],
)
def test_another_kind_of_file_is_named(content, words, saved):
    Path("m.pt2").write_bytes(content(saved[0]))
    with pytest.raises(ttc.TtcError, match=f"^m.pt2: error: .*{words}"):
        compiled()
    assert not Path("planted").exists()


def test_without_the_extra_the_error_names_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "ttc.frontends.pt2.program", raising=False)
    with pytest.raises(ttc.TtcError, match=r'pip install "\.\[torch\]"'):
        compiled()


def test_a_saved_binary_keeps_the_models_checks():
    class Checked(torch.nn.Module):
        def forward(self, x, at):
            torch._assert_async(x.isfinite().all(), "x must be finite")
            return torch.cond(at[0] != 9, lambda x, at: x[at], lambda x, at: x[:1] * 2, (x, at))

    torch.export.save(torch.export.export(Checked(), (torch.ones(6), torch.tensor([0]))), "m.pt2")
    ttc.compile("m.pt2").save("m.ttnn")
    program = ttc.load("m.ttnn")
    assert (program(EXTRA, [-1]), program(EXTRA, [9])) == (EXTRA[-1], 2 * EXTRA[0])
    with pytest.raises(ttc.TtcError, match="index 8 is out of range for a size of 6"):
        program(EXTRA, [8])
    with pytest.raises(ttc.TtcError, match="x must be finite"):
        program(EXTRA * np.inf, [0])
