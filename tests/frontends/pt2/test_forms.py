"""Saved programs of kinds that need more than their ops: strides, recurrent layers, angles and quantised graphs."""

import io

import numpy as np
import pytest

import ttc

torch = pytest.importorskip("torch")
pytest.importorskip("torch.ao.quantization.fx._decomposed")
from torch.utils import _pytree as pytree  # noqa: E402

nn, QUANTISED = torch.nn, torch.ops.quantized_decomposed


class Formula(nn.Module):
    def __init__(self, function, **buffers):
        super().__init__()
        self.function = function
        for name, value in buffers.items():
            self.register_buffer(name, value)

    def forward(self, *inputs):
        return self.function(*inputs, **dict(self.named_buffers()))


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def check(model, *inputs, decompose=False, tolerance=0.01, **options):
    exported, file = torch.export.export(model.eval(), inputs), io.BytesIO()
    torch.export.save(exported.run_decompositions() if decompose else exported, file)
    program = ttc.compile(file.getvalue(), **options)
    with torch.no_grad():
        pairs = zip(*map(pytree.tree_leaves, (program(*(x.numpy() for x in inputs)), model(*inputs))), strict=True)
    for found, expected in pairs:
        np.testing.assert_allclose(found.astype("f"), expected, rtol=0, atol=tolerance * expected.abs().max().item())
    return program


def test_views_find_the_strides_of_the_export():
    def views(x, part):
        return x.relu().permute(0, 2, 3, 1).flatten(1), x.as_strided((4,), (3,)) * 2, part.as_strided((2,), (8,)) * 2

    check(Formula(views), randn(1, 4, 4, 3).permute(0, 3, 1, 2), randn(4, 8)[1:, 2:5], decompose=True)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda: nn.LSTM(6, 4, 2, batch_first=True, bidirectional=True), (2, 3, 6)),
        (lambda: nn.LSTM(6, 4, bias=False), (3, 6)),
        (lambda: nn.LSTMCell(6, 4), (2, 6)),
        (lambda: nn.GRUCell(6, 4), (2, 6)),
    ],
)
def test_recurrent_layers(layer, shape):
    torch.manual_seed(0)
    check(layer(), randn(*shape))


def test_angles_and_complex_numbers_keep_float32_beside_bfloat16():
    def rotate(x, angles):
        turned = torch.view_as_complex(x.float().unflatten(-1, (4, 2))) * torch.polar(torch.ones_like(angles), angles)
        positions = torch.arange(600, 605).type_as(x)[:, None]
        return torch.view_as_real(turned).flatten(1).type_as(x), x * positions.sin(), torch.fft.rfft(x).abs()

    check(Formula(rotate, angles=randn(5, 4) * 500), randn(5, 8), dtype="bfloat16", tolerance=0.03)


GRID = -128, 127, torch.int8


def static(x, weight, scales):
    x = QUANTISED.dequantize_per_tensor(QUANTISED.quantize_per_tensor(x, 0.02, 3, *GRID), 0.02, 3, *GRID)
    return x @ QUANTISED.dequantize_per_channel(weight, scales[:, 0].double(), None, 0, *GRID).T


def dynamic(x, weight, scales):
    whole = QUANTISED.choose_qparams.tensor(x, *GRID[:2], 1e-7, GRID[2])
    rows = QUANTISED.choose_qparams_per_token_asymmetric(x, GRID[2])
    a = QUANTISED.dequantize_per_tensor.tensor(QUANTISED.quantize_per_tensor.tensor(x, *whole, *GRID), *whole, *GRID)
    b = QUANTISED.dequantize_per_token(QUANTISED.quantize_per_token(x, *rows, *GRID), *rows, *GRID, torch.float32)
    return (a + b) @ QUANTISED.dequantize_per_channel_group(weight, scales, None, *GRID, 16, torch.float32).T


@pytest.mark.parametrize(("function", "dtype"), [(static, None), (static, "bfloat16"), (dynamic, None)])
def test_quantised_graphs(function, dtype):
    model = Formula(function, weight=(randn(16, 32) * 30).to(torch.int8), scales=randn(16, 2).abs() / 100)
    assert not check(model, randn(4, 32), dtype=dtype, tolerance=0.02).report()["host_ops"]


class Pick(nn.Module):
    def forward(self, states, masked_positions, kept):
        rows = states.flatten(0, 1)[masked_positions + torch.arange(2)[:, None] * states.shape[1]]
        return rows + ((1 - kept) * -10000)[..., None]


def test_an_input_is_limited_by_its_use_and_not_by_its_name():
    states, kept = randn(2, 300, 4), torch.ones(2, 2, dtype=torch.long)
    program = check(Pick(), states, torch.tensor([[3, 200], [150, 7]]), kept)
    assert not program.report()["host_ops"]
    with pytest.raises(ttc.TtcError, match="value 1000000 of 'kept' is beyond 131072"):
        program(states.numpy(), kept.numpy(), kept.numpy() * 10**6)


def test_an_input_that_is_hashed_or_counted_keeps_all_its_values():
    model = Formula(lambda x, table: (table[x * 1_000_003 % 7], (x * 1000).float()), table=randn(7))
    check(model, torch.tensor([2**31 - 1, 50_000]), tolerance=1e-6)
