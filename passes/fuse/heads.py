"""One projection and one split for an attention's query, key and value."""

from collections.abc import Iterator, Sequence

from ttc.dialects import ttir
from ttc.dialects.kit import Block, Function, Tensor, rewrite, sort_by_use
from ttc.dialects.ttir import build
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.hardware.targets import TILE
from ttc.passes.context import PassContext
from ttc.passes.fuse.attention import absorb_into_attention
from ttc.passes.simplify import NORMAL_FORM
from ttc.passes.statics import Statics
from ttc.passes.views import View, heads_in_rows


def _projected_heads(x: Tensor) -> Tensor:
    """An attention's operand before it is normalised, rotated or cached."""
    match x:
        case ttir.Where(_, heads, ttir.Gather()):  # a write that is dropped where its position is out of range
            return _projected_heads(heads)
        case ttir.RotaryEmbedding(heads) | ttir.Norm(heads) | ttir.WriteCache(_, heads) | ttir.UpdateSlice(_, heads):
            return _projected_heads(heads)
        case ttir.Restore(cache) | ttir.Slice(ttir.Restore(cache)) | ttir.Gather(ttir.Restore(cache)):
            return _projected_heads(cache)
    return x


def _norm_after_splitting(op: ttir.Reshape | ttir.Permute) -> Tensor | None:
    """A norm of each head, as Qwen3 has between its projections and their transposes."""
    norm, keeps_rows = op.input, not isinstance(op, ttir.Permute) or op.permutation[-1] == op.rank - 1
    if not isinstance(norm, ttir.Norm) or len(norm.users) > 1 or not keeps_rows or op.shape[-1:] != norm.shape[-1:]:
        return None
    is_heads = all(isinstance(user, ttir.RotaryEmbedding | ttir.Attention | ttir.WriteCache) for user in op.users)
    return norm.clone(input=op.clone(input=norm.input)) if is_heads else None


def _columns(heads: Tensor) -> View | None:
    """The view by which `heads` are neighbouring columns of a matrix with a row for each position."""
    view, rows = heads_in_rows(heads), heads.shape[0] * heads.shape[2]
    return view if view and view.source.shape[-1:] == (view.source.size // max(rows, 1),) else None


def _join(products: Sequence[Tensor], statics: Statics) -> Tensor | None:
    """x @ wq, x @ wk, x @ wv -> x @ [wq wk wv]. The old products become slices of it."""
    linears = [
        x for x in products if isinstance(x, ttir.Matmul) and x.b.rank == 2 and not getattr(x, "activation", None)
    ]
    if len(set(linears)) != 3 or len({(x.a, x.b.dtype, x.precision, x.block) for x in linears}) != 1:
        return None
    if any(
        x.transpose_a or x.transpose_b or any(operand not in statics for operand in x.operands[1:]) for x in linears
    ):
        return None
    biases = [getattr(x, "bias", None) for x in linears]
    with linears[0].before():
        bias = None
        if dtype := max((given.dtype for given in biases if given), default=None):
            parts = [
                build.cast(given, dtype) if given else build.full(0, x.shape[-1:], dtype)
                for given, x in zip(biases, linears)
            ]
            bias = build.concat(parts, 0)
        first, weights = linears[0], build.concat([x.b for x in linears], 1)
        joined = ttir.Linear(first.a, weights, first.dtype, precision=first.precision, bias=bias)
        begin = 0
        for x in linears:
            x.replace(build.slice_along(joined, joined.rank - 1, begin, begin := begin + x.shape[-1]))
    return joined


def _split(heads: Sequence[Tensor], statics: Statics) -> Sequence[Tensor] | None:
    """Query, key and value from one op, where they are columns of one matrix or of products that can be joined."""
    (batch, count, positions, size), (_, kv_count, *_) = heads[0].shape, heads[1].shape
    if heads[1].shape != heads[2].shape or heads[1].shape != (batch, kv_count, positions, size) or count % kv_count:
        return None
    if size % TILE:
        return None
    views = [view for x in heads if x.owner is heads[0].owner and (view := _columns(x))]
    if len(views) < 3:
        return None
    sources, widths = [view.source for view in views], [x.shape[1] * size for x in heads]
    edges = [*(view.offset for view in views), sources[0].shape[-1]]
    if [x.shape[-1] for x in sources] == widths:
        source = _join(sources, statics)
    else:
        source = sources[0] if len(set(sources)) == 1 and edges == [sum(widths[:n]) for n in range(4)] else None
    return ttir.SplitHeads(build.reshape(source, (batch, positions, -1)), count, kv_count).results if source else None


def _unfused_heads(block: Block) -> Iterator[list[tuple[Tensor, Tensor]]]:
    """Three permutes of one projection, or of one input's, each with its heads: a key arrives transposed."""
    groups: dict[Tensor, list[tuple[View, Tensor, Tensor]]] = {}
    for op in list(block.walk()):
        if isinstance(op, ttir.Permute) and op.users and op.rank == 4 and op.dtype in NATIVE_FLOATS:
            with op.after():
                heads = op if _columns(op) else build.swap_last(op)
            if heads.shape[3] % TILE == 0 and (view := _columns(heads)):
                source = view.source
                origin = source.a if isinstance(source, ttir.Matmul) and source.size == op.size else source
                groups.setdefault(origin, []).append((view, op, heads))
    for group in groups.values():
        if len(group) == 3:
            yield [entry[1:] for entry in sorted(group, key=lambda entry: (entry[0].offset, -entry[1].size))]


def fuse_heads(function: Function, context: PassContext) -> None:
    block = function.block
    if not any(isinstance(op, ttir.Attention | ttir.Softmax) for op in block.walk()):
        return
    rewrite(block, (absorb_into_attention, _norm_after_splitting))
    statics, changed = Statics(function, context), False

    def replace(pairs: Sequence[tuple[Tensor, Tensor]]) -> bool:
        producer = pairs[0][0].producer
        if not producer:
            return False
        with producer.after():
            split = _split([heads for _, heads in pairs], statics) or ()
            for (old, heads), new in zip(pairs, split):
                old.replace(new if old is heads else build.swap_last(new))
        return bool(split)

    for op in [op for op in block.walk() if isinstance(op, ttir.Attention)]:
        changed |= replace([(heads, heads) for heads in map(_projected_heads, (op.query, op.key, op.value))])
    for pairs in _unfused_heads(block):
        changed |= replace(pairs)
    if changed:
        for nested in [block, *(inner for op in block.walk() for inner in op.blocks)]:
            sort_by_use(nested)
    rewrite(block, NORMAL_FORM if changed else ())


def fuse_any_concatenation(op: ttir.Reshape) -> Tensor | None:
    """[batch, heads, positions, size] to rows, after an attention that is not fused."""
    match op.input:
        case ttir.Permute(x, (0, 2, 1, 3)) if x.dtype in NATIVE_FLOATS and x.shape[3] % TILE == 0:
            return (
                build.reshape(ttir.ConcatenateHeads(x), op.shape) if op.shape[-1] == x.shape[1] * x.shape[3] else None
            )
    return None
