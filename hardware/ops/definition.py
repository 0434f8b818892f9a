"""What the definition of a ttnn call has to say, and what it is written with."""

import enum
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from ttc.hardware import dtypes
from ttc.hardware.attributes import expressed
from ttc.hardware.costs.cost import Cost
from ttc.hardware.costs.kernel import Machine
from ttc.hardware.errors import DeviceError
from ttc.hardware.expressions import Call, Expression, Input, OpenDevice
from ttc.hardware.footprint import Scratch
from ttc.hardware.mesh import Mesh
from ttc.hardware.ops import settings
from ttc.hardware.ops.settings import DEFAULTS, ComputeConfig
from ttc.hardware.program import Declared
from ttc.hardware.targets import Chip
from ttc.hardware.tensors import DRAM, UNDEFINED, Memory, Shape, TensorSpec, has_padding, storage_fault, stored_bytes
from ttc.hardware.values.contents import Contents, scalar


class Refusal(DeviceError):
    """ttnn would refuse the call, give another result type, or compute it wrongly."""

    complaint = ""


class Kinship(enum.Enum):
    """Why a call does best with operands in the shards of its result."""

    ROWS = enum.auto()  # the cores that hold a row work on it together
    RESIDUAL = enum.auto()  # each core adds its own shard of the last operand
    LANES = enum.auto()  # each core works on its own shard alone


def like(spec: TensorSpec, shape: Shape | None = None, dtype: str = "", layout: str = "") -> TensorSpec:
    """A result is interleaved in DRAM until placement moves it."""
    return TensorSpec(spec.shape if shape is None else shape, dtype or spec.dtype, layout or spec.layout, DRAM)


class DeviceOp(Declared):
    """One function of ttnn. Its fields are that function's arguments; `memory_config` is the result's.

    A call states `infer`, `rule`, `cost` and `compute`. All else has a default that suits a plain call.
    """

    has_effects: ClassVar[bool] = False  # never merged with a twin, moved past another such op, or dropped as unused
    writes_in_place: ClassVar[bool] = False  # into its first operand, which is then its result
    padding_spoiled: ClassVar[tuple[int, ...]] = ()  # the inputs whose tile padding it overwrites for its own use
    positional: ClassVar[tuple[str, ...] | None] = None  # the arguments by position; by default the needed operands
    implied: ClassVar[tuple[str, ...]] = ("memory_config",)  # arguments that follow from the result and the device
    tuned: ClassVar[tuple[str, ...]] = ()  # the fields that `candidates` set
    consumed_by: ClassVar[tuple[str, ...]] = ()  # the fields that `consuming` sets
    takes_shards: ClassVar[bool] = False  # placement may try shards for its operands and result
    needs_shards: ClassVar[bool] = False  # it computes into its `shardings` alone, and copies to any other memory
    kinship: ClassVar[Kinship | None] = None
    semaphores: ClassVar[int] = 0  # among the tensors of L1, for as long as ttnn caches the call's program
    # What Tenstorrent's profiler calls its device program; then patterns of its other names, in lower case.
    profiled_as: ClassVar[tuple[str, ...]] = ()

    def infer(self) -> TensorSpec | Sequence[TensorSpec]:
        """The type of each result; by default that of the first operand."""
        return like(self.sources[0])

    def rule(self, chip: Chip) -> Scratch:
        """Refuses the call, through `require`, or says what it takes while it runs."""
        raise NotImplementedError

    def cost(self, machine: Machine) -> Cost:
        raise NotImplementedError

    def compute(self, *operands: Any, **unused: Any) -> Any:
        """The `Contents` of the result, or a tuple of them, from those of each operand field; None where absent."""
        raise NotImplementedError

    @property
    def shares_storage(self) -> bool:
        """Whether the result lies in the storage of the first operand."""
        return self.writes_in_place

    @property
    def reused_inputs(self) -> dict[int, int]:
        """For each result that lies in an input's storage, the position of that input."""
        return {0: 0} if self.shares_storage else {}

    @property
    def frees_input(self) -> bool:
        """Whether it frees its first input before it makes its result, which may then lie there."""
        return False

    @property
    def staged_forms(self) -> dict[int, TensorSpec]:
        """By position, the inputs that the call takes from the host and then keeps in DRAM, as it keeps them."""
        return {}

    @property
    def padding_needed(self) -> dict[int, float]:
        """By position, the inputs whose tile padding reaches the result, and what it must hold."""
        return {}

    @property
    def misaligning_inputs(self) -> list[int]:
        """The inputs in L1 for which ttnn aligns a buffer of rows, so that it misreads a later input from DRAM."""
        return []

    def padding_left(self, given: Sequence[float]) -> float:
        """What the tile padding of the results holds, from that of each input."""
        return UNDEFINED

    @property
    def keeps_nan(self) -> bool:
        """A bfloat16 that passes through the compute engine comes out as an infinity."""
        return all(value.spec.dtype != "bfloat16" for value in self.results)

    def candidates(self, chip: Chip) -> Iterable[Sequence[Sequence[Self]]]:
        """Configs to try, in groups of ladders: each ladder is one division of the work, with less and less L1.

        A later group is tried only where the earlier ones do not fit, or barely do. The rule judges each candidate.
        """
        return [[[self]]]

    def shardings(self, chip: Chip) -> Iterable[Memory]:
        """The sharded memories in which the call could leave its result at no extra cost."""
        return ()

    def arrangements(self, chip: Chip) -> Iterable[Mapping[int, Memory]]:
        """Shards that may be worth a move of the operands, by position in `specs`. Other tensors are left open."""
        alike = [at for at, spec in enumerate(self.specs) if spec.shape == self.result.shape]
        return [dict.fromkeys(alike, memory) for memory in self.shardings(chip)]

    def consuming(self, spent: Collection[int]) -> Self:
        """The call as it takes least L1 if it may destroy the inputs at these positions, which lie in L1."""
        return self

    def needed_bytes(self, index: int) -> int:
        """How much of an input no implementation could avoid reading."""
        return stored_bytes(self.sources[index])

    def link_bytes(self, mesh: Mesh) -> int:
        """What the call sends over all the links of the mesh. A byte counts once for each link that it crosses."""
        return 0

    @property
    def profiler_name(self) -> str:
        return self.profiled_as[0] if self.profiled_as else self.name.rpartition(".")[2].title().replace("_", "")

    def ttnn_arguments(self) -> dict[str, Expression]:
        inputs = map(Input, itertools.count())
        given: dict[str, Expression] = {}
        for name, (kind, hint, _) in self.arguments.items():
            value = getattr(self, name)
            if kind == "operands":
                given[name] = [next(inputs) for _ in value]
            elif value is not None:
                given[name] = next(inputs) if isinstance(value, TensorSpec) else expressed(value, hint)
        return given | {name: _IMPLIED[name](self.result) for name in self.implied}

    def expression(self) -> Call:
        """The call itself, for a device to evaluate or a script to print."""
        given, positional = self.ttnn_arguments(), self.positional
        if positional is None:
            positional = tuple(name for name in self.operand_fields if self.arguments[name].default is not None)
        return Call(self.name.removeprefix("ttnn."), tuple(map(given.pop, positional)), given)

    def scratch(self, chip: Chip) -> Scratch:
        """The call's own rule, and those that hold for every call."""
        for spec in self.specs:
            if spec.on_device and (fault := storage_fault(spec, chip)):
                raise self.refusal(f"cannot have {_describe(spec)}: {fault}")
        taken = self.rule(chip)
        if taken.circular_buffer_bytes + taken.l1_bytes > chip.l1_usable_bytes:
            raise self.refusal(
                f"needs {taken.circular_buffer_bytes:,} bytes of circular buffers and {taken.l1_bytes:,} of "
                f"temporaries in each core's L1, which has {chip.l1_usable_bytes:,}",
                "Buffers grow with a row's length: reshape the tensor to have shorter rows, or work on it in parts.",
            )
        return taken

    def evaluator(self) -> Callable[[Sequence[Contents]], Sequence[Contents]]:
        """`compute` as a function from the values of `inputs` to those of `results`."""
        fixed: list[Contents | None] = []  # stand before the inputs: absent operands, and numbers
        given = [getattr(self, name) for name in self.operand_fields]
        start = sum(not isinstance(each, tuple) for each in given)
        places: list[Any] = []
        for each in given:
            if isinstance(each, tuple):
                is_one = isinstance(each, TensorSpec)
                places.append(start if is_one else slice(start, start + len(each)))
                start += 1 if is_one else len(each)
            else:
                places.append(len(fixed))
                fixed.append(None if each is None else scalar(each, self.sources[0].dtype))

        is_padded = any(has_padding(value.spec) for value in self.results)
        packs = [value.spec.dtype == "bfloat16" and not self.keeps_nan for value in self.results]

        def evaluate(inputs: Sequence[Contents]) -> Sequence[Contents]:
            made = self.compute(*map([*fixed, *inputs].__getitem__, places))
            results: Sequence[Contents] = made if isinstance(made, tuple) else (made,)
            if any(packs):
                results = [result.packed() if is_packed else result for result, is_packed in zip(results, packs)]
            if is_padded:
                left = self.padding_left([each.padding for each in inputs])
                results = [result.padded_with(left) for result in results]
            return results

        return evaluate

    @property
    def specs(self) -> list[TensorSpec]:
        """Of the inputs, then of the results."""
        return self.sources + [value.spec for value in self.results]

    @property
    def compute_settings(self) -> ComputeConfig:
        return getattr(self, "compute_kernel_config", None) or DEFAULTS

    def refusal(self, complaint: str, remedy: str = "") -> Refusal:
        given = ", ".join(map(_describe, self.sources[:4])) + (", ..." if len(self.sources) > 4 else "")
        refusal = Refusal(f"{self.name}({given}) {complaint}", location=self.location, remedy=remedy)
        refusal.complaint = complaint
        return refusal

    def require(self, holds: object, complaint: str) -> None:
        if not holds:
            raise self.refusal(complaint)

    def require_formats(self, formats: Collection[str], *specs: TensorSpec) -> None:
        for spec in specs:
            if spec.dtype not in formats:
                raise self.refusal(f"takes {' or '.join(formats)}, not {spec.dtype}")

    def require_layout(self, layout: str, *specs: TensorSpec) -> None:
        for spec in specs:
            if spec.layout != layout:
                raise self.refusal(f"needs {spec} in {layout} layout")

    def require_interleaved(self, *specs: TensorSpec) -> None:
        for spec in specs:
            if spec.memory.is_sharded:
                raise self.refusal(f"needs {spec} interleaved, not sharded")

    def require_plain(self, formats: Collection[str], layout: str = "") -> TensorSpec:
        """All tensors are interleaved, and the result has the format and layout of the first, which is returned."""
        source, *_ = specs = self.specs
        self.require_formats(formats, source)
        self.require_formats((source.dtype,), self.result)
        self.require_layout(layout or source.layout, source, self.result)
        self.require_interleaved(*specs)
        return source

    def require_exact(self, *numbers: TensorSpec | float, as_float: bool = False) -> None:
        """Numbers beside integer tensors must reach the kernel unchanged. With `as_float`, ttnn takes float32."""
        dtype = self.result.dtype
        for number in (each for each in numbers if dtype in dtypes.INTEGERS and not isinstance(each, tuple)):
            is_whole = isinstance(number, int) or (as_float and number.is_integer())  # 3.0 picks a float kernel
            fits = is_whole and (0 if dtype == "uint32" else -(2**31)) <= number < 2**31
            if not fits or (as_float and float(np.float32(number)) != number):
                raise self.refusal(f"cannot hold {number} in {dtype}" + ", since it takes a float32" * as_float)

    def require_grid(self, grid: tuple[int, int], chip: Chip) -> None:
        if not (0 < grid[0] <= chip.grid[0] and 0 < grid[1] <= chip.grid[1]):
            raise self.refusal(f"has no {grid[0]}x{grid[1]} grid of cores")


_IMPLIED: dict[str, Callable[[TensorSpec], Expression]] = {
    "device": lambda result: OpenDevice(),
    "dtype": lambda result: settings.dtype(result.dtype),
    "layout": lambda result: settings.layout(result.layout),
    "output_layout": lambda result: settings.layout(result.layout),
    "memory_config": lambda result: settings.memory_config(result.memory),
}


def _describe(spec: TensorSpec) -> str:
    sharding = f"{spec.memory.sharding}-sharded " if spec.memory.is_sharded else ""
    return f"{spec} {spec.layout} in {sharding}{spec.memory.buffer}"
