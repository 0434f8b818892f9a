"""Mixtures of experts, on whole tensors, and sampling."""

import math

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.tensors import round_up
from ttc.passes.legalize.sorting import top_positions
from ttc.passes.legalize.tenstorrent.plain import matmul, positions, require, swapped, uniform, within

_COLDEST = 1e-6


def sparse_matmul(
    a: Tensor,
    b: Tensor,
    sparsity: Tensor,
    *,
    is_input_a_sparse: bool = False,
    is_input_b_sparse: bool = True,
    nnz: int | None = None,
) -> Tensor:
    """`b` is [1, experts, depth, width]. All are multiplied, and those that `sparsity` leaves out give zeros."""
    rows = a if is_input_a_sparse else build.reshape(a, (*a.shape[:2], 1, 1, *a.shape[2:]))
    product = matmul(rows, b)
    chosen = build.reshape(build.not_equal(sparsity, 0), (*product.shape[:-2], 1, 1))
    return build.where(chosen, product, 0)


def dispatch(tokens: Tensor, chosen: Tensor, mapping: Tensor, *, num_devices: int, cluster_axis: int) -> list[Tensor]:
    """Each device gets every token, and which experts it chose."""
    return [build.concat([swapped(x, 0, 1)] * num_devices, 1) for x in (tokens, chosen)]


def combine(
    results: Tensor,
    chosen: Tensor,
    mapping: Tensor,
    *,
    num_devices: int,
    cluster_axis: int,
    num_experts_per_tok: int,
    output_shard_dim: int = 2,
) -> Tensor:
    """From each expert's result for each token, to those of the experts that each token chose."""
    experts, width = results.shape[0], results.shape[-1]
    chosen = build.reshape(positions(chosen), (-1, num_experts_per_tok, 1))
    count = chosen.shape[0] // num_devices
    own, chosen = (
        build.slice_along(build.reshape(results, (experts, -1, width)), 1, 0, count),
        swapped(build.slice_along(chosen, 0, 0, count), 0, 1),
    )
    found = build.where(build.equal(chosen, safe := within(chosen, experts)), ttir.Gather(own, safe, 0), 0)
    return build.reshape(found, (-1, count, 1, width) if output_shard_dim == 1 else (-1, 1, count, width))


def remap(
    scores: Tensor, mapping: Tensor, chosen: Tensor, *, reduction_size: int, num_devices: int = 1
) -> list[Tensor]:
    """The scores of the chosen experts alone, and which experts each group of tokens needs."""
    experts = scores.shape[-1]
    scores, chosen = (
        build.reshape(scores, (1, 1, -1, experts)),
        build.reshape(positions(chosen), (1, -1, chosen.shape[-1], 1)),
    )
    hits = swapped(ttir.Max(build.cast(build.equal(chosen, build.iota(experts, 3, 4)), scores.dtype), (2,)), 1, 2)
    spare = round_up(hits.shape[2], reduction_size) - hits.shape[2]
    groups = build.reshape(build.pad(hits, 0, [(0, 0), (0, 0), (0, spare), (0, 0)]), (-1, reduction_size, experts))
    return [
        build.where(build.not_equal(hits, 0), scores, 0),
        build.reshape(ttir.Max(groups, (1,)), (1, 1, -1, experts)),
    ]


def sample(
    logits: Tensor, tokens: Tensor, k: Tensor, p: Tensor, temperature: Tensor, *, seed: int | None = None
) -> Tensor:
    """One of each row's candidates, from its `k` likeliest and, of those, the fewest whose share reaches `p`."""
    require(logits.rank == 2, "takes logits of [users, candidates]")
    users, count = logits.shape
    k, p, temperature = (build.reshape(build.cast(x, "float32"), (users, 1)) for x in (k, p, temperature))
    order = top_positions(logits := build.cast(logits, "float32"), 1, count, largest=True)
    ordered = build.divide(ttir.Gather(logits, order, 1), build.maximum(temperature, _COLDEST))
    is_likely = build.or_(build.less(build.iota(count, 1, 2, "float32"), k), build.less_equal(k, 0))
    shares = ttir.Softmax(build.where(is_likely, ordered, -math.inf), 1, True)
    is_kept = build.or_(build.less(build.subtract(ttir.Cumsum(shares, 1), shares), p), build.less_equal(p, 0))
    totals = ttir.Cumsum(build.where(is_kept, shares, 0), 1)
    draw = build.multiply(uniform((users, 1), seed), build.slice_along(totals, 1, count - 1))
    place = within(ttir.Sum(build.cast(build.less(totals, draw), "float32"), (1,)), count)
    return build.reshape(ttir.Gather(positions(tokens), ttir.Gather(order, place, 1), 1), (users,))
