"""Applies patterns, merges twins and drops dead ops, in one sweep."""

from __future__ import annotations

import functools
import typing
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ttc.dialects.kit.graph import Block, Op, Tensor, captures
from ttc.hardware.program import LoadCached

# Takes the op that its first parameter's annotation names, and returns what replaces the op's results, or None.
# It builds new ops but erases nothing; what it built in vain is dropped.
Pattern = Callable[[Any], Tensor | Sequence[Tensor] | None]


@functools.cache
def _root(pattern: Pattern) -> Any:
    return typing.get_type_hints(pattern)["op"]


def rewrite(block: Block, patterns: Sequence[Pattern] = ()) -> None:
    """Visit each op after its operands, and each new op in turn; the first pattern that matches wins."""
    roots = [(_root(getattr(pattern, "func", getattr(pattern, "__func__", pattern))), pattern) for pattern in patterns]

    @functools.cache
    def patterns_for(kind: type[Op]) -> list[Pattern]:
        return [pattern for root, pattern in roots if issubclass(kind, root)]

    _sweep(block, patterns_for, [])
    remove_dead(block)


def _sweep(block: Block, patterns_for: Callable[..., list[Pattern]], outer: list[dict[Any, Op]]) -> None:
    seen: dict[Any, Op] = {}
    scopes = [seen, *outer]
    op = block.first
    while op:
        if op.erased:
            op = op.next
            continue
        for nested in op.blocks:
            _sweep(nested, patterns_for, [] if op.name == LoadCached.name else scopes)
        previous, key = op.previous, None
        replacement: Tensor | Sequence[Tensor] | None = None
        if not op.has_effects and not op.blocks:
            key = (op.name, op.properties, *op.operands, *[result.spec for result in op.results])
            for scope in scopes:
                if (twin := scope.get(key)) and not twin.erased:
                    replacement = twin.results
                    break
        if replacement is None and (patterns := patterns_for(type(op))):
            replacement = _first_match(op, patterns)
        if replacement is None:
            seen[key] = op
            op = op.next
            continue
        resume = previous.next if previous else block.first
        for old, new in zip(op.results, [replacement] if isinstance(replacement, Tensor) else replacement, strict=True):
            assert old.spec == new.spec, f"a pattern turned the {old.spec} of {op.name} into {new.spec}"
            old.replace(new)
        erase_with_operands(op)
        op = resume


def _first_match(op: Op, patterns: list[Pattern]) -> Tensor | Sequence[Tensor] | None:
    previous = op.previous
    with op.before():
        for pattern in patterns:
            if (replacement := pattern(op)) is not None:
                return replacement
            while op.previous and op.previous is not previous:
                op.previous.erase()
    return None


def is_dead(op: Op) -> bool:
    return not op.is_used and op.is_pure


def erase_with_operands(op: Op) -> None:
    """Erase an op, and whatever only it used."""
    pending = list(op.operands)
    op.erase()
    while pending:
        producer = pending.pop().producer
        if producer and not producer.erased and is_dead(producer):
            pending += producer.operands
            producer.erase()


def remove_dead(block: Block) -> None:
    for op in reversed(list(block)):
        if is_dead(op):
            op.erase()
        else:
            for nested in op.blocks:
                remove_dead(nested)


def sort_by_use(block: Block, order: Iterable[Op] | None = None) -> None:
    """Put the ops in `order` (by default their present one), but each after the ops that it needs."""
    terminator, placed = block.terminator, set()
    for root in block.body if order is None else order:
        pending = [root]
        while pending:
            op = pending[-1]
            needed = [*op.operands, *captures(op)] if op.blocks else op.operands
            missing = [p for value in needed if (p := value.producer) and p.block is block and p not in placed]
            if missing:
                pending += reversed(missing)
            elif pending.pop() not in placed:
                placed.add(op)
                op.move_before(terminator)
