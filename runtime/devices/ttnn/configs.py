"""A binary's specs and attributes as ttnn's own enums and config objects."""

from __future__ import annotations

import keyword
from collections.abc import Callable, Mapping
from typing import Any

from ttc.runtime.devices.ttnn.expressions import Call, Expression, Name
from ttc.runtime.errors import DeviceError, choices
from ttc.runtime.hardware.tensors import TILE_BYTES, Memory

Translator = Callable[[Any], Expression]

_ALL_FACES = 4.0  # ttnn's VecMode::RC
_EXACT = 0.0  # not the fast, rough mode


def _one_of(what: str, known: Mapping[str, Expression]) -> Translator:
    def choose(given: Any) -> Expression:
        if not isinstance(given, str) or given not in known:
            raise DeviceError(f"{given!r} is not {what}", remedy=choices(str(given), known))
        return known[given]

    return choose


def _members(enum: str, *names: str) -> dict[str, Expression]:
    return {name: Name(f"{enum}.{name}") for name in names}


def _unary(name: str, *parameters: float) -> Call:
    return Call("UnaryWithParam", (Name(f"UnaryOpType.{name}"), *parameters))


dtype = _one_of("a device format", {name: Name(name) for name in TILE_BYTES})
layout = _one_of("a layout", {"tile": Name("TILE_LAYOUT"), "row_major": Name("ROW_MAJOR_LAYOUT")})
_sharding = _one_of(
    "a kind of sharding", _members("TensorMemoryLayout", "HEIGHT_SHARDED", "WIDTH_SHARDED", "BLOCK_SHARDED")
)
_buffer_type = _one_of("a memory of the device", {"dram": Name("BufferType.DRAM"), "l1": Name("BufferType.L1")})
_activation = _one_of(
    "an activation",
    {
        "relu": _unary("RELU"),
        "silu": _unary("SILU"),
        "sigmoid": _unary("SIGMOID", _ALL_FACES, _EXACT),
        "gelu": _unary("GELU", _EXACT),
        "gelu_tanh": _unary("GELU_TANH"),
    },
)
_program_class = _one_of(
    "a program config",
    {
        name: name
        for name in (
            "MatmulMultiCoreReuseProgramConfig",
            "MatmulMultiCoreReuseMultiCastProgramConfig",
            "MatmulMultiCoreReuseMultiCast1DProgramConfig",
            "MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig",
            "SDPAProgramConfig",
        )
    },
)


def first_cores(count: int, grid: tuple[int, int]) -> Call:
    return Call("num_cores_to_corerangeset", (count, _core_coord(grid)), {"row_wise": True})


def memory_config(memory: Memory) -> Expression:
    buffer_type = _buffer_type(memory.buffer)
    if not memory.is_sharded:
        return Name(f"{memory.buffer.upper()}_MEMORY_CONFIG")
    cores = first_cores(memory.cores, memory.grid)
    shards = Call("ShardSpec", (cores, list(memory.shard), Name("ShardOrientation.ROW_MAJOR")))
    return Call("MemoryConfig", (_sharding(f"{memory.sharding.upper()}_SHARDED"), buffer_type, shards))


def keywords(given: Mapping[str, Any]) -> dict[str, Expression]:
    """Arguments by name. Those that ttnn does not take as plain Python values are in `_TRANSLATORS`."""
    if not isinstance(given, Mapping):
        raise DeviceError(f"{given!r} is not a config")
    for name in given:
        if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
            raise DeviceError(f"{name!r} is not the name of an argument")
    return {name: None if value is None else _TRANSLATORS.get(name, _literal)(value) for name, value in given.items()}


def _literal(value: Any) -> Expression:
    if isinstance(value, list | tuple):
        return [_literal(item) for item in value]
    for kind in (bool, int, float, str):
        if isinstance(value, kind):
            return kind(value)
    raise DeviceError(f"{value!r} is not a number, a string or a list of them")


def _core_coord(grid: Any) -> Call:
    return Call("CoreCoord", tuple(_literal(grid)))


def _mesh_coordinate(place: Any) -> Call:
    return Call("MeshCoordinate", tuple(_literal(place)))


def _config(path: str) -> Translator:
    return lambda config: Call(path, keywords=keywords(config))


def _program_config(config: Mapping[str, Any]) -> Call:
    arguments = keywords(config)
    return Call(_program_class(arguments.pop("kind", "SDPAProgramConfig")), keywords=arguments)


def _activations(names: Any) -> list[Expression]:
    return [_activation(name) for name in names]


_TRANSLATORS: dict[str, Translator] = {
    "activation": _activation,
    "fused_activation": _activation,
    "activations": _activations,
    "input_tensor_a_activations": _activations,
    "variant": _one_of("a variant of gelu", _members("GeluVariant", "Accurate", "Tanh")),
    "compute_kernel_config": _config("WormholeComputeKernelConfig"),  # Blackhole takes the same class
    "compute_config": _config("WormholeComputeKernelConfig"),
    "math_fidelity": _one_of("a math fidelity", _members("MathFidelity", "LoFi", "HiFi2", "HiFi3", "HiFi4")),
    "program_config": _program_config,
    "compute_with_storage_grid_size": _core_coord,
    "sender_coord": _mesh_coordinate,
    "receiver_coord": _mesh_coordinate,
    "topology": _one_of("a topology", _members("Topology", "Linear")),
    "conv_config": _config("Conv2dConfig"),
    "weights_dtype": dtype,
    "output_layout": layout,
    "shard_layout": _sharding,
    "applied_shard_scheme": _sharding,
    "slice_config": _config("Conv2dSliceConfig"),
    "dram_slice_config": _config("Op2DSliceConfig"),
    "slice_type": _one_of(
        "a way to slice", _members("Op2DSliceConfig.SliceTypeEnum", "L1Full", "DRAMSliceHeight", "DRAMSliceWidth")
    ),
}
