"""Python's integers as inputs of a program, and assignments to `.data`."""

import copy
from types import SimpleNamespace

import pytest

import ttc  # noqa: F401  (registers the device)

torch = pytest.importorskip("torch")


class Decoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("table", torch.randn(4, 16).T)
        self.register_buffer("cache", torch.zeros(16, 4))
        self.count = SimpleNamespace(tokens=2)

    def forward(self, x):
        at, device = self.count.tokens, x.device
        self.count.tokens += 1
        self.cache[at : at + 2] = x + self.table[at : at + 2] * at
        self.cache[at - 2] = self.table[-at]
        seen = torch.arange(16, device=device) <= at + 1
        more = torch.arange(at, at + 4, device=device) + torch.full((4,), at, device=device)
        return (self.cache * seen[:, None]).sum(0) / (at + 0.5) + more


@pytest.mark.parametrize("device", ["cpu", "tt"])
@torch.no_grad()
def test_a_position_needs_no_program_of_its_own(programs, device):
    eager, x = Decoder(), torch.randn(2, 4)
    model = copy.deepcopy(eager).to(device)
    compiled, counts = torch.compile(model, backend="tt"), []
    for _ in range(5):
        torch.testing.assert_close(compiled(x.to(device)).cpu(), eager(x), atol=0.02, rtol=0.01)
        counts.append(len(programs))
    assert counts[1] == counts[-1]
    assert model.count.tokens == 7


def test_an_integer_that_decides_a_shape_or_a_view_is_still_followed():
    def function(x, length, start, factor):
        return x[:length] * factor, x[start : start + 2]

    x, compiled = torch.arange(9.0), torch.compile(function, backend="tt", dynamic=True)
    for numbers in (2, 3, 4), (3, 3, 5), (3, 4, 2**40):
        torch.testing.assert_close(compiled(x, *numbers), function(x, *numbers))


@pytest.mark.parametrize("device", ["cpu", "tt"])
def test_an_assignment_to_data_leaves_the_old_memory_alone(device):
    def step(mean, x):
        mean.data = mean.data / 2 + x
        return x - mean

    mean, x = torch.ones(4).to(device), torch.arange(4.0).to(device)
    old, compiled = mean.detach(), torch.compile(step, backend="tt")
    results = [compiled(mean, x).tolist() for _ in range(2)]
    assert results == [[-0.5] * 4, [-0.25, -0.75, -1.25, -1.75]]
    assert (mean.tolist(), old.tolist()) == ([0.25, 1.75, 3.25, 4.75], [1] * 4)
