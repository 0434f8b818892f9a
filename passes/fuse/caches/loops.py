"""A loop carries a cache as the device keeps it, so that no trip arranges it again."""

from ttc.dialects import ttcore, ttir
from ttc.dialects.kit import Block, Tensor, rewrite
from ttc.dialects.kit.cloning import inline
from ttc.passes.fuse.caches.layouts import Layout


def _cancel(op: ttir.Arrange) -> Tensor | None:
    source = op.input
    return source.input if Layout(op.split, op.order).has_made(source) else None


def _carry(op: ttcore.While) -> list[Tensor] | None:
    layouts: dict[int, Layout] = {}
    for carried, result in zip(op.parts[1].arguments, op.parts[1].results):
        for user in carried.users:
            if isinstance(user, ttir.Arrange) and (layout := Layout(user.split, user.order)).has_made(result):
                layouts[carried.index] = layout
    if not layouts:
        return None

    def arranged(values: list[Tensor]) -> tuple[Tensor, ...]:
        return tuple(layouts[n].arrange(x) if n in layouts else x for n, x in enumerate(values))

    def restored(values: list[Tensor]) -> list[Tensor]:
        return [ttir.Restore(x, *layouts[n], op.initial[n].shape) if n in layouts else x for n, x in enumerate(values)]

    initial = arranged(list(op.initial))
    with Block.build([x.spec for x in initial]) as condition:
        ttcore.Yield(tuple(inline(op.parts[0], restored([*condition.arguments]))))
    with Block.build([x.spec for x in initial]) as body:
        ttcore.Yield(arranged(inline(op.parts[1], restored([*body.arguments]))))
    return restored(list(ttcore.While(initial, (condition, body), op.trip_count).results))


def carry_arranged(block: Block) -> None:
    rewrite(block, (_cancel, _carry))
