"""The attributes that several families of calls share, and a result's type as ttnn's objects."""

from collections.abc import Iterable
from typing import Annotated

from ttc.hardware.arithmetic import ACTIVATIONS, FUNCTIONS
from ttc.hardware.attributes import Choice, Config, Packed
from ttc.hardware.costs.constants import FIDELITY_PASSES
from ttc.hardware.costs.kernel import Machine
from ttc.hardware.costs.products import Arithmetic
from ttc.hardware.expressions import Call, Expression, Name
from ttc.hardware.tensors import TILE_BYTES, Memory
from ttc.hardware.values.matrix_unit import MatrixUnit

_ALL_FACES = 4.0  # ttnn's VecMode::RC
_EXACT, _ROUGH = 0.0, 1.0
_APPROXIMATE_EXP_INSTRUCTIONS = 4


def unary_op(name: str, *parameters: Expression) -> Call:
    return Call("UnaryWithParam", (Name(f"UnaryOpType.{name}"), *parameters))


dtype = Choice("a device format", {name: Name(name) for name in TILE_BYTES})
layout = Choice("a layout", {"tile": Name("TILE_LAYOUT"), "row_major": Name("ROW_MAJOR_LAYOUT")})
activation = Choice(
    "an activation",
    {
        "relu": unary_op("RELU"),
        "relu6": unary_op("RELU6"),
        "silu": unary_op("SILU"),
        "sigmoid": unary_op("SIGMOID", _ALL_FACES, _EXACT),
        "gelu": unary_op("GELU", _EXACT),
        "gelu_rough": unary_op("GELU", _ROUGH),
        "gelu_tanh": unary_op("GELU_TANH"),
    },
)
_sharding = Choice.of_enum(
    "a kind of sharding", "TensorMemoryLayout", "HEIGHT_SHARDED", "WIDTH_SHARDED", "BLOCK_SHARDED"
)
_buffer_type = Choice("a memory of the device", {"dram": Name("BufferType.DRAM"), "l1": Name("BufferType.L1")})
_core = Packed("CoreCoord")

Format = Annotated[str, dtype]
Layout = Annotated[str, layout]
Activation = Annotated[str, activation]
ShardLayout = Annotated[str, _sharding]
Grid = Annotated[tuple[int, int], _core]  # columns, rows


def first_cores(count: int, grid: tuple[int, int]) -> Call:
    return Call("num_cores_to_corerangeset", (count, _core(grid)), {"row_wise": True})


def memory_config(memory: Memory) -> Expression:
    buffer_type = _buffer_type(memory.buffer)
    if not memory.is_sharded:
        return Name(f"{memory.buffer.upper()}_MEMORY_CONFIG")
    cores = first_cores(memory.cores, memory.grid)
    shards = Call("ShardSpec", (cores, list(memory.shard), Name("ShardOrientation.ROW_MAJOR")))
    return Call("MemoryConfig", (_sharding(f"{memory.sharding.upper()}_SHARDED"), buffer_type, shards))


def activation_cycles(machine: Machine, names: Iterable[str | None]) -> float:
    return machine.vector_cycles(sum(ACTIVATIONS[name].instructions for name in names if name))


class ComputeConfig(Config, path="WormholeComputeKernelConfig"):  # Blackhole takes the same class
    math_fidelity: Annotated[str, Choice.of_enum("a math fidelity", "MathFidelity", *FIDELITY_PASSES)] | None = None
    math_approx_mode: bool | None = None
    fp32_dest_acc_en: bool | None = None
    packer_l1_acc: bool | None = None

    def is_wide(self, by_default: bool = False) -> bool:
        """Whether sums are kept in 32 bits."""
        return by_default if self.fp32_dest_acc_en is None else self.fp32_dest_acc_en

    def arithmetic(self, default_fidelity: str) -> Arithmetic:
        packer_adds = self == DEFAULTS if self.packer_l1_acc is None else self.packer_l1_acc
        return Arithmetic(FIDELITY_PASSES[self.math_fidelity or default_fidelity], self.is_wide(), packer_adds)

    def matrix_unit(self, result_format: str) -> MatrixUnit:
        """What is left out is as in ttnn.matmul, which goes by the result's format."""
        is_float32 = result_format == "float32"
        fidelity = self.math_fidelity or ("HiFi4" if is_float32 else "HiFi2")
        return MatrixUnit(FIDELITY_PASSES[fidelity], self.is_wide(is_float32))

    def exp_cycles(self, machine: Machine) -> float:
        is_exact = self.math_approx_mode is not None and not self.math_approx_mode
        return machine.vector_cycles(FUNCTIONS["exp"].instructions if is_exact else _APPROXIMATE_EXP_INSTRUCTIONS)


DEFAULTS = ComputeConfig()
