"""Float32 products and convolutions ask for what PyTorch's switches say."""

import pytest

torch = pytest.importorskip("torch")
F = torch.nn.functional

X = torch.arange(12.0).reshape(4, 3) / 12


def run(function, dumps, *arguments):
    return torch.compile(function, backend="tt", options={"dump": str(dumps), "optimization_level": 0})(*arguments)


@pytest.mark.parametrize(
    ("setting", "least", "most"), [("highest", 0, 1e-6), ("high", 1e-6, 1e-4), ("medium", 1e-4, 1e-2)]
)
def test_products_have_pytorchs_precision(setting, least, most, tmp_path):
    x = torch.randn(64, 64)
    torch.set_float32_matmul_precision(setting)
    try:
        got = run(torch.mm, tmp_path, x, x.T)
    finally:
        torch.set_float32_matmul_precision("highest")
    wanted = x.double() @ x.double().T
    assert least <= (got - wanted).abs().max() / wanted.max() < most


@pytest.mark.parametrize(("dtype", "asks"), [(torch.bfloat16, False), (torch.float32, True)])
def test_attention_that_pytorch_widens_asks_for_no_more_than_its_own_type(dtype, asks, tmp_path):
    x = X.to(dtype, copy=True).requires_grad_()
    run(lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.1), tmp_path, x).sum().backward()
    assert ["HIGHEST" in path.read_text() for path in tmp_path.glob("*/00-input.mlir")] == [asks] * 2


@pytest.mark.parametrize("allowed", [True, False])
def test_convolutions_follow_their_own_switch(allowed, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", allowed)
    run(F.conv1d, tmp_path, X[None], X[None])
    assert ("HIGHEST" in next(tmp_path.glob("*/00-input.mlir")).read_text()) != allowed
