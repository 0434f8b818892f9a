"""`ttc.compile` and `ttc.check` on modules and PyTorch's tensors."""

import numpy as np
import pytest

import ttc

torch = pytest.importorskip("torch")


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 4)

    def forward(self, x, more, factor):
        return self.layer(x - more["z"]) * factor + more["a"]


def examples(dtype=torch.float32):
    x = torch.randn(3, 8, dtype=dtype, requires_grad=True)
    return x, {"z": x, "a": torch.randn(4, dtype=dtype)}, 2


@pytest.mark.parametrize(("own", "requested"), [(torch.bfloat16, None), (torch.float32, torch.bfloat16)])
def test_a_module_compiles_and_its_program_takes_tensors(own, requested):
    model, (x, more, factor) = Model().to(own), examples(own)
    program = ttc.compile(model, x, more, factor, dtype=requested)
    more["z"] = torch.randn(8, 3, dtype=own).T
    found, expected = program(x, *more.values()), model(x, more, factor).detach().float()
    assert found.dtype.name == "bfloat16"
    np.testing.assert_allclose(found.astype("f"), expected, atol=0.06)


def test_a_module_that_cannot_be_exported_is_named():
    with pytest.raises(ttc.TtcError, match="cannot capture this Model .*'more'"):
        ttc.compile(Model(), torch.ones(3, 8))


def test_a_module_and_its_export_can_be_checked():
    model, given = Model().bfloat16(), (torch.randn(3, 8).bfloat16(), *examples(torch.bfloat16)[1:])
    assert ttc.check(model, *given)
    assert ttc.check(torch.export.export(model, given), *given)
