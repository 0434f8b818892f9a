"""Elementwise calls: each streams tiles through double buffers, and rounds its formula's value once.

Operands broadcast as in NumPy. A comparison gives 0 and 1 in its operands' format. A row of `hardware/arithmetic.py`
that has no class here is declared from the row alone.
"""

import functools
import types
from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, ClassVar, Self

import numpy as np

from ttc.hardware import dtypes, formats, shapes
from ttc.hardware.arithmetic import BINARY, FUNCTIONS, Function
from ttc.hardware.attributes import Choice
from ttc.hardware.costs.cost import Cost
from ttc.hardware.costs.kernel import Kernel, Machine, in_shards, tile_grid
from ttc.hardware.dtypes import BLOCK_FLOATS, TILE_FLOATS, is_float
from ttc.hardware.expressions import Call, Expression, Input, Name
from ttc.hardware.footprint import HALF_TILE, Scratch
from ttc.hardware.ops.definition import DeviceOp, Kinship, like
from ttc.hardware.ops.settings import Activation, Format, activation_cycles, memory_config, unary_op
from ttc.hardware.program import DECLARED, from_result
from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import TILE_BYTES, Memory, TensorSpec, ceil_div, matrix, pages
from ttc.hardware.values import formulas, quirks
from ttc.hardware.values.arrays import blockwise, compact, expand, once_each
from ttc.hardware.values.contents import Contents, scalar
from ttc.hardware.values.formulas import Formula

BROADCAST_RANK = 6
SHARD_BATCH_TILES = 8
WIDE_FORMATS = ("float32", *dtypes.INTEGERS)  # more than the matrix unit's inputs hold
_ORDERING = ("maximum", "minimum", "relu", "clamp")
_TESTS = ("eq", "ne", "lt", "le", "gt", "ge", "isfinite", "logical_not", "logical_and", "logical_or", "logical_xor")


class Elementwise(DeviceOp):
    takes_shards, kinship = True, Kinship.LANES
    profiled_as: ClassVar[tuple[str, ...]] = "Unary", "(eltwise)?(unary|binary|ternary)(ng)?"

    @property
    def function_name(self) -> str:
        return self.name.removeprefix("ttnn.")

    @property
    def function(self) -> Function:
        return FUNCTIONS[self.function_name]

    def infer(self) -> TensorSpec:
        sources = self.sources
        return like(sources[0], shapes.broadcast(self, *(spec.shape for spec in sources)))

    def shardings(self, chip: Chip) -> Iterable[Memory]:
        return [spec.memory for spec in self.sources if spec.shape == self.result.shape and spec.memory.is_sharded]

    def _streams(self, tiles: int) -> Scratch:
        result, specs = self.result, self.specs
        self.require_layout(result.layout, *specs)
        if (rank := len(result.shape)) > BROADCAST_RANK:
            outer = {((1,) * rank + spec.shape)[-rank:-BROADCAST_RANK] for spec in specs}
            self.require(len(outer) == 1, f"broadcasts only along the last {BROADCAST_RANK} dimensions")
        if sharded := [spec for spec in specs if spec.memory.is_sharded]:
            self.require_layout("tile", result)
            memory = sharded[0].memory
            alike = memory.buffer == "l1" and all(s.memory == memory and s.shape == result.shape for s in sharded)
            self.require(alike, "needs its sharded tensors to have one shape and equal L1 shards")
        widest = max(HALF_TILE if spec.dtype in BLOCK_FLOATS else TILE_BYTES[spec.dtype] for spec in specs)
        return Scratch(tiles * widest)

    def _tile_cycles(self, machine: Machine) -> float:
        return machine.constants.vector_tile_cycles + machine.vector_cycles(self.function.instructions)

    def cost(self, machine: Machine) -> Cost:
        result, inputs = self.result, self.sources
        if result.layout == "tile":
            rows, columns = tile_grid(result)
            tiles = rows * columns
        else:
            height, width = matrix(result)
            tiles = ceil_div(height * width, TILE**2)
        kernel = Kernel(machine, tiles, next((spec for spec in (result, *inputs) if in_shards(spec)), None))
        together = max(1, sum(spec.size > 1 and not kernel.is_local(spec) for spec in inputs))
        for spec in inputs:
            if spec.size == result.size or spec.layout != "tile":
                kernel.read(spec, in_flight=together)
                continue
            # A broadcast tile is fetched again for each use, unless it serves a whole row of tiles.
            height, width = (1, 1, *spec.shape)[-2:]
            fetched = kernel.cores if spec.size == 1 else tile_grid(result)[0] if width == 1 else tiles
            kernel.read(spec, (max(fetched, pages(spec)[0]), TILE_BYTES[spec.dtype]), together)
            if (height, width) != (1, 1, *result.shape)[-2:]:
                kernel.reader += fetched * kernel.share * machine.constants.broadcast_cycles
        kernel.compute = kernel.steps * self._tile_cycles(machine)
        kernel.write(result)
        return kernel.finish(result.size)

    @property
    def keeps_nan(self) -> bool:
        """Whether it gives a NaN wherever a kernel of ours would."""
        if self.function_name in _ORDERING:
            return not is_float(self.result.dtype)
        return self.function_name in _TESTS or all(spec.dtype != "bfloat16" for spec in self.specs)

    def _as_in_library(self, name: str) -> Formula:
        table = quirks.IN_BFLOAT16 if self.sources[0].dtype == "bfloat16" else quirks.LIBRARY
        return table.get(name) or FUNCTIONS[name].formula

    @functools.cached_property
    def formula(self) -> Formula:
        return self._as_in_library(self.function_name)

    def _apply(self, operands: Sequence[np.ndarray]) -> Contents:
        formula, result, operands = self.formula, self.result, [compact(operand) for operand in operands]
        fresh = formula(*operands, order="C") if isinstance(formula, np.ufunc) else blockwise(formula, operands)
        if fresh.dtype == bool:  # every format holds 0 and 1
            return Contents(expand(np.asarray(fresh, dtypes.carrier(result.dtype)), result.shape), is_flushed=True)
        return Contents.computed(fresh, result)


class Unary(Elementwise):
    input_tensor: TensorSpec

    def rule(self, chip: Chip) -> Scratch:
        self.require_formats(self.function.formats, self.input_tensor)
        self.require_formats((self.input_tensor.dtype,), self.result)
        return self._streams(tiles=4)

    def compute(self, x: Contents) -> Contents:
        return self._apply([x.numbers])


class Abs(Unary, name="ttnn.abs"):
    def compute(self, x: Contents) -> Contents:
        """Only the sign bit changes, so nothing is flushed."""
        return Contents.moved(once_each(self.formula, x.array), self.result, x)


class Neg(Unary, name="ttnn.neg"):
    compute = Abs.compute


class Gelu(Unary, name="ttnn.gelu"):
    variant: Annotated[str, Choice.of_enum("a variant of gelu", "GeluVariant", "Accurate", "Tanh")] = "Accurate"

    @property
    def function_name(self) -> str:
        return "gelu_tanh" if self.variant == "Tanh" else "gelu"


class Clamp(Unary, name="ttnn.clamp"):
    min: float
    max: float

    def rule(self, chip: Chip) -> Scratch:
        self.require_exact(self.min, self.max)
        return super().rule(chip)

    @functools.cached_property
    def formula(self) -> Formula:
        low, high = (scalar(bound, self.result.dtype).numbers for bound in (self.min, self.max))
        return functools.partial(self._as_in_library("clamp"), low=low, high=high)


class Typecast(Unary, name="ttnn.typecast"):
    """Floats become integers by truncation; what is out of range is not defined."""

    dtype: Format = from_result()
    positional, profiled_as = ("input_tensor", "dtype"), ("Typecast",)

    @property
    def function(self) -> Function:
        return Function(np.asarray, 6)

    def infer(self) -> TensorSpec:
        return like(self.input_tensor, dtype=self.dtype)

    def rule(self, chip: Chip) -> Scratch:
        source, result = self.input_tensor.memory, self.result.memory
        self.require(
            source == result or not (source.is_sharded or result.is_sharded), "cannot change a tensor's shards"
        )
        self.require(self.dtype != "uint16" or not dtypes.is_float(self.input_tensor.dtype), "rounds to uint16")
        return self._streams(tiles=4)

    def compute(self, x: Contents) -> Contents:
        if self.input_tensor.dtype == self.dtype:
            return x
        if (self.input_tensor.dtype, self.dtype) == ("bfloat16", "float32"):
            return x.packed()
        fresh = compact(x.numbers).astype(dtypes.carrier(self.dtype), order="C")
        return Contents(expand(formats.computed(fresh, self.dtype, is_cast=True), self.result.shape), is_flushed=True)


class Bitcast(Typecast, name="ttnn.bitcast"):
    profiled_as = ("Unary",)

    @property
    def function(self) -> Function:
        return Function(np.asarray, 2)

    def rule(self, chip: Chip) -> Scratch:
        source = self.input_tensor.dtype
        is_as_wide = source not in BLOCK_FLOATS and TILE_BYTES[source] == TILE_BYTES[self.dtype]
        self.require(is_as_wide, "needs two formats of one width")  # ttnn does not check this
        return self._streams(tiles=4)

    def expression(self) -> Call:
        if self.dtype != "float32":
            return super().expression()
        # ttnn.bitcast unpacks an integer as a float of 19 bits, and loses the rest. This cast, from float32 to
        # float32, leaves the integer's bits alone and only sets the format of the result.
        cast = unary_op("TYPECAST", Name("float32.value"), Name("float32.value"))
        return Call("unary_chain", (Input(0), [cast]), {"memory_config": memory_config(self.result.memory)})

    def compute(self, x: Contents) -> Contents:
        return Contents(once_each(self._reinterpret, x.array))

    def _reinterpret(self, values: np.ndarray) -> np.ndarray:
        word: np.ndarray = formulas.bits(values).astype(np.uint32, copy=False)
        carrier = dtypes.carrier(self.dtype)
        if self.input_tensor.dtype == "bfloat16":
            word = word >> 16
        if self.dtype == "bfloat16":
            word = word << 16
        return word.view(carrier) if carrier.itemsize == word.itemsize else word.astype(carrier)


class Binary(Elementwise):
    input_tensor_a: TensorSpec
    input_tensor_b: TensorSpec | float
    mixes_floats: ClassVar[bool] = False

    @property
    def profiler_name(self) -> str:
        return "BinaryNg" if len(self.sources) > 1 else "Unary"

    def rule(self, chip: Chip) -> Scratch:
        dtype = self.input_tensor_a.dtype
        self.require_formats(self.function.formats, self.input_tensor_a)
        self.require_formats(TILE_FLOATS if is_float(dtype) and self.mixes_floats else (dtype,), *self.sources[1:])
        self.require_formats((dtype,), self.result)
        self.require_exact(self.input_tensor_b)
        # Two tiles for each operand, for the result and for a broadcast row, and one for each operand's activation.
        batch = SHARD_BATCH_TILES if self.result.memory.is_sharded else 1
        return self._streams(tiles=8 + self._operand_activations() * batch)

    def _operand_activations(self) -> int:
        return 2 if self.function_name.startswith("logical") else 0

    def compute(self, a: Contents, b: Contents) -> Contents:
        return self._apply([a.numbers, b.numbers.astype(a.array.dtype, copy=False)])


class Arithmetic(Binary):
    """Can apply activations to its result and to its first operand, and write its result over an operand."""

    activations: tuple[Activation, ...] | None = None
    input_tensor_a_activations: tuple[Activation, ...] | None = None
    overwrites: int | None = None  # the position of that operand
    mixes_floats, consumed_by = True, ("overwrites",)

    @property
    def reused_inputs(self) -> dict[int, int]:
        return {} if self.overwrites is None else {0: self.overwrites}

    def _can_overwrite(self, position: int) -> bool:
        sources = self.sources
        return len(sources) == 2 and position in (0, 1) and sources[position] == self.result

    def consuming(self, spent: Collection[int]) -> Self:
        chosen = filter(self._can_overwrite, spent if self.result.layout == "tile" else ())
        return self.but(overwrites=next(chosen, None))

    def ttnn_arguments(self) -> dict[str, Expression]:
        given = super().ttnn_arguments()
        if self.overwrites is not None:
            del given["overwrites"], given["memory_config"]
            given["output_tensor"] = Input(self.overwrites)
        return given

    @property
    def _fused(self) -> tuple[str, ...]:
        return (*(self.activations or ()), *(self.input_tensor_a_activations or ()))

    def rule(self, chip: Chip) -> Scratch:
        is_safe = is_float(self.input_tensor_a.dtype) or set(self._fused) <= {"relu"}
        self.require(is_safe, "would send integers through a float activation")
        fits = self.overwrites is None or self._can_overwrite(self.overwrites)
        self.require(fits, "writes only over one of two tensors, of its result's type")
        return super().rule(chip)

    def _operand_activations(self) -> int:
        return len(self.input_tensor_a_activations or ())

    def _tile_cycles(self, machine: Machine) -> float:
        is_wide = self.input_tensor_a.dtype in WIDE_FORMATS
        own = super()._tile_cycles(machine) if is_wide else machine.constants.tile_pass_cycles
        return activation_cycles(machine, self._fused) + own

    @functools.cached_property
    def formula(self) -> Formula:
        return self._with_activations if self._fused else self._as_in_library(self.function_name)

    @property
    def keeps_nan(self) -> bool:
        return super().keeps_nan and not (is_float(self.result.dtype) and "relu" in self._fused)

    def compute(self, a: Contents, b: Contents) -> Contents:
        def spread(x: Contents) -> Contents:
            """The compute engine spreads a row or a column over its tile, and packs it again."""
            is_spread = x.array.shape[-2:] != self.result.shape[-2:] and x.array.size > 1
            return x.packed() if is_spread and self.result.dtype == "bfloat16" else x

        return super().compute(spread(a), spread(b))

    def _with_activations(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        for name in self.input_tensor_a_activations or ():
            a = np.asarray(self._as_in_library(name)(a))
            if a.dtype.kind == "f":  # it passes through a circular buffer, which rounds it
                a = formats.computed(a, "float32" if self.input_tensor_a.dtype == "float32" else "bfloat16")
        value = self._as_in_library(self.function_name)(a, b)
        for name in self.activations or ():
            value = self._as_in_library(name)(value)
        return value


class Add(Arithmetic, name="ttnn.add"): ...


class Subtract(Arithmetic, name="ttnn.subtract"): ...


class Multiply(Arithmetic, name="ttnn.multiply"): ...


class Div(Binary, name="ttnn.div"):
    rounding_mode: Annotated[str, Choice("a rounding mode", {"trunc": "trunc"})] | None = None
    mixes_floats = True

    def rule(self, chip: Chip) -> Scratch:
        taken, dtype = super().rule(chip), self.input_tensor_a.dtype
        rounding = None if is_float(dtype) else "trunc"  # without it, integers give a float quotient
        self.require(self.rounding_mode == rounding, f"needs rounding_mode={rounding} for {dtype}")
        return taken

    @functools.cached_property
    def formula(self) -> Formula:
        return formulas.truncating_divide if self.rounding_mode else self._as_in_library("div")


class Atan2(Binary, name="ttnn.atan2"):
    def rule(self, chip: Chip) -> Scratch:
        self.require(len(self.sources) == 2, "takes two tensors, not a number")
        return super().rule(chip)


class Where(Elementwise, name="ttnn.where"):
    predicate: TensorSpec
    true_value: TensorSpec | float
    false_value: TensorSpec | float
    profiled_as = ("Ternary",)

    def rule(self, chip: Chip) -> Scratch:
        self.require_formats((self.result.dtype,), *self.sources)
        self.require_layout("tile", *self.specs)
        self.require(
            is_float(self.result.dtype) or len(self.sources) > 1, "would choose between two integers in float32"
        )
        self.require_exact(self.true_value, self.false_value, as_float=True)
        return self._streams(tiles=14)

    def compute(self, predicate: Contents, if_true: Contents, if_false: Contents) -> Contents:
        operands = [compact(each.array) for each in (predicate, if_true, if_false)]
        return Contents.moved(np.asarray(blockwise(self.formula, operands)), self.result, if_true, if_false)


def _call_of(name: str) -> type[Elementwise]:
    if f"ttnn.{name}" not in DECLARED:
        title = FUNCTIONS[name].op or name.title().replace("_", "").replace("1P", "1p")
        types.new_class(title, (Binary if name in BINARY else Unary,), {"name": f"ttnn.{name}"})
    return DECLARED[f"ttnn.{name}"]  # type: ignore[return-value]


CALL_OF = {name: _call_of(name) for name in FUNCTIONS if name != "gelu_tanh"}
