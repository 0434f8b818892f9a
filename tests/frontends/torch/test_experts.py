"""transformers' mixtures of experts read only the chosen ones."""

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from ttc.runtime.report import report  # noqa: E402


@pytest.mark.parametrize(
    ("implementation", "dtype"), [("grouped_mm", "bfloat16"), ("grouped_mm", "float32"), ("batched_mm", "bfloat16")]
)
def test_experts_and_their_gradients(implementation, dtype, programs):
    from transformers.models.mixtral.modeling_mixtral import MixtralExperts

    torch.manual_seed(0)
    config = transformers.MixtralConfig(
        hidden_size=32, intermediate_size=48, num_local_experts=8, experts_implementation=implementation
    )
    experts = MixtralExperts(config).to(getattr(torch, dtype))
    for weight in experts.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    inputs = (
        torch.randn(3, 32).to(weight.dtype),
        torch.tensor([[7, 0], [2, 7], [3, 1]]),
        torch.rand(3, 2).to(weight.dtype),
    )

    def outcome(model):
        result = model(*inputs)
        return result, *torch.autograd.grad(result.square().sum(), [*experts.parameters()])

    torch.set_float32_matmul_precision("medium")
    try:
        got = outcome(torch.compile(experts, backend="tt", fullgraph=True))
    finally:
        torch.set_float32_matmul_precision("highest")
    for ours, theirs in zip(got, outcome(experts)):
        assert (ours - theirs).float().norm() < 0.02 * theirs.float().norm()
    assert report(programs[0])["ops"]["ttnn.sparse_matmul"] == 2
