"""Products whose weight and bias lie in bank shards, for the sweep."""

from support.ttnn_ops import PRECISE, op, tiled
from ttc.hardware.ops.matmul_configs import BankConfig, width_shards
from ttc.hardware.tensors import L1


def banked_products(chip):
    """With a padded last bank, with each number of readers that the chip has, and with several rows of tiles."""
    forms = ("bfloat16", 6, 5), ("bfloat4_b", 2, 32), ("bfloat8_b", 3, 37)
    for dtype, columns, rows in forms:
        width = 32 * (columns * chip.dram_banks - (columns > 2)) - 7
        given = {"input_tensor_a": tiled(rows, 128), "compute_kernel_config": PRECISE | {"packer_l1_acc": True}}
        product = op("matmul", tiled(rows, width), input_tensor_b=tiled(128, width), **given).product
        given["input_tensor_b"] = tiled(128, width, dtype=dtype, memory=product.bank_shards(chip))
        given["bias"] = tiled(1, width, memory=product.bank_shards(chip, 1))
        if not product.is_one_row:
            yield op("to_memory_config", given["bias"], tensor=tiled(1, width))
            yield op("linear", tiled(rows, width), **given).candidates(chip)[0][1][0]
            continue
        given["input_tensor_a"] = tiled(rows, 128, memory=width_shards(product.k, 2, chip))
        result = tiled(rows, width, memory=width_shards(product.n, 4, chip))
        for readers in product.readers(chip)[1:] or [1]:
            config = BankConfig(in0_block_w=2, per_core_M=1, per_core_N=4, num_workers_per_dram_bank=readers)
            yield op("linear", result, program_config=config, **given)
        if dtype == "bfloat4_b":  # a chip's share of a sum, and the residual stream that takes it
            del given["bias"]
            given["input_tensor_b"] = given["input_tensor_b"]._replace(shape=(128, width + 7))
            share = result._replace(shape=(rows, width + 7), dtype="bfloat8_b")
            yield op("matmul", share, program_config=config, **given)
            stream = share._replace(dtype="bfloat16")
            yield op("add", stream, input_tensor_a=stream, input_tensor_b=share._replace(memory=L1))
