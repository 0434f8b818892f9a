"""Writes into caches of [users, heads, positions, size], and into pages of [pages, heads, positions, size]."""

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.passes.legalize.tenstorrent.plain import positions, require, rows_of, swapped, within
from ttc.passes.legalize.updates import Write


def _written(cache: Tensor, patch: Tensor, first_user: int, starts: dict[int, Tensor]) -> Tensor:
    require(
        0 <= first_user <= cache.shape[0] - patch.shape[0],
        f"cannot put {patch.spec} into {cache.spec} from user {first_user}",
    )
    starts = starts | {0: build.full(first_user, (), "int32")}
    return Write.at(cache, build.cast(patch, cache.dtype), starts).build()


def fill(cache: Tensor, prompt: Tensor, *, batch_offset: int = 0) -> Tensor:
    return _written(cache, prompt, batch_offset, {})


def update(cache: Tensor, rows: Tensor, position: Tensor, *, batch_offset: int = 0) -> Tensor:
    """`rows` are [users, heads, 1, size], and all go to one position."""
    require(position.size == 1 == rows.shape[2], "writes one position at a time")
    return _written(cache, rows, batch_offset, {2: within(build.reshape(position, ()), cache.shape[2])})


def _into_pages(pages: Tensor, rows: Tensor, tables: Tensor, places: Tensor) -> Tensor:
    """`rows` are [users, count, heads, size], and `places` their positions in each user's sequence.

    A negative place is that of an idle user, whose rows go to a spare one that is cut off again.
    """
    count, heads, length, size = pages.shape
    page = ttir.Gather(positions(tables), within(build.divide(places, length), tables.shape[1]), 1)
    first = build.add(
        build.multiply(within(page, count), heads * length), build.elementwise(ttir.Remainder, places, length)
    )
    index = build.add(build.reshape(first, (*first.shape, 1)), build.iota(heads, 2, 3, step=length))
    total = count * heads * length
    index = build.where(build.reshape(build.less(places, 0), (*places.shape, 1)), total, index)
    given = build.reshape(build.cast(build.slice_along(rows, 2, 0, heads), pages.dtype), (-1, size))
    spare = build.pad(build.reshape(pages, (total, size)), 0, [(0, 1), (0, 0)])
    written = ttir.Scatter(spare, build.reshape(index, (-1, 1)), given, 0)
    return build.reshape(build.slice_along(written, 0, 0, total), pages.shape)


def update_pages(
    pages: Tensor, rows: Tensor, places: Tensor, page_table: Tensor | None = None, *, share_cache: bool = False
) -> Tensor:
    """`rows` are [1, users, heads, size]. Without a table, each user has the page of that number."""
    require(not share_cache, "cannot share one cache among its users")
    users = rows.shape[1]
    places = build.broadcast(build.reshape(positions(places), (-1, 1)), (users, 1))
    return _into_pages(pages, swapped(rows, 0, 1), page_table or build.iota(users, 0, 2), places)


def fill_pages(pages: Tensor, prompts: Tensor, page_table: Tensor, users: Tensor | None = None) -> Tensor:
    count, length = prompts.shape[0], prompts.shape[2]
    tables = (
        rows_of(page_table, build.reshape(users, (count,))) if users else build.slice_along(page_table, 0, 0, count)
    )
    return _into_pages(
        pages, swapped(prompts, 1, 2), tables, build.broadcast(build.iota(length, 1, 2), (count, length))
    )
