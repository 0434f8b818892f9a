"""The buffers that an exported model updates."""

import copy
import io

import numpy as np
import pytest

import ttc
from ttc.tools.main import main

torch = pytest.importorskip("torch")


class Cached(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 8)
        self.register_buffer("cache", torch.ones(6, 8))
        self.register_buffer("length", torch.tensor(1))

    def forward(self, x):
        before = self.cache.sum(0)
        self.cache.index_copy_(0, self.length + torch.arange(len(x)), self.layer(x))
        self.length += len(x)
        return before + self.cache.sum(0)


class Reader(Cached):
    def forward(self):
        return self.cache * 2


class Counter(torch.nn.Module):
    def __init__(self, first, factor):
        super().__init__()
        self.factor = factor
        self.register_buffer("count", torch.tensor([first]))

    def forward(self):
        return self.count.mul_(self.factor).add_(1).clone()


def saved(model, *inputs, decompose=False):
    program = torch.export.export(copy.deepcopy(model), inputs)
    torch.export.save(program.run_decompositions() if decompose else program, file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(("decompose", "dtype"), [(False, None), (True, "bfloat16")])
@torch.no_grad()
def test_a_cache_lasts_from_call_to_call(decompose, dtype, tmp_path):
    torch.manual_seed(0)
    model, rows = Cached(), torch.randn(3, 1, 8)
    (file := tmp_path / "m.pt2").write_bytes(saved(model, rows[0], decompose=decompose))
    assert main(["compile", str(file), "-o", str(tmp_path / "m.ttnn"), *["--dtype", dtype] * bool(dtype)]) == 0
    program = ttc.load(tmp_path / "m.ttnn")
    for x in rows:
        np.testing.assert_allclose(program(x=x.numpy()).astype("f"), model(x), atol=0.15 if dtype else 0.01)
    assert program.state["length"] == 4 and not program.report()["host_ops"]
    if not decompose:
        assert main(["check", str(file), "--random"]) == 0


@torch.no_grad()
def test_entries_share_a_buffer_that_only_some_update():
    model, x = Cached(), torch.ones(2, 8)
    program = ttc.compile({"write": torch.export.export(copy.deepcopy(model), (x,)), "read": saved(Reader())})
    program(x), model(x)
    np.testing.assert_allclose(program(), model.cache * 2, atol=0.01)


def test_an_int64_state_never_wraps_round():
    growing = ttc.compile(torch.export.export(Counter(1, 100_000), ()))
    assert [growing()[0] for _ in range(3)] == [100_001, 10_000_100_001, 1_000_010_000_100_001]
    counting = ttc.compile(torch.export.export(Counter(2**30 - 1, 1), ()))
    assert counting()[0] == 2**30
    with pytest.raises(ttc.TtcError, match="'count' has grown past"):
        counting()
    counting.state.reset()
    assert counting()[0] == 2**30
