"""Runs PyTorch's ops on tensors of the device `tt`: on the chip, but for bookkeeping and what only the CPU can do."""

import functools
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from ttc.frontends.torch import arrays
from ttc.frontends.torch.device.programs import run_program
from ttc.frontends.torch.storage import memory
from ttc.frontends.torch.storage.layouts import Layout, write_view
from ttc.frontends.torch.storage.memory import is_on_device, memory_of, on_host
from ttc.hardware.errors import CompileError

aten = torch.ops.aten
# Tokens, masks and positions grow with each token that is generated, and each new shape would be compiled.
MOST_FOR_BOOKKEEPING = 1 << 16  # elements
_DEPENDS_ON_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def _tensors(*trees: Any) -> list[Tensor]:
    return [x for x in pytree.arg_tree_leaves(*trees) if isinstance(x, Tensor)]


def _is_bookkeeping(x: Tensor) -> bool:
    if x.is_floating_point() or x.is_complex():
        return not x.dim() and (x.is_cpu or memory_of(x).is_from_host)
    return x.numel() <= MOST_FOR_BOOKKEEPING and (x.is_cpu or memory_of(x).layout.size <= MOST_FOR_BOOKKEEPING)


def _belongs_on_host(op: Any, operands: Sequence[Tensor]) -> bool:
    if torch.Tag.nondeterministic_seeded in op.tags:
        return op is not aten.native_dropout.default
    is_by_positions = op is aten.index.Tensor and all(x.dtype != torch.bool for x in operands[1:])
    if not is_by_positions and not _DEPENDS_ON_VALUES.isdisjoint(op.tags):
        return True
    return all(_is_bookkeeping(x) or not x.numel() for x in operands)


def _arguments(op: Any) -> list[tuple[str, str]]:
    return [(each.name, str(each.type)) for each in op._schema.arguments if not each.is_out]


@functools.cache
def _written(op: Any) -> list[tuple[int, str]]:
    return [(n, each.name) for n, each in enumerate(op._schema.arguments) if each.alias_info and each.is_write]


@functools.cache
def _functional(op: Any) -> Any:
    """The op that returns what this one writes in place, or to its `out`."""
    name = f"__{op._opname[3:]}" if op._opname.startswith("__i") else op._opname.removesuffix("_")
    packet = getattr(getattr(torch.ops, op.namespace), name, None)
    for other in (getattr(packet, each) for each in (packet.overloads() if packet else ())):
        is_alike = _arguments(other) == _arguments(op) and len(other._schema.returns) == len(_written(op))
        if is_alike and not other._schema.is_mutable:
            return other
    return None


def _with_tensors(op: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """A kernel gets a number where PyTorch had wrapped one as a tensor, and few ops take that back."""
    if torch._C._should_allow_numbers_as_tensors(op._opname):
        return args
    return tuple(
        torch.tensor(x, dtype=torch.result_type(_tensors(args)[0], x))
        if isinstance(x, int | float | complex) and isinstance(argument.type, torch.TensorType)
        else x
        for x, argument in zip(args, op._schema.arguments)
    )


def run(op: Any, *args: Any, **kwargs: Any) -> Any:
    """The kernel of every op that has none of its own."""
    args = _with_tensors(op, args)
    written = [args[n] if n < len(args) else kwargs.get(name) for n, name in _written(op)]
    outs = {each.name for each in op._schema.arguments if each.is_out}
    read = {name: value for name, value in kwargs.items() if name not in outs}
    function = _functional(op) if written else op
    if _belongs_on_host(function or op, _tensors(args, read)) or not all(map(is_on_device, _tensors(written))):
        return run_on_host(op, args, kwargs, _tensors(written))
    try:
        if not function:
            raise CompileError(f"'{op}' is not supported")
        results = run_program(function, args, read)
    except CompileError as error:
        results = run_on_host(op, args, kwargs, _tensors(written))  # raises PyTorch's own error for a mistake
        _announce(op, error.cause)
        return results
    if not written:
        return results
    for target, values in zip(_tensors(written), _tensors(results), strict=True):
        if outs:
            resize(target, values.shape)
        elif target.shape != values.shape or not torch.can_cast(values.dtype, target.dtype):
            return run_on_host(op, args, kwargs, _tensors(written))
        copy(target, values)
    return None if not op._schema.returns else written[0] if len(written) == 1 else tuple(written)


@functools.cache
def _announce(op: Any, cause: str) -> None:
    warnings.warn(f"ttc: {op} runs on the CPU, and its tensors are copied there and back: {cause}", stacklevel=3)


def run_on_host(op: Any, args: Sequence[Any], kwargs: dict[str, Any], written: Sequence[Tensor] = ()) -> Any:
    stand_ins = {id(x): on_host(x).clone() if x.numel() else on_host(x) for x in written if is_on_device(x)}
    originals = {id(stand_ins.get(id(x), x)): x for x in written}

    def moved(x: Any) -> Any:
        if isinstance(x, Tensor):
            return stand_ins[id(x)] if id(x) in stand_ins else on_host(x)
        return torch.device("cpu") if x.__class__ is torch.device else x

    def moved_back(x: Tensor) -> Tensor:
        return originals[id(x)] if id(x) in originals else memory.to_device(x.clone())

    results = op(*pytree.tree_map(moved, tuple(args)), **pytree.tree_map(moved, kwargs))
    for x in filter(is_on_device, written):
        copy(resize(x, stand_ins[id(x)].shape), stand_ins[id(x)])
    return pytree.tree_map_only(Tensor, moved_back, results)


def resize(x: Tensor, size: Sequence[int], memory_format: torch.memory_format | None = None) -> Tensor:
    if x.shape == tuple(size) and not memory_format:
        return x
    meta = torch.empty(size, dtype=x.dtype, device="meta", memory_format=memory_format)
    storage, layout = x.untyped_storage(), Layout.of(meta)._replace(offset=int(x.storage_offset()))
    if (needed := meta.nbytes + layout.offset * x.itemsize) > storage.nbytes():
        old, storage = storage, memory.new_storage(needed, x.dtype)
        if kept := old.nbytes() // x.itemsize:
            flat = Layout((kept,), (1,), 0, x.dtype)
            copy(memory.tensor_at(storage, flat), memory.tensor_at(old, flat))
    return memory.point_at(x, storage, layout)


def _converted(x: Tensor, like: Layout) -> Tensor:
    return x.to(like.dtype).expand(like.shape)


def copy(target: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    if not is_on_device(target):
        return target.copy_(on_host(source))
    if target.shape != source.shape:
        source.expand(target.shape)  # PyTorch's own error, if it does not broadcast
    if not target.numel():
        return target
    held, view = memory_of(target), Layout.of(target)
    if view.size > 1 and len(view.order) < sum(size > 1 for size in view.shape):
        raise RuntimeError("more than one element of the written-to tensor refers to a single memory location")
    is_whole, is_plain = view.fills(held.nbytes), not any(x.is_conj() or x.is_neg() for x in (target, source))
    is_alike = is_on_device(source) and (source.dtype, source.shape) == (target.dtype, target.shape)
    if is_whole and is_plain and is_alike and Layout.of(source) == memory_of(source).layout:
        held.share(view, memory_of(source))
        return target
    is_local = not is_on_device(source) or _is_bookkeeping(source)
    if not is_plain or (is_local and (is_whole or held.is_from_host or _is_bookkeeping(target))):
        _copy_on_host(target, on_host(source))
    elif is_whole:
        held.hold(view, memory_of(run_program(_converted, (source, view), {})).buffer)
    else:
        base = memory.base_of(target)
        held.hold(held.layout, memory_of(run_program(write_view, (base, view, source), {})).buffer)
    return target


def _copy_on_host(target: Tensor, source: Tensor) -> None:
    held, view = memory_of(target), Layout.of(target)
    source = source.conj() if target.is_conj() else source
    source = source.neg() if target.is_neg() else source
    if view.fills(held.nbytes):
        held.fill(view, arrays.to_numpy(torch.empty(source.shape, dtype=target.dtype).copy_(source)))
    else:
        whole = held.values().clone()
        view.on(whole.untyped_storage()).copy_(source)
        held.fill(held.layout, arrays.to_numpy(whole))


def fill(x: Tensor, value: Any = 0) -> Tensor:
    return copy(x, value if isinstance(value, Tensor) else torch.full((), value, dtype=x.dtype))


def batch_norm(x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, *rest: float) -> Any:
    """It updates its statistics, though its schema does not say so."""
    if mean is None:
        return run(aten._native_batch_norm_legit.no_stats, x, weight, bias, training, *rest)
    if not training:
        return run(aten._native_batch_norm_legit_no_training.default, x, weight, bias, mean, variance, *rest)
    *results, new_mean, new_variance = run(
        aten._native_batch_norm_legit_functional.default, x, weight, bias, mean, variance, training, *rest
    )
    copy(mean, new_mean)
    copy(variance, new_variance)
    return tuple(results)
