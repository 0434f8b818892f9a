import numpy as np
import pytest
import scipy.special

from support.sim_calls import BEST, As, bfloat16, call, normal, relative_error, tiled
from ttc.hardware.errors import DeviceError


def attention(q, k, v, mask):
    k, v = (np.repeat(x.astype(float), q.shape[1] // x.shape[1], 1) for x in (k, v))
    return scipy.special.softmax(q @ k.mT * 0.2 + mask, -1) @ v


def attend(name, shape, q, k, v, mask, **options):
    operands = {f"input_tensor_{key}": As("bfloat16", x) for key, x in zip("qkv", (q, k, v))}
    options |= {"attn_mask": mask, "scale": 0.2, "compute_kernel_config": BEST}
    return call(f"transformer.{name}", tiled(shape, "bfloat16"), **operands, **options)


@pytest.mark.parametrize("mask_shape", [None, (1, 1), (2, 1), (1, 6), (2, 6)])
@pytest.mark.parametrize(("kv_heads", "joins_heads"), [(6, False), (2, True)])
def test_attention(mask_shape, kv_heads, joins_heads):
    q, k, v = (
        bfloat16(normal(2, heads, 64 if mask_shape else 70, 32, seed=seed))
        for seed, heads in enumerate([6, kv_heads, kv_heads])
    )
    mask = normal(*mask_shape, 64, 64) if mask_shape else None
    wanted = attention(q, k, v, mask if mask_shape else np.where(np.tri(70), 0, -np.inf))
    wanted = wanted.swapaxes(1, 2).reshape(2, 1, q.shape[2], -1) if joins_heads else wanted
    options = {"is_causal": not mask_shape, "output_concat_heads": joins_heads}
    assert relative_error(attend("scaled_dot_product_attention", wanted.shape, q, k, v, mask, **options), wanted) < 4e-3


def test_attention_decode():
    q, k, v = (bfloat16(x) for x in (normal(1, 2, 6, 32), normal(2, 3, 64, 32), normal(2, 3, 64, 32, seed=1)))
    mask = np.where(normal(2, 1, 6, 64) > 0, 0, -np.inf).astype(np.float32)
    wanted = attention(q[0, :, :, None], k, v, mask.swapaxes(1, 2)).reshape(q.shape)
    assert relative_error(attend("scaled_dot_product_attention_decode", q.shape, q, k, v, mask), wanted) < 4e-3


def test_heads_split_and_join():
    fused, counts = normal(2, 5, 8 * 32), {"num_heads": 4, "num_kv_heads": 2}
    results = [tiled([2, heads, 5, 32]) for heads in (4, 2, 2)]
    parts = call("transformer.split_query_key_value_and_split_heads", results, input_tensor=fused, **counts)
    np.testing.assert_array_equal(parts[1][1, 1, 3], fused[1, 3, 5 * 32 : 6 * 32])
    joined = [call("transformer.concatenate_heads", tiled([2, 5, x.shape[1] * 32]), input_tensor=x) for x in parts]
    np.testing.assert_array_equal(np.concatenate(joined, -1), fused)


def test_heads_split_to_decode():
    fused, results = normal(1, 1, 3, 8 * 32), [tiled([1, 3, heads, 32]) for heads in (4, 2, 2)]
    parts = call("experimental.nlp_create_qkv_heads_decode", results, input_tensor=fused, num_heads=4, num_kv_heads=2)
    np.testing.assert_array_equal(np.concatenate(parts, 2), fused.reshape(1, 3, 8, 32))


@pytest.mark.parametrize(("angles_shape", "is_decode_mode"), [((1, 1, 5, 32), False), ((1, 3, 1, 32), True)])
def test_rotary_embedding_turns_pairs(angles_shape, is_decode_mode):
    x, angles = normal(1, 3, 5, 64), normal(*angles_shape)
    turned = (x[..., :32] + 1j * x[..., 32:]) * np.exp(1j * angles.astype(float))
    caches = {"cos_cache": np.tile(np.cos(angles), 2), "sin_cache": np.tile(np.sin(angles), 2)}
    name = "experimental.rotary_embedding_hf"
    got = call(name, tiled(x.shape), input_tensor=x, **caches, is_decode_mode=is_decode_mode)
    assert relative_error(got, np.concatenate([turned.real, turned.imag], -1)) < 1e-6


def test_update_cache_writes_each_users_position():
    cache, rows = normal(2, 3, 32, 32), normal(1, 2, 3, 32)

    def update(*positions):
        operands = {"cache_tensor": cache, "input_tensor": rows, "update_idxs_tensor": np.int32(positions)}
        return call("experimental.paged_update_cache", tiled(cache.shape), **operands)

    wanted = cache.copy()
    wanted[0, :, 31], wanted[1, :, 4] = rows[0]
    np.testing.assert_array_equal(update(31, 4), wanted)
    with pytest.raises(DeviceError, match="got index 32"):
        update(0, 32)
