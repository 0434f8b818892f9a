"""Each kind of rule and decomposition against eager mode, with its gradient. benchmarks/torch_ops.py tries all ops."""

import pytest

from ttc.runtime.report import report

torch = pytest.importorskip("torch")
from functorch.compile import aot_function, make_boxed_func  # noqa: E402

from ttc.frontends.torch.compiled import CompiledGraph  # noqa: E402
from ttc.frontends.torch_options import Settings  # noqa: E402

F = torch.nn.functional


def assign(x, where, values):
    x = x.clone()
    x[where] = values
    return x


def attend(x, **keywords):
    return F.scaled_dot_product_attention(x, x[:, :2].flip(2), x[:, 2:] * 2, enable_gqa=True, **keywords)


def places(x):
    """Positions from 0 to 4 that are known only when the program runs."""
    return x[0, 0, :, :5].argmax(1)


# Of a tensor with the shape [2, 4, 6, 8].
CASES = {
    "promotion": lambda x: (places(x) / 2, places(x) > 1.5, (x > 0) + 1, places(x) % -3, x.bfloat16() * x[0, 0, 0, 0]),
    "arithmetic": lambda x: (x.abs() ** 1.5, 2**x, torch.rsub(x, 1, alpha=3), x.div(0.7, rounding_mode="floor")),
    "activations": lambda x: (
        F.gelu(x, approximate="tanh"),
        F.hardswish(x),
        F.elu(x),
        F.mish(x),
        F.glu(x),
        F.softplus(x),
    ),
    "views": lambda x: (x[:, 1::2, -3:].sin(), x.roll((1, -2), (2, 3)), x.unfold(3, 3, 2) * 2, x.diagonal(1, 2, 3) * 2),
    "padding": lambda x: (F.pad(x, (1, -2, 0, 3), value=2), F.pad(x, (2, 1, 1, 0), "reflect"), x.repeat(2, 1, 1, 2)),
    "slice updates": lambda x: (assign(x, (..., slice(1, 7, 3)), 0), assign(x, (1, -1), x[0, 0]), assign(x, x > 0, 1)),
    "reading": lambda x: (x[:, :, places(x) - 5], x[[1, 0], :, [2, -1]], x.gather(3, places(x).view(1, 1, 6, 1))),
    "writing": lambda x: (
        x.index_copy(2, places(x)[:1], x[:, :, :1] * 2),
        x.index_add(2, places(x), x),
        x.scatter_reduce(3, places(x).view(1, 1, 1, 6), x[:1, :1, :1, :6] * 2, "mean", include_self=False),
    ),
    "float positions": lambda x: x[0, 0, 0][(x[1, 1, 1] * 1e12).long().clamp(0, 7)],
    "embedding": lambda x: F.embedding(places(x), x[1, 1], padding_idx=2),
    "bags": lambda x: F.embedding_bag(places(x), x[1, 1], torch.arange(0, 6, 4), mode="mean", padding_idx=1),
    "other bags": lambda x: (
        F.embedding_bag(places(x), x[1, 1], torch.arange(0, 6, 4), mode="max", padding_idx=1),
        F.embedding_bag(places(x), x[1, 1], torch.arange(0, 6, 4), mode="sum", per_sample_weights=x[0, 1, 0, :6]),
    ),
    "reductions": lambda x: (x.var((1, 3)), x.norm(dim=2), *x.max(1), x.logsumexp(-1), (x > 2).any(0), x.cumsum(2)),
    "order": lambda x: (*x.round().sort(stable=True, descending=True), *x.topk(2, 1), *x.median(2), *x.cummax(3)),
    "loss": lambda x: F.cross_entropy(x[1, 1], places(x), ignore_index=1, label_smoothing=0.1),
    "norms": lambda x: (F.layer_norm(x, (6, 8), x[0, 0]), F.group_norm(x, 2), F.rms_norm(x, (8,), x[0, 0, 0])),
    "products": lambda x: (x @ x.mT, F.bilinear(x[0, 0], x[1, 0], x[:, :2].reshape(3, 8, 8))),
    "convolution": lambda x: F.conv2d(x, x[:, :2, :3, :2], x[0, 0, 0, :2], (2, 1), (1, 2), (1, 2), groups=2),
    "transposed": lambda x: F.conv_transpose1d(x[:, :, 0], x[0, :, :2, :3], x[0, 0, 0, :4], 2, 1, 1, groups=2),
    "max pools": lambda x: (*F.max_pool2d(x, 3, 2, 1, 1, True, True), F.adaptive_max_pool2d(x, (4, 3))),
    "average pools": lambda x: (F.avg_pool2d(x, 3, 2, 1, True, False), F.adaptive_avg_pool2d(x, (4, 3))),
    "resampling": lambda x: (
        F.interpolate(x, scale_factor=2),
        F.interpolate(x, (4, 5), mode="bilinear", antialias=True),
        F.interpolate(x, (7, 9), mode="bilinear", align_corners=True),
    ),
    "attention": lambda x: (attend(x, is_causal=True), attend(x, attn_mask=x[:, :1, :, :6] > 1, scale=0.3)),
    "edges": lambda x: (F.pad(x, (2, -1, 0, 3), "replicate"), F.hardshrink(x), F.softshrink(x, 0.3)),
    "weight norm": lambda x: (torch._weight_norm(x, x[:, :1, :1, :1], 0), torch._weight_norm(x, x[:1, :1, :1], 3)),
    "masked scatter": lambda x: (x.masked_scatter(x[..., :1] > 0, x.flip(0)), x.masked_scatter(x[0, 0] > 0, x * 2)),
    "grids": lambda x: (
        F.grid_sample(x, x[:, :2, :3, :2], align_corners=False),
        F.grid_sample(x, x[:, :2, :3, 2:4], "nearest", "border", True),
        F.grid_sample(x, x[:, :2, :3, 4:6], "bilinear", "reflection", False),
    ),
    "distances": lambda x: (
        torch.cdist(x[0], x[1, 0], 1),
        torch.pdist(x[0, 0]),
        F.multi_margin_loss(x[1, 1], places(x)),
    ),
    "masks beside indices": lambda x: (
        assign(x, (0, slice(None), x[0, 0, :, 0] > 0, places(x)[:1]), x[1, :, :1, 0].detach()),
        assign(
            x,
            (x[..., 0, 0] >= x[..., 0, 0].flatten().topk(6).values[-1], slice(None), places(x)),
            x[0, 0, :, :6].detach(),
        ),
        assign(x, (x[:, 0, 0, 0] == x[:, 0, 0, 0].max(), x[0, :, 0, 0] > -1), 2.0),
    ),
    "lists": lambda x: (
        *torch._foreach_addcdiv([x[0], x[1, 0]], [x[1], x[0, 0]], [x[0].exp(), x[1, 1].exp()], [0.5, 2]),
        *torch._foreach_norm(torch._foreach_maximum(torch._foreach_add([x, x[0]], [x[1], x[1]], alpha=2), 0.5)),
    ),
    "grids of levels": lambda x: (
        torch.fake_quantize_per_tensor_affine(x, 0.25, 3, 0, 7),
        torch.fake_quantize_per_channel_affine(x, torch.tensor([0.25, 0.5]), torch.tensor([1, 2]).int(), 0, -4, 4),
    ),
    "empty batch": lambda x: (
        F.max_pool2d(F.conv2d(x[:0], x[:, :, :3, :3], x[:, 0, 0, 0]), 2).sum(0),
        F.adaptive_avg_pool2d(F.interpolate(F.group_norm(x[:0], 2, x[0, :, 0, 0]), scale_factor=2), 5).sum(0),
        F.layer_norm(x[:0] @ x[0, 0].T, (6,), x[0, 0, :, 0]).softmax(-1).sum(0) + 1,
    ),
    "bits": lambda x: (x * 2, (places(x) - 2).view(torch.int32), (places(x) * 1000).view(torch.int16) + 1),
    "modes and medians": lambda x: (
        *x.round().mode(2),
        *x.where(x > -1, torch.nan).nanmedian(2),
        torch.nonzero_static(x > 2, size=20),
    ),
    "sorted places": lambda x: (x[0, 0, 0, 0].softmax(0), torch.bucketize(x, x[0, 0, 0].sort().values)),
    "volumes": lambda x: [
        F.grid_sample(x[None], x[None, :, :, :, :3], mode, padding, align_corners=mode == "nearest")
        for mode, padding in (("bilinear", "zeros"), ("nearest", "border"), ("bilinear", "reflection"))
    ],
    "matrix exponential": lambda x: torch.linalg.matrix_exp(x[0, :2, :3, :3] * 3),
    "polynomials": lambda x: (
        torch.special.erfcx(x.abs() * 5),
        torch.special.hermite_polynomial_h(x, places(x)[:, None] - 1),
        torch.special.shifted_chebyshev_polynomial_u(x, 3),
        torch.special.laguerre_polynomial_l(x, 4),
    ),
    "random numbers": lambda x: (F.dropout(x.mT, 0.3), torch.randn_like(x) + x, x[0, 0].softmax(1).multinomial(1)),
}


def ours(graph, examples):
    return make_boxed_func(CompiledGraph(graph, "main", Settings.resolve({})))


def with_gradient(function, x):
    torch.manual_seed(1)
    results = function(x := x.clone().requires_grad_())
    results = results if isinstance(results, tuple | list) else (results,)
    roots = [y for y in results if y.requires_grad]
    weights = [torch.linspace(-1, 2, y.numel()).reshape(y.shape).to(y.dtype) for y in roots]
    return *results, *torch.autograd.grad(roots, x, weights)


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_eager(programs, name):
    x = torch.randn(2, 4, 6, 8)
    for found, expected in zip(with_gradient(aot_function(CASES[name], ours), x), with_gradient(CASES[name], x)):
        margin = 0.01 * expected.abs().max().item() if expected.is_floating_point() else 0
        torch.testing.assert_close(found, expected, rtol=0, atol=margin)
    assert programs and not any(report(program)["host_ops"] for program in programs)


@pytest.mark.parametrize("size", [16, 32])
def test_fused_attention_gives_zeros_for_a_row_that_sees_nothing(programs, size):
    x, visible = torch.randn(2, 4, 6, size), torch.rand(2, 1, 6, 6) > 0.4
    visible[0, 0, 2] = False
    found = aot_function(lambda x, visible: attend(x, attn_mask=visible), ours)(x.bfloat16(), visible)
    torch.testing.assert_close(found.float(), attend(x, attn_mask=visible), rtol=0, atol=0.08)
    assert "ttnn.transformer.scaled_dot_product_attention" in report(programs[0])["ops"]


def test_linear_algebra_agrees_with_eager():
    def solve(a, b):
        lower = torch.linalg.cholesky(a)
        solved = torch.linalg.solve(a, b), torch.linalg.solve_triangular(lower, b, upper=False)
        return lower, *solved, torch.linalg.inv(a), torch.linalg.det(a), *torch.linalg.slogdet(-a)

    a, b = torch.randn(2, 5, 5), torch.randn(2, 5, 3)
    a = a @ a.mT + torch.eye(5)
    torch.testing.assert_close(tuple(aot_function(solve, ours)(a, b)), solve(a, b), rtol=1e-3, atol=1e-4)


def test_factorisations_agree_with_eager():
    def function(x):
        square, (left, values, right) = x @ x.mT + torch.eye(3), torch.linalg.svd(x, full_matrices=False)
        lower, spectrum = torch.linalg.cholesky(square), torch.linalg.eigh(square)
        triangular = *torch.linalg.lu(x), *torch.linalg.qr(x), torch.cholesky_inverse(lower)
        return left.abs(), values, right.abs(), spectrum[0], spectrum[1].abs(), torch.linalg.pinv(x), *triangular

    x = torch.randn(2, 3, 5)
    found, expected = with_gradient(aot_function(function, ours), x), with_gradient(function, x)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("order", range(1, 4))
def test_polygamma_below_zero(order):
    x = torch.tensor([-30.2, -8.478, -0.7, 0.4, 5])
    torch.testing.assert_close(
        aot_function(lambda x: x.polygamma(order), ours)(x), x.polygamma(order), rtol=1e-4, atol=0
    )


def test_seeds_give_the_draws_of_eager_mode():
    def draw(x):
        torch.manual_seed(5)
        return x.abs().multinomial(7, replacement=True), torch.normal(x.bfloat16(), x.bfloat16().abs())

    compiled, x = aot_function(draw, ours), torch.randn(4, 9)
    compiled(x)
    torch.manual_seed(5)
    torch.testing.assert_close(tuple(compiled(x)), draw(x))


def test_gradients_that_need_the_host_agree_with_eager():
    def function(x):
        determinants = torch.linalg.slogdet(x)[1], torch.det(x), torch.det(x.mT)
        return torch.linalg.solve(x[0], x[1]), *determinants, torch.linalg.inv(x), x.i0(), x.exp().digamma()

    x = torch.randn(2, 3, 3) / 2 + torch.eye(3).flip(0) * 2
    found, expected = with_gradient(aot_function(function, ours), x), with_gradient(function, x)
    torch.testing.assert_close(found, expected, rtol=0.01, atol=0.01)
