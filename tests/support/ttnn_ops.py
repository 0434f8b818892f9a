"""One use of every call of ttnn that the compiler emits, written by hand but for the one kernel."""

import itertools

from ttc.compiler.cpp import kernel_sources
from ttc.hardware.kernels.ir import KernelTensor
from ttc.hardware.kernels.streams import Stream, Term
from ttc.hardware.ops import operation
from ttc.hardware.program import Value
from ttc.hardware.targets import WORMHOLE
from ttc.hardware.tensors import DRAM, L1, STAGED, Memory, TensorSpec
from ttc.passes.cluster.generate import generate

_ids = itertools.count()
PRECISE = {"math_fidelity": "HiFi4", "math_approx_mode": False, "fp32_dest_acc_en": True, "packer_l1_acc": False}


def tiled(*shape, dtype="bfloat16", memory=DRAM):
    return TensorSpec(shape, dtype, "tile", memory)


def rows(*shape, dtype="bfloat16", memory=DRAM):
    return TensorSpec(shape, dtype, "row_major", memory)


def op(name, results, /, **arguments):
    """Arguments that are specs, or lists of them, become operands."""
    operands, attributes = {}, {}
    for key, given in arguments.items():
        if isinstance(given, TensorSpec):
            operands[key] = Value(next(_ids), given)
        elif isinstance(given, list) and isinstance(given[0], TensorSpec):
            operands[key] = [Value(next(_ids), spec) for spec in given]
        else:
            attributes[key] = given
    results = [results] if isinstance(results, TensorSpec) else results
    return operation(f"ttnn.{name}", operands, attributes, tuple(Value(next(_ids), spec) for spec in results))


def _elementwise():
    x, i = tiled(5, 37, dtype="float32"), tiled(5, 37, dtype="int32")
    unary = "abs neg sign exp exp2 expm1 log log2 log1p sqrt rsqrt cbrt reciprocal sin cos tan tanh sigmoid erf erfc"
    unary += " silu relu atan"
    for name in f"{unary} floor ceil round isfinite logical_not".split():
        yield op(name, x, input_tensor=x)
    arithmetic = "add subtract multiply div fmod pow atan2 maximum minimum"
    for name in f"{arithmetic} eq ne lt le gt ge logical_and logical_or logical_xor".split():
        yield op(name, x, input_tensor_a=x, input_tensor_b=x)
    shifts = "bitwise_left_shift bitwise_right_shift logical_right_shift"
    for name in f"bitwise_and bitwise_or bitwise_xor {shifts}".split():
        yield op(name, i, input_tensor_a=i, input_tensor_b=3)
    yield op("bitwise_not", i, input_tensor=i)
    yield op("div", i, input_tensor_a=i, input_tensor_b=i, rounding_mode="trunc")
    for activation in ("relu", "silu", "sigmoid", "gelu", "gelu_tanh"):
        fused = {"activations": (activation,), "input_tensor_a_activations": (activation,)}
        yield op("multiply", x._replace(memory=L1), input_tensor_a=x, input_tensor_b=x, **fused)
    yield op("gelu", x, input_tensor=x, variant="Tanh")
    yield op("clamp", x, input_tensor=x, min=float("-inf"), max=6.0)
    yield op("typecast", i, input_tensor=x)
    yield op("bitcast", i, input_tensor=x)
    yield op("bitcast", x, input_tensor=i)
    yield op("where", x, predicate=x, true_value=x, false_value=0.5)


def _movement():
    x, index = tiled(4, 37), tiled(4, 9, dtype="uint32")
    yield op("full", x, shape=(4, 37), fill_value=1.5)
    yield op("fill_implicit_tile_padding", x, input_tensor=x, fill_value=float("-inf"))
    yield op("to_layout", rows(4, 37), tensor=x)
    yield op("clone", x, input=x)
    for memory in (
        L1,
        Memory("l1", "height", (8, 2), 11, (32, 352)),
        Memory("l1", "width", (8, 8), 11, (352, 32)),
        Memory("l1", "block", (4, 6), 24, (64, 96)),
        Memory("dram", "width", (6, 1), 6, (352, 64)),
    ):
        yield op("to_memory_config", tiled(352, 352, memory=memory), tensor=tiled(352, 352))
    yield op("reshape", tiled(1, 4, 37), input_tensor=x, shape=(1, 4, 37))
    yield op("reshape", tiled(37, 4, memory=L1), input_tensor=x, shape=(37, 4))
    yield op("permute", tiled(37, 4), input_tensor=x, dims=(1, 0))
    yield op("slice", tiled(2, 10), input_tensor=x, slice_start=(0, 2), slice_end=(4, 30), slice_step=(2, 3))
    yield op("concat", tiled(4, 74), tensors=[x, x], dim=1)
    yield op("pad", rows(7, 40), input_tensor=rows(4, 37), padding=((1, 2), (3, 0)), value=7.0)
    yield op("repeat", tiled(8, 37), input_tensor=x, repeat_dims=(2, 1))
    yield op("upsample", rows(1, 6, 15, 37), input_tensor=rows(1, 3, 5, 37), scale_factor=(2, 3))
    yield op("embedding", tiled(2, 19, 64), input_tensor=rows(2, 19, dtype="uint32"), weight=rows(50, 64))
    yield op("gather", tiled(4, 9), input=x, dim=1, index=index)
    for name in ("scatter", "scatter_add"):
        yield op(name, rows(4, 37), input=rows(4, 37), dim=1, index=rows(4, 9, dtype="int32"), src=rows(4, 9))


def _reductions():
    x, row = tiled(4, 37, dtype="float32"), tiled(1, 37, dtype="float32")
    for name in ("sum", "mean", "max", "min"):
        yield op(name, row, input_tensor=x, dim=(0,), keepdim=True, compute_kernel_config=PRECISE)
    yield op("argmax", rows(4, 1, dtype="uint32"), input_tensor=rows(4, 37), dim=1, keepdim=True)
    yield op("cumsum", x, input=x, dim=1)
    yield op("sort", [x, x._replace(dtype="uint32")], input_tensor=x, dim=1, descending=False, stable=True)
    yield op("softmax", x, input_tensor=x, dim=1, numeric_stable=True, compute_kernel_config=PRECISE)
    yield op("moreh_logsoftmax", tiled(4, 37), input_tensor=tiled(4, 37), dim=1)
    yield op("layer_norm", x, input_tensor=x, epsilon=1e-5, weight=row, bias=row)
    yield op("rms_norm", x, input_tensor=x, epsilon=1e-5, weight=row)


def _layers():
    a, b, product = tiled(64, 128), tiled(128, 256), tiled(64, 256)
    blocks = {"in0_block_w": 2, "out_subblock_h": 1, "out_subblock_w": 1, "per_core_M": 1, "per_core_N": 1}
    config = {"kind": "MatmulMultiCoreReuseMultiCastProgramConfig", "compute_with_storage_grid_size": (8, 2)}
    config |= {**blocks, "transpose_mcast": False}
    yield op("matmul", tiled(64, 64, dtype="float32"), input_tensor_a=a, input_tensor_b=a, transpose_b=True)
    for activation in ("relu", "silu", "sigmoid", "gelu", "gelu_tanh"):
        operands = {"input_tensor_a": a, "input_tensor_b": b, "bias": tiled(1, 256), "activation": activation}
        yield op("linear", product, **operands)
        yield op("linear", product, **operands, program_config=config, compute_kernel_config=PRECISE)
    window = {"batch_size": 1, "kernel_size": (3, 3), "stride": (1, 1), "padding": (1, 1, 1, 1)}
    image = rows(1, 1, 256, 32)
    convolution = window | {
        "input_tensor": image,
        "weight_tensor": rows(64, 32, 3, 3, memory=STAGED),
        **{"in_channels": 32, "out_channels": 64, "input_height": 16, "input_width": 16},
        **{"dilation": (1, 1), "groups": 1, "compute_config": PRECISE},
    }
    yield op("conv2d", tiled(1, 1, 256, 64), **convolution)
    yield op(
        "conv2d",
        tiled(1, 1, 256, 64, memory=Memory("l1", "height", (8, 1), 8, (32, 64))),
        **convolution,
        bias_tensor=rows(1, 1, 1, 64, memory=STAGED),
        activation="relu",
        conv_config={"shard_layout": "HEIGHT_SHARDED", "weights_dtype": "bfloat16"},
        slice_config={"slice_type": "L1Full"},
    )
    pool = window | {"input_tensor": image, "input_h": 16, "input_w": 16, "channels": 32}
    yield op("max_pool2d", tiled(1, 1, 256, 32), **pool, dilation=(1, 1))
    yield op("avg_pool2d", tiled(1, 1, 256, 32), **pool, divisor_override=9)


def experts_op(a, b, count, dtype="bfloat16", **settings):
    lists = {"sparsity": rows(1, b.shape[0]), "indices": rows(1, count, dtype="uint16")}
    result, is_each = tiled(count, a.shape[-2], b.shape[2], dtype=dtype), len(a.shape) == 3
    return op(
        "sparse_matmul", result, input_tensor_a=a, input_tensor_b=b, **lists, is_input_a_sparse=is_each, **settings
    )


def _experts():
    unconfigured = experts_op(tiled(3, 5, 64), tiled(4, 64, 96), 3)
    yield next(iter(unconfigured.candidates(WORMHOLE)))[0][0]


def _transformer():
    q, k, heads = tiled(1, 4, 64, 64), tiled(1, 2, 64, 64), {"num_heads": 4, "num_kv_heads": 2}
    split = "transformer.split_query_key_value_and_split_heads"
    yield op(split, [q, k, k], input_tensor=tiled(1, 64, 512), **heads, transpose_key=False)
    yield op("transformer.concatenate_heads", tiled(1, 64, 256), input_tensor=q)
    angles = tiled(1, 1, 64, 64)
    yield op("experimental.rotary_embedding_hf", q, input_tensor=q, cos_cache=angles, sin_cache=angles)
    cache = {"input_tensor_k": k, "input_tensor_v": k, "scale": 0.125}
    cache["program_config"] = {"compute_with_storage_grid_size": (8, 8), "q_chunk_size": 32, "k_chunk_size": 32}
    attention = "transformer.scaled_dot_product_attention"
    yield op(attention, tiled(1, 1, 64, 256), input_tensor_q=q, **cache, is_causal=True, output_concat_heads=True)

    user = Memory("l1", "height", (1, 1), 1, (32, 64))
    one_q, one_k, angles = (tiled(1, 1, count, 64, memory=user) for count in (4, 2, 1))
    yield op(
        "experimental.nlp_create_qkv_heads_decode", [one_q, one_k, one_k], input_tensor=tiled(1, 1, 1, 512), **heads
    )
    users, by_head = Memory("l1", "height", (8, 4), 32, (32, 64)), Memory("l1", "width", (4, 1), 4, (32, 64))
    every_user = {"input_tensor": tiled(1, 32, 4, 64, memory=users), "num_heads": 4}
    yield op("experimental.nlp_concat_heads_decode", tiled(1, 1, 32, 256, memory=by_head), **every_user)
    decoding = {"cos_cache": angles, "sin_cache": angles, "is_decode_mode": True}
    yield op("experimental.rotary_embedding_hf", one_q, input_tensor=one_q, **decoding)
    position = rows(1, dtype="int32")
    yield op("experimental.paged_update_cache", k, cache_tensor=k, input_tensor=one_k, update_idxs_tensor=position)
    blocks, table = tiled(4, 1, 32, 64), rows(1, 2, dtype="int32")
    yield op(
        "experimental.paged_fill_cache", blocks, cache_tensor=blocks, input_tensor=tiled(1, 1, 64, 64), page_table=table
    )
    paged = {"is_causal": True, "cur_pos_tensor": position, "page_table_tensor": rows(1, 1, dtype="int32")}
    yield op(
        "transformer.paged_scaled_dot_product_attention_decode",
        tiled(1, 1, 4, 64),
        input_tensor_q=one_q,
        **cache,
        **paged,
    )
    signs = tiled(1, 1, 32, 32, memory=user._replace(shard=(32, 32)))
    yield op("experimental.rotary_embedding_llama", one_q, input_tensor=one_q, **decoding, trans_mat=signs)
    chunk = {"is_causal": True, "page_table_tensor": rows(1, 8, dtype="int32"), "chunk_start_idx_tensor": position}
    yield op(
        "transformer.chunked_scaled_dot_product_attention",
        tiled(1, 4, 32, 64),
        input_tensor_q=tiled(1, 4, 32, 64),
        **cache,
        **chunk,
    )
    mask = tiled(1, 1, 4, 64)
    yield op(f"{attention}_decode", tiled(1, 1, 4, 64), input_tensor_q=one_q, **cache, is_causal=False, attn_mask=mask)


def kernel_op(kernel):
    inputs, outputs = (
        [tiled(*shape, dtype=dtype) for shape, dtype in side] for side in (kernel.inputs, kernel.outputs)
    )
    return op("generic_op", outputs, inputs=inputs, kernel=kernel.encoded, sources=kernel_sources(kernel))


def _kernels():
    x = KernelTensor((64, 64), "float32")
    terms = Term("tensor", (), (0, x.shape, x.shape, (0, 0), x.shape)), Term("exp_tile", (0,))
    yield kernel_op(generate(Stream(x.shape, terms, (1,)), (x,), (x,), WORMHOLE))


EVERY_CALL = [*_kernels(), *_elementwise(), *_movement(), *_reductions(), *_layers(), *_experts(), *_transformer()]
