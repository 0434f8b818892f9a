"""A module's weights go by their names in `state_dict`, and quantised ones stay small."""

import pytest

import ttc
from support.quantised_cases import error_of, weights_on_device

torch = pytest.importorskip("torch")


class Int8Linear(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("levels", torch.randint(-127, 128, (64, 64), dtype=torch.int8))
        self.register_buffer("scale", torch.rand(64, 1) / 100)

    def forward(self, x):
        return x @ (self.levels * self.scale).T


def test_names_in_torch_compile_and_in_a_file(programs, tmp_path):
    model, x = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.Linear(32, 64)), torch.randn(4, 32)
    rules = "0.weight=bfloat4_b,1.weight=bfloat8_b"
    torch.compile(model, backend="tt", options={"weight_formats": rules})(x).sum().backward()
    torch.export.save(torch.export.export(model.append(Int8Linear()), (x,)), tmp_path / "m.pt2")
    saved = ttc.compile(tmp_path / "m.pt2", weight_formats=rules).report()["weights"]
    assert weights_on_device(programs[0]) == ["bfloat4_b", "bfloat8_b"]
    assert saved == {"0.weight": "bfloat4_b", "1.weight": "bfloat8_b", "2.levels": "bfloat8_b"}


@pytest.mark.parametrize(
    ("kind", "mode"), [("bitlinear", "offline"), ("autobitlinear", "offline"), ("autobitlinear", "online")]
)
@torch.no_grad()
def test_bitnet_takes_four_bits(kind, mode, programs, monkeypatch):
    transformers, bitnet = pytest.importorskip("transformers"), pytest.importorskip("transformers.integrations.bitnet")
    # With any backend, Dynamo fails to guard a default argument of a method that is itself compiled.
    monkeypatch.setattr(bitnet.BitLinear, "activation_quant", bitnet.BitLinear.activation_quant.__wrapped__)
    config = transformers.BitNetQuantConfig(linear_class=kind, quantization_mode=mode)
    model = torch.nn.Sequential(torch.nn.Linear(64, 64, bias=False))
    (layer,), x = bitnet.replace_with_bitnet_linear(model, quantization_config=config), torch.randn(8, 64)
    ternary = torch.randint(-1, 2, (64, 64))
    if kind == "bitlinear":
        layer.weight = bitnet.pack_weights(ternary)
    else:
        layer.weight.data = torch.randn(64, 64) if mode == "online" else ternary.float()
    with torch.compiler.set_stance("force_eager"):
        want = model(x).numpy()
    assert error_of(torch.compile(model, backend="tt", fullgraph=True)(x), want) < 2e-3
    assert set(weights_on_device(programs[0])) == {"bfloat4_b"}


@torch.no_grad()
def test_a_weight_that_stops_being_ternary_is_compiled_again(programs):
    model, x = torch.nn.Linear(32, 32), torch.randn(4, 32)
    model.weight.copy_(model.weight.sign())
    compiled = torch.compile(model, backend="tt")
    for factor, count in (1, 1), (-1, 1), (0.3, 2):
        model.weight *= factor
        assert error_of(compiled(x), model(x).numpy()) < 1e-5 and len(programs) == count
    assert [program.weight_formats for program in programs] == [{"weight": "bfloat4_b"}, {"weight": "float32"}]
