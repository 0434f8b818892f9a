"""Steps that PyTorch takes in a wider type than that of its operands."""

import pytest

torch = pytest.importorskip("torch")
F = torch.nn.functional


def near(mean, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape))) / 100 + mean


def biased_attention(heads, mask):
    values = torch.arange(64.0).view(64, 1).expand(heads.shape).to(heads.dtype) % 4
    return F.scaled_dot_product_attention(heads[:, :, :1], heads, values, mask)


CASES = {
    "number": (lambda x: x * -1e9 + x / 1e5, torch.tensor([0, 1e-5]).half()),
    "scores": (lambda x: F.scaled_dot_product_attention(x, x, x), near(33, 1, 1, 4, 64).half()),
    "scaled product": (lambda x: torch.baddbmm(x[:, :, :1], x, x.mT, alpha=0.01), near(33, 1, 4, 64).half()),
    "bytes, enlarged": (lambda x: F.interpolate(x, 11, mode="bicubic"), near(200, 1, 1, 8, 8).byte()),
    "pool": (lambda x: F.avg_pool2d(x, 8), near(2000, 1, 1, 8, 8).half()),
    "mask": (biased_attention, near(0, 1, 1, 64, 32).bfloat16(), 1000 + torch.arange(64.0)[None]),
    "bytes": (lambda x: F.interpolate(x, 3, mode="bilinear", antialias=True), near(200, 1, 1, 8, 8).byte()),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_against_eager_mode(case):
    function, *arguments = case
    got = torch.compile(function, backend="tt")(*arguments)
    torch.testing.assert_close(got, function(*arguments), atol=0, rtol=0.03)
