"""Against what ttnn computed on ttsim, Tenstorrent's bit-exact simulator."""

import pytest

from support.sim_calls import As, assert_same_bits, bfloat16, call, relative_error, shared_vectors, tiled

FORMATS = {"bf16": "bfloat16", "f32": "float32"}


@pytest.fixture(scope="module")
def vectors():
    return shared_vectors("ttsim_vectors.npz")


def test_each_matmul_errs_as_much_as_on_ttsim(vectors):
    ratios = {}
    for key in (key for key in vectors if ".matmul_" in key):
        match key.split("_")[1:]:
            case ["default", short]:
                config = None
            case [short, fidelity, accumulator]:
                config = {"math_fidelity": fidelity, "fp32_dest_acc_en": accumulator == "acc1"}
        a, b, dtype = vectors[f"a_{short}"], vectors[f"b_{short}"], FORMATS[short]
        operands = {"input_tensor_a": As(dtype, a), "input_tensor_b": As(dtype, b)}
        got, exact = (
            call("matmul", tiled(a.shape, dtype), **operands, compute_kernel_config=config),
            a.astype(float) @ b,
        )
        ratios[key] = relative_error(got, exact) / relative_error(vectors[key], exact)
    print(f"{len(ratios)} matmuls: {min(ratios.values()):.2f} to {max(ratios.values()):.2f} times ttsim's error")
    assert {key: ratio for key, ratio in ratios.items() if not 1 / 1.5 <= ratio <= 1.5} == {}


def test_float32_and_integer_arithmetic_and_embedding_match_bit_for_bit(vectors):
    for name, short in ("add", "add"), ("multiply", "mul"):
        for a, b in ("a_f32", "b_f32"), ("i_i32", "j_i32"):
            wanted, operands = (
                vectors[f"bh.{short}{a[1:]}"],
                {"input_tensor_a": vectors[a], "input_tensor_b": vectors[b]},
            )
            assert_same_bits(call(name, tiled(wanted.shape, wanted.dtype.name), **operands), wanted)
    got = call("sum", tiled([32, 1], "int32"), input_tensor=vectors["i_i32"] >> 6, dim=(1,))
    assert_same_bits(got, vectors["bh.sum_i32"])
    table = As("bfloat16", vectors["a_bf16"])
    got = call("embedding", tiled([1, 32, 64], "bfloat16"), input_tensor=vectors["embedding_idx"], weight=table)
    assert_same_bits(got, vectors["bh.embedding_bf16"])


def arguments_of(vectors):
    """By vector: the call, its arguments, and how far from ttsim its result may lie."""

    def half(key):
        return As("bfloat16", bfloat16(vectors[key]))

    a = {"input_tensor": half("a_bf16")}
    heads = {f"input_tensor_{name}": half(f"sdpa_{name}") for name in "qkv"}
    conv = {"input_tensor": half("conv_x"), "weight_tensor": half("conv_w"), "groups": 1, "batch_size": 1}
    conv |= {
        "input_height": 8,
        "input_width": 8,
        "in_channels": 16,
        "out_channels": len(vectors["conv_w"]),
        "dilation": (1, 1),
    }
    conv |= {"kernel_size": (3, 3), "stride": (1, 1), "padding": (1, 1, 1, 1)}
    return {
        "sum_f32": ("sum", {"input_tensor": vectors["a_f32"], "dim": (1,)}, 2e-7),
        "exp_f32": ("exp", {"input_tensor": vectors["g_f32"]}, 2e-7),
        "add_bf16": ("add", {"input_tensor_a": half("a_bf16"), "input_tensor_b": half("b_bf16")}, 3e-3),
        "exp_bf16": ("exp", {"input_tensor": half("g_bf16")}, 3e-3),
        "gelu_bf16": ("gelu", {"input_tensor": half("g_bf16")}, 3e-3),
        "typecast_bfp8_on_device": ("typecast", a, 0),
        "softmax_bf16": ("softmax", a | {"dim": -1}, 3e-2),
        "layer_norm_bf16": ("layer_norm", a | {"epsilon": 1e-5}, 1e-2),
        "sdpa_causal_bf16": (
            "transformer.scaled_dot_product_attention",
            heads | {"scale": 32**-0.5, "is_causal": True},
            3e-2,
        ),
        "conv2d_bf16": ("conv2d", conv, 2e-2),
    }


def test_the_other_calls_are_near_ttsim(vectors):
    too_far = {}
    for short, (name, arguments, limit) in arguments_of(vectors).items():
        dtype = FORMATS.get(short.rpartition("_")[2], "bfloat8_b")
        keys = [key for key in vectors if key.partition(".")[2] == short]
        assert keys
        for key in keys:
            distance = relative_error(call(name, tiled(vectors[key].shape, dtype), **arguments), vectors[key])
            print(f"{key}: {distance:.1e}")
            if not distance <= limit:
                too_far[key] = distance
    assert too_far == {}
