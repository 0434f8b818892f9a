"""Turns a row of a profile into the op that it timed, so that the compiler's own estimate predicts it."""

import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ttc.hardware.arithmetic import FUNCTIONS
from ttc.hardware.attributes import hints_of
from ttc.hardware.costs import moves, windows
from ttc.hardware.costs.constants import FITTED, Constants
from ttc.hardware.costs.cost import Cost
from ttc.hardware.costs.kernel import Machine, in_shards, tile_grid
from ttc.hardware.ops import (
    CALLS,
    DeviceOp,
    attention,
    collectives,
    elementwise,
    heads,
    indexing,
    layouts,
    matmul_configs,
    movement,
    normalization,
    reductions,
    rotary,
)
from ttc.hardware.ops.convolution import Conv2d
from ttc.hardware.ops.matmul import Linear, Matmul
from ttc.hardware.ops.pooling import Pool2d
from ttc.hardware.ops.settings import ComputeConfig
from ttc.hardware.program import Value
from ttc.hardware.shapes import resized
from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import Shape, TensorSpec, ceil_div
from ttc.tools.measured.calls import call_of
from ttc.tools.measured.row_tensors import chip_of, inputs_of, results_of, settings_of
from ttc.tools.measured.table import Row

Price = Callable[[Machine], Cost]

_BLOCK_SETTINGS = (
    "in0_block_w",
    "per_core_M",
    "per_core_N",
    "out_subblock_h",
    "out_subblock_w",
    "out_block_h",
    "out_block_w",
)
# The library's other names for functions, and the functions that stand in for those which ttc does not call.
_FUNCTIONS = {name: name for name in (*FUNCTIONS, "typecast", "bitcast")} | {
    **{"sub": "subtract", "rsub": "subtract", "mul": "multiply", "square": "multiply", "recip": "reciprocal"},
    **dict.fromkeys(("eqz", "nez", "gtz", "ltz", "gez", "lez", "gte", "lte"), "gt"),
    **dict.fromkeys(("where_tss", "where_tst", "where_tts", "where_ttt", "ternary"), "where"),
    **dict.fromkeys(("relu_max", "relu_min", "leaky_relu", "hardtanh", "clamp_tss", "relu6"), "clamp"),
    **{"atan": "tanh", "power": "pow", "gelu_tanh": "gelu", "swish": "silu", "divide": "div"},
}


@dataclass(frozen=True)
class Sample:
    price: Price
    chip: Chip
    timed_on_host: bool

    def predicted_ns(self, constants: Constants = FITTED) -> float:
        cost = self.price(Machine(self.chip, constants))
        return cost.ns + constants.host_timer_ns if self.timed_on_host else cost.kernel_ns


@dataclass(frozen=True)
class _Call:
    row: Row
    kind: str
    chip: Chip
    inputs: list[TensorSpec]
    settings: Mapping[str, Any]

    def result(self, layout: str = "", shape: Shape = ()) -> TensorSpec:
        return results_of(self.row, self.chip, shape or self.inputs[0].shape, layout or self.inputs[0].layout)[0]

    def setting(self, name: str, default: Any) -> Any:
        value = self.settings.get(name, default)
        return value if type(value) is type(default) else default

    def op(
        self, kind: type[DeviceOp], result: TensorSpec | None = None, inputs: Sequence[Any] = (), **fields: Any
    ) -> Any:
        """With the fields that its cost needs. Further inputs are left out: a profile lists a preallocated result."""
        config = ComputeConfig(**{name: self.settings.get(name) for name in hints_of(ComputeConfig)})
        operands = dict.fromkeys(kind.operand_fields) | dict(zip(kind.operand_fields, inputs or self.inputs))
        fields |= {"compute_kernel_config": config, "compute_config": config}
        return kind.of(operands | fields | {"results": (Value(0, result or self.result()),)})

    def require_operands(self, count: int) -> None:
        if len(self.inputs) < count:
            raise self.row.refuse("input_shapes", f"{self.row['op']} takes {count} operands, with | between them.")


def _elementwise(call: _Call, kind: Any = None) -> Price | None:
    named = call.settings.get("binary_op_type") or call.settings.get("op_type") or call.kind
    function = _FUNCTIONS.get(re.sub(r".*::|_unary_sfpu$|^unary_", "", str(named)))
    inputs = call.inputs[:1] if "unary" in call.kind else call.inputs
    return call.op(CALLS[f"ttnn.{function}"], inputs=inputs).cost if function else None


def _matmul(call: _Call, kind: Any) -> Price:
    call.require_operands(2)
    a, b = call.inputs[:2]
    result, program = call.result("tile", (*a.shape[:-1], b.shape[-1])), call.setting("program", "multicast")
    # 0 where the row does not say.
    sizes: dict[str, Any] = {name: max(0, call.setting(name.lower(), 0)) for name in _BLOCK_SETTINGS}
    if "minimal" in call.kind:  # fixed blocks on the whole grid, however few rows there are
        (rows, columns), (across, down) = tile_grid(result), call.chip.grid
        given = max(1, call.setting("k_block_size", 8)), ceil_div(rows, down), ceil_div(columns, across)
        sizes = dict.fromkeys(sizes, 0) | dict(zip(sizes, given))
    if not all(list(sizes.values())[:3]):
        return call.op(Linear, result).cost
    config: matmul_configs.MatmulConfig = matmul_configs.BankConfig(**dict(list(sizes.items())[:3]))
    if "dramsharded" not in program:
        family = matmul_configs.GridConfig if "multicast" in program else matmul_configs.BatchedConfig
        config = family(compute_with_storage_grid_size=call.chip.grid, **sizes)
    activation = _FUNCTIONS.get(call.setting("op_type", ""))
    return call.op(
        Linear, result, program_config=config, activation=activation if activation in FUNCTIONS else None
    ).cost


def _slide(call: _Call, op: Any) -> Price:
    """A profile lists the programs around a sliding window singly."""
    return functools.partial(op.slide_cost, source=call.inputs[0], result=op.result)


def _conv(call: _Call, kind: Any) -> Price:
    call.require_operands(2)
    image, weights = call.inputs[:2]  # the weights are a matrix with a row for each value under the window
    side = max(1, math.isqrt(math.prod(weights.shape[:-1]) // image.shape[-1]))
    fields = {"kernel_size": call.setting("window_hw", (side, side)), "groups": max(1, call.setting("groups", 1))}
    return _slide(call, call.op(kind, call.result("tile"), in_channels=image.shape[-1], **fields))


def _pool(call: _Call, kind: Any) -> Price | None:
    window = call.setting("window_hw", ())
    return _slide(call, call.op(kind, kernel_size=window)) if window else None


def _change_layout(call: _Call, kind: Any) -> Price:
    before, after = ("tile", "row_major") if call.kind.startswith("un") else ("row_major", "tile")
    return call.op(kind, call.result(after), [call.inputs[0]._replace(layout=before)], layout=after).cost


def _permute(call: _Call, kind: Any) -> Price:
    """Profiles seldom give the order, but the shapes show whether it reaches into the tiles."""
    shape, turned = ((1, 1, 1, *spec.shape)[-4:] for spec in (call.inputs[0], call.result()))
    orders = {"cn": (1, 0, 2, 3), "wh": (0, 1, 3, 2), "hc": (0, 2, 1, 3), "cw": (0, 3, 2, 1)}
    guess = "hc" if shape[3] == turned[3] else "cw"
    if math.prod(shape[:2]) == math.prod(turned[:2]):
        guess = {shape[:1:-1]: "wh", shape[2:]: "cn"}.get(turned[2:], guess)
    dims = orders.get(call.setting("dim", ""), orders[guess])
    return _program(functools.partial(moves.permute, dims=dims), call, call.result())


def _reshape(call: _Call, kind: Any) -> Price | None:
    op = call.op(kind, shape=call.result().shape)
    return None if op.shares_storage else op.cost  # a view would not have been in a profile


def _reshard(call: _Call) -> Price:
    """A profile gives the kind of shards only, so those of the result are marked as lying elsewhere."""
    result = call.result()
    memory = result.memory._replace(grid=(result.memory.grid[0], 0)) if in_shards(result) else result.memory
    return _program(moves.copy, call, result._replace(memory=memory))


def _program(cost: Callable[..., Cost], call: _Call, result: TensorSpec) -> Price:
    return lambda machine: cost(machine, call.inputs[0], result)


def _norm(call: _Call, kind: Any) -> Price:
    is_rms = "rms" in call.setting("norm_type", call.kind)
    return call.op(normalization.RmsNorm if is_rms else normalization.LayerNorm).cost


def _dim(call: _Call, default: int) -> int:
    rank = len(call.inputs[0].shape)
    named = {"w": -1, "h": -2}.get(call.setting("dim", "").removeprefix("reduceopdim::"), default)
    return int(call.setting("dim", named)) % rank


def _reduce(call: _Call, kind: Any) -> Price:
    shape, reduced = call.inputs[0].shape, call.result().shape
    shrunk = [dim for dim, (before, after) in enumerate(zip(shape, reduced)) if after < before]
    dim = shrunk[-1] if shrunk else _dim(call, -1)
    op = call.op(kind)
    return lambda machine: op.pass_cost(machine, call.inputs[0], dim)[0]


def _argmax(call: _Call, kind: Any) -> Price:
    dim, keepdim = _dim(call, -1), call.setting("keepdim", 1)
    shape = resized(call.inputs[0].shape, dim, 1)
    result = call.result("row_major")._replace(shape=shape if keepdim else shape[:dim] + shape[dim + 1 :])
    return call.op(kind, result, dim=dim, keepdim=keepdim).cost


def _collective(call: _Call, kind: Any) -> Price | None:
    """A profile may list temporaries as results, so the result is worked out."""
    chips, source = call.setting("ring_size", 0), call.inputs[0]
    topology = "Ring" if "ring" in call.setting("topology", "") else "Linear"
    if chips < 2 or len(source.shape) != collectives.RANK or (kind, topology) == (collectives.AllReduce, "Ring"):
        return None
    dim, size = _dim(call, -1), source.shape[_dim(call, -1)]
    size = {collectives.AllGather: size * chips, collectives.ReduceScatter: ceil_div(size, chips)}.get(kind, size)
    return call.op(
        kind, source._replace(shape=resized(source.shape, dim, size)), group_size=chips, topology=topology
    ).cost


def _attention(call: _Call, kind: Any) -> Price | None:
    call.require_operands(3)
    if any(len(spec.shape) != 4 or not spec.size for spec in call.inputs[:3]):
        return None
    chunks: dict[str, Any] = {name: max(TILE, call.setting(name, TILE)) for name in ("q_chunk_size", "k_chunk_size")}
    config = attention.AttentionConfig(compute_with_storage_grid_size=call.chip.grid, **chunks)
    return call.op(kind, inputs=call.inputs[:3], program_config=config, is_causal=call.setting("is_causal", 0)).cost


def _embedding(call: _Call, kind: Any) -> Price:
    call.require_operands(2)
    return call.op(kind, call.result("row_major")).cost


def _rearranging(work: moves.Rearrangement) -> Callable[..., Price]:
    """As a single program: any change of layout around it has a row of its own."""
    return lambda call, kind: lambda machine: work(machine, call.inputs, call.result())


def _update_cache(call: _Call, kind: Any) -> Price:
    call.require_operands(2)
    cache, update = call.inputs[:2]
    if "fill" in call.kind or call.setting("op_type", "") == "fill":
        return call.op(layouts.Clone, update._replace(memory=cache.memory), [update]).cost
    return call.op(kind, inputs=[cache, update]).cost


def _gather(call: _Call, kind: Any) -> Price:
    call.require_operands(2)
    return lambda machine: indexing.visit_indices(machine, call.inputs[:2], call.result(shape=call.inputs[1].shape))


def _split_heads(call: _Call, kind: Any) -> Price:
    """Whatever results the profile lists, what is written is what was read."""
    (*leading, height, width), result = (1, 1, *call.inputs[0].shape), call.result()
    size = max(1, result.shape[-1])
    return call.op(kind, result._replace(shape=(*leading, ceil_div(width, size), height, size)), call.inputs[:1]).cost


def _plain(call: _Call, kind: Any) -> Price:
    return call.op(kind).cost


# How to read a row of each call that is read. Its definition says under which names a profile lists it.
_READERS: dict[type[DeviceOp], Callable[..., Price | None]] = {
    elementwise.Elementwise: _elementwise,
    Matmul: _matmul,
    Conv2d: _conv,
    Pool2d: _pool,
    indexing.Embedding: _embedding,
    layouts.Clone: _plain,
    layouts.ToLayout: _change_layout,
    movement.Permute: _permute,
    movement.Reshape: _reshape,
    movement.Slice: _rearranging(moves.cut),
    movement.Concat: _rearranging(moves.join),
    movement.Pad: _rearranging(moves.extend),
    normalization.Norm: _norm,
    normalization.Softmax: lambda call, kind: (
        call.op(kind, dim=_dim(call, -1), numeric_stable=call.setting("numeric_stable", 0)).cost
    ),
    reductions.Sum: _reduce,
    reductions.Cumsum: lambda call, kind: call.op(kind, dim=_dim(call, 0)).cost,
    reductions.Argmax: _argmax,
    reductions.Sort: lambda call, kind: functools.partial(call.op(kind).network_cost, padded=call.inputs[0]),
    indexing.Gather: _gather,
    heads.SplitHeadsDecode: _plain,
    heads.SplitHeads: _split_heads,
    heads.ConcatenateHeads: _plain,
    heads.ConcatenateHeadsDecode: _plain,
    rotary.RotaryEmbedding: _plain,
    heads.PagedUpdateCache: _update_cache,
    attention.Attention: _attention,
    attention.AttentionDecode: _attention,
    **dict.fromkeys(
        (collectives.AllGather, collectives.ReduceScatter, collectives.AllReduce, collectives.AllToAll), _collective
    ),
}
# Device programs that are only a part of a call.
_PARTS: dict[str, Callable[..., Price | None]] = {
    "(untilizewith)?halo(v2)?": lambda call: _program(windows.halo, call, call.result("row_major")),
    "paddedslice": lambda call: _program(windows.move_slice, call, call.result("row_major")),
    "slicewrite|(interleavedtosharded|shardedtointerleaved)partial": lambda call: _program(
        windows.move_slice, call, call.result()
    ),
    "reshard": _reshard,
    "fillpad": lambda call: functools.partial(moves.fill_padding, spec=call.inputs[0]),
}
_BY_NAME: dict[str, Callable[..., Price | None]] = _PARTS | {
    "|".join(kind.profiled_as or [kind.__name__]).lower(): functools.partial(read, kind=kind)
    for kind, read in _READERS.items()
}


def sample_of(row: Row) -> Sample | None:
    """None for an op that is not modelled. No measured column is read."""
    timed_on_host = row["timing"].lower().startswith("host")
    if row["call"]:
        return Sample(call_of(row, chip := chip_of(row)).cost, chip, timed_on_host)
    name = re.split(r"::|\.", row["op"].split()[0])[-1]
    kind = re.sub("(device)?(operation|op)$", "", re.sub("[^a-z0-9]", "", name.lower()))
    read = next((read for pattern, read in _BY_NAME.items() if re.fullmatch(pattern, kind)), None)
    read = read or (_elementwise if kind in _FUNCTIONS else None)
    if read is None:
        return None
    chip = chip_of(row)
    call = _Call(row, kind, chip, inputs_of(row, chip), settings_of(row))
    price = read(call) if call.inputs[0].size else None
    return Sample(price, chip, timed_on_host) if price else None
