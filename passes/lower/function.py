"""Lowers a function op by op, with its control flow and its host ops."""

from collections.abc import Sequence

from ttc.dialects import ttcore, ttir
from ttc.dialects.kit import Block, Function, Op, Return, Tensor, rewrite
from ttc.dialects.kit.graph import located
from ttc.hardware import dtypes
from ttc.hardware.errors import CompileError
from ttc.hardware.program import Note
from ttc.passes.context import PassContext
from ttc.passes.decompose.types import needs_host
from ttc.passes.lower import caches, collectives, elementwise, images, kernels, movement, reductions, transformer  # noqa: F401  (register rules)
from ttc.passes.lower.checks import is_check, lower_check
from ttc.passes.lower.folding import on_folded_rows
from ttc.passes.lower.forms import RULES, Forms, has_few_heads, usual_form
from ttc.passes.lower.rearranging import Rearranger
from ttc.runtime import host

# Built where they are used, in the form that is needed there.
_ON_DEMAND = ttir.Full | ttir.Constant | ttir.Arange | ttcore.LoadCached | ttir.Retype


def lower_to_ttnn(function: Function, context: PassContext) -> None:
    block, forms = function.block, Forms(function, context)
    old_ops = list(block)
    with old_ops[0].before():
        _lower_block(forms, old_ops[:-1])
        with located(block.terminator.location):
            Return(tuple(_result(forms, value) for value in block.results))
    if context.level:
        Rearranger(forms).hasten_reshapes()
    for op in reversed(old_ops):
        op.erase()
    rewrite(block)
    for argument in (block.arguments[index] for index in function.donated):
        if len(argument.users) == 1 and isinstance(load := argument.users[0], ttcore.Load):
            load.update(owned=True)


def _lower_block(forms: Forms, ops: Sequence[Op]) -> None:
    rearranger = Rearranger(forms)
    for op in ops:
        if isinstance(op, _ON_DEMAND) or (isinstance(op, ttir.Reshape) and not needs_host(op)):
            continue
        with located(op.location):
            results = rearranger.fastest(op, _lower(forms, op))
        for old, new in zip(op.results, [results] if isinstance(results, Tensor) else results, strict=True):
            forms.stand_ins[old] = old.successor = new


def _lower(forms: Forms, op: Op) -> Tensor | Sequence[Tensor]:
    if isinstance(op, ttcore.While):
        initial = [forms.stored(x) if forms.is_in_blocks(x) else _carried(forms, x) for x in op.initial]
        condition, body = (_lower_region(forms, block, initial) for block in op.parts)
        return ttcore.While(tuple(initial), (condition, body), op.trip_count).results
    if isinstance(op, ttcore.Case):
        return ttcore.Case(_carried(forms, op.index), tuple(_lower_region(forms, b, ()) for b in op.branches)).results
    if isinstance(op, ttcore.Barrier):
        return _lower_barrier(forms, op)
    if is_check(op):
        lower_check(forms, op)
        return ()
    reason = needs_host(op)
    if not reason and type(op) in RULES:
        with on_folded_rows(forms, op) as folded:
            return RULES[type(op)](forms, folded)
    op.require(
        reason and (isinstance(op, ttir.CustomCall) or host.runs(op.name)),
        f"is not supported for {op.operands[0].spec if op.operands else op.results[0].spec}",
    )
    if not forms.context.host_fallback:
        raise CompileError(
            f"'{op.name}' would run on the host, as the chip has no {reason}",
            location=op.source,
            remedy="Use 32-bit types and ops that docs/ops.md lists for the device, or set host_fallback=true.",
        )
    forms.context.notes.append(Note("host", reason, op.source))
    return op.clone(forms.on_host).results


def _lower_barrier(forms: Forms, op: ttcore.Barrier) -> Sequence[Tensor]:
    """Each operand passes in the form that it has."""
    return ttcore.Barrier(tuple(forms.current(x) or _carried(forms, x) for x in op.inputs)).results


def _lower_region(forms: Forms, old: Block, carried: Sequence[Tensor]) -> Block:
    with Block.build([value.spec for value in carried]) as new:
        forms.stand_ins.update(zip(old.arguments, new.arguments))
        _lower_block(forms, old.body)
        is_body = isinstance(old.parent, ttcore.While) and old is old.parent.parts[1]
        kept = {n: x.spec for n, x in enumerate(carried) if is_body and x.dtype in dtypes.BLOCK_FLOATS}
        ttcore.Yield(
            tuple(forms.get(x, kept[n]) if n in kept else _carried(forms, x) for n, x in enumerate(old.results))
        )
    return new


def _carried(forms: Forms, value: Tensor) -> Tensor:
    if value.size == 0 or value.dtype in dtypes.HOST_ONLY:
        return forms.on_host(value)
    return forms.tiled(value) if has_few_heads(value.spec) else forms.get(value, usual_form(value.spec))


def _result(forms: Forms, value: Tensor) -> Tensor:
    stand_in = forms.stand_ins.get(value)
    made_on_host = stand_in and not stand_in.spec.on_device
    if made_on_host or value.size == 0 or (value.dtype in dtypes.HOST_ONLY and not isinstance(value, ttir.Retype)):
        return forms.on_host(value)
    return ttcore.Store(forms.get(value, usual_form(value.spec)), value.dtype, value.shape)
