"""An ONNX model's weights go by the names of its initializers, and quantised ones stay small."""

import numpy as np
import pytest

import ttc
from support.compare import draw, f32
from support.onnx_models import check, parsed
from support.quantised_cases import INT8, SCALE, K, N, weights_on_device

HEADER = f"g (float[4, {K}] x) => (float[4, {N}] y)"


@pytest.mark.parametrize("dtype", [None, "bfloat16"])
def test_names(dtype):
    body = "{ h = MatMul(x, large)  turned = Transpose(small)  y = MatMul(h, turned) }"
    model = parsed(HEADER + body, large=f32(K, 48), small=f32(N, 48, seed=1))
    program = ttc.compile(model.SerializeToString(), dtype=dtype, weight_formats="large=bfloat4_b,small=bfloat8_b")
    assert weights_on_device(program) == ["bfloat4_b", "bfloat8_b"]


def test_dequantised_columns_are_exact(caplog):
    model = parsed(HEADER + "{ w = DequantizeLinear(levels, scale)  y = MatMul(x, w) }", levels=INT8, scale=SCALE)
    assert check(model, {"x": f32(4, K)}).report()["weights"] == {"levels": "bfloat8_b"} and not caplog.text


@pytest.mark.parametrize(("block", "tolerance"), [(32, 0.03), (K, 1e-5)])
def test_packed_blocks(block, tolerance, caplog):
    body = f"{{ y = com.microsoft.MatMulNBits<K={K}, N={N}, bits=4, block_size={block}>(x, packed, scales) }}"
    packed, scales = draw("uint8", N, K // block, block // 2), np.abs(f32(N * K // block))
    program = check(parsed(HEADER + body, packed=packed, scales=scales), {"x": f32(4, K)}, tolerance)
    assert set(weights_on_device(program)) == {"bfloat8_b"} and ("'packed'" in caplog.text) == (block < K)
