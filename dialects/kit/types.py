"""Tensor specs as MLIR types."""

import functools
import re

from ttc.hardware import dtypes
from ttc.hardware.errors import CompileError
from ttc.hardware.tensors import TILE_BYTES, Memory, TensorSpec

_ELEMENTS = {
    "i1": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{
        f"f{name}": f"float{name[0]}_{name[1:].lower()}"
        for name in (
            *("8E3M4", "8E4M3", "8E4M3FN", "8E4M3FNUZ", "8E4M3B11FNUZ", "8E5M2", "8E5M2FNUZ", "8E8M0FNU"),
            *("6E2M3FN", "6E3M2FN", "4E2M1FN"),
        )
    },
    "bf16": "bfloat16",
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
    "!ttcore.tile<32x32, bfp_bf8>": "bfloat8_b",
    "!ttcore.tile<32x32, bfp_bf4>": "bfloat4_b",
}
_SPELLINGS = {dtype: element for element, dtype in _ELEMENTS.items()}
ELEMENT_TYPES = tuple(_SPELLINGS)
_TENSOR = re.compile(r"tensor<((?:[\d?*]+x)*)(.+?)(?:, (#.+))?>")
_LAYOUT = re.compile(
    r"#ttnn\.ttnn_layout<(tile|row_major), (dram|l1|staged)"
    r"(?:, (height|width|block)_sharded, grid = (\d+)x(\d+), cores = (\d+), shard = (\d+)x(\d+))?>"
)
# A token only orders side effects, and ops run in order anyway; JAX passes an empty array for one.
TOKEN = TensorSpec((0,), "bool")


@functools.lru_cache(maxsize=1 << 14)
def type_text(spec: TensorSpec) -> str:
    body = "".join(f"{size}x" for size in spec.shape) + _SPELLINGS[spec.dtype]
    if not spec.on_device:
        return f"tensor<{body}>"
    buffer, sharding, grid, cores, shard = spec.memory
    shards = f", {sharding}_sharded, grid = {grid[0]}x{grid[1]}, cores = {cores}, shard = {shard[0]}x{shard[1]}"
    return f"tensor<{body}, #ttnn.ttnn_layout<{spec.layout}, {buffer}{shards if spec.memory.is_sharded else ''}>>"


def dynamic_shape_error(text: str, location: str = "") -> CompileError:
    remedy = "Give the shape of each input: `ttc compile --shape 4x8 --shape 8x2`, or example arguments to ttc.compile."
    return CompileError(f"{text} has a dynamic shape", location=location, remedy=remedy)


@functools.lru_cache(maxsize=1 << 14)
def parse_type(text: str) -> TensorSpec:
    if text == "!stablehlo.token":
        return TOKEN
    if not (tensor := _TENSOR.fullmatch(text)):
        raise CompileError(f"values of type {text} are not supported", remedy="Pass tensors only.")
    sizes, element, encoding = tensor.groups()
    if "?" in sizes or "*" in sizes:
        raise dynamic_shape_error(text)
    if not (dtype := _ELEMENTS.get(element.removeprefix("s"))):
        raise CompileError(f"elements of type {element} are not supported", remedy="Convert to a standard type first.")
    shape = tuple(int(size) for size in sizes.split("x")[:-1])
    if not encoding and dtype not in dtypes.BLOCK_FLOATS:
        return TensorSpec(shape, dtype)
    if not (layout := _LAYOUT.fullmatch(encoding or "")) or dtype not in TILE_BYTES:
        raise CompileError(f"{text} is not a layout that the device has")
    order, buffer, sharding, *numbers = layout.groups()
    if not sharding:
        return TensorSpec(shape, dtype, order, Memory(buffer))
    columns, rows, cores, height, width = map(int, numbers)
    return TensorSpec(shape, dtype, order, Memory(buffer, sharding, (columns, rows), cores, (height, width)))
