"""Tensors that stay on the device `tt`, against the same code on the CPU."""

import copy
import io
import subprocess
import sys

import pytest

import ttc

torch = pytest.importorskip("torch")
F = torch.nn.functional


def numbers(*shape, device):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape))).to(device)


def views(device):
    x = numbers(4, 6, 5, device=device) + 1
    row, turned = x[1], x.transpose(0, 2)
    row[::2, 1:4].mul_(3)
    turned.add_(0.5)
    x[:, -1] = 7
    x.diagonal(0, 1, 2).neg_()
    return x, row, turned * 2, x.unfold(1, 3, 2).sum(-1), x[0, 0].expand(2, 5).exp(), x.view(torch.int32)[0, -1]


def copies(device):
    x = numbers(3, 4, device=device).abs()
    kept, deep = x.clone(), copy.deepcopy(x)
    x += x
    file = io.BytesIO()
    torch.save({"x": x, "row": x[1]}, file)
    loaded = torch.load(io.BytesIO(file.getvalue()))
    loaded["row"].zero_()
    return x, kept, deep, loaded["x"] + 1, x.bfloat16(), x.t().contiguous(), x.new_zeros(2).resize_(1)


def indexing(device):
    x, rows = numbers(5, 7, device=device) * 2, torch.tensor([4, 0, 4], device=device)
    x[rows[:2]] = torch.arange(7.0, device=device)
    big = torch.cat([rows, x.argmax(1)]) * 2**40
    return x[rows], x[x > 1], F.embedding(rows, x), big, *x.topk(2), x.sum().item(), (x > 0).nonzero()


def randomness(device):
    torch.manual_seed(3)
    return torch.randn(3, 4, device=device), torch.empty(5, device=device).uniform_(), torch.randperm(6, device=device)


def training(device):
    torch.manual_seed(0)
    layers = (
        torch.nn.Conv2d(2, 3, 3),
        torch.nn.BatchNorm2d(3),
        torch.nn.ReLU(),
        torch.nn.Flatten(),
        torch.nn.Linear(12, 4),
    )
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    model.to(device)
    for _ in range(2):
        optimizer.zero_grad()
        F.cross_entropy(model(numbers(5, 2, 4, 4, device=device)), torch.arange(5, device=device) % 4).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
    return list(model.state_dict().values())


@pytest.mark.filterwarnings("error:ttc")
@pytest.mark.parametrize("function", [views, copies, indexing, randomness, training])
def test_eager_code_gives_what_it_does_on_the_cpu(function):
    for ours, theirs in zip(function("tt"), function("cpu"), strict=True):
        if isinstance(theirs, torch.Tensor):
            assert (ours.device.type, ours.stride()) == ("tt", theirs.stride())
            ours = ours.cpu()
        torch.testing.assert_close(ours, theirs, rtol=2e-3, atol=2e-3)


def test_a_steady_step_moves_only_numbers_and_compiles_nothing():
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU(), torch.nn.Linear(64, 64)).to("tt")
    forward, optimizer = torch.compile(model, backend="tt"), torch.optim.AdamW(model.parameters(), 1e-2)
    x, losses = numbers(32, 64, device="tt"), []
    for _ in range(4):
        with ttc.counting() as count:
            optimizer.zero_grad()
            loss = forward(x).square().mean()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    assert count.runs and not count.compiled and count.bytes_to_device + count.bytes_from_device < 256
    assert losses == sorted(losses, reverse=True)


def test_a_cache_is_updated_where_it_lies_and_survives_a_failed_call():
    write = torch.compile(lambda cache, at, new: cache.index_copy_(0, at, new).sum(0), backend="tt")
    cache, new = torch.zeros(64, 64, device="tt"), torch.ones(1, 64, device="tt")
    kept = cache.clone()
    for position in 1, 5, 9:
        with ttc.counting() as count:
            total = write(cache, torch.tensor([position], device="tt"), new)
    assert count.bytes_to_device + count.bytes_from_device < 64 and total.tolist() == [3] * 64
    with pytest.raises(IndexError):
        write(cache, torch.tensor([64], device="tt"), new)
    assert (cache.sum().item(), kept.sum().item()) == (3 * 64, 0)


def test_a_graph_takes_views_and_gives_each_result_its_own_device():
    def function(turned, part, on_cpu):
        part.add_(1)
        return turned @ part, (part + on_cpu.to(part.device)).cpu(), torch.ones(2, device=part.device), turned[0]

    def outcome(function, device):
        a, b = numbers(3, 4, device=device) * 2, numbers(5, 6, 1, device=device) * 2
        return *function(a.t(), b[1:4, :, 0], torch.ones(6)), b

    got = outcome(torch.compile(function, backend="tt", fullgraph=True), "tt")
    assert [x.device.type for x in got] == ["tt", "cpu", "tt", "tt", "tt"]
    torch.testing.assert_close([x.cpu() for x in got], list(outcome(function, "cpu")), rtol=1e-4, atol=1e-4)


def test_tied_weights_stay_tied_and_autocast_narrows_products():
    model = torch.nn.Sequential(torch.nn.Embedding(8, 4), torch.nn.Linear(4, 8))
    model[1].weight = model[0].weight
    assert model.to("tt")[0].weight is model[1].weight
    with torch.autocast("tt", torch.bfloat16):
        logits = model(torch.tensor([1, 2], device="tt"))
        assert (logits.dtype, logits.softmax(-1).dtype) == (torch.bfloat16, torch.float32)
    assert model.cpu()[0].weight.is_cpu


def test_what_runs_on_the_cpu_is_announced_and_mistakes_are_pytorchs_own():
    x = numbers(3, 3, device="tt")
    with pytest.warns(UserWarning, match="airy_ai.* runs on the CPU"):
        torch.testing.assert_close(torch.special.airy_ai(x).cpu(), torch.special.airy_ai(x.cpu()))
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        x @ x[:2]
    with pytest.raises(RuntimeError, match="no device tt:1"):
        x.to("tt:1")


@pytest.mark.parametrize(
    "code",
    [
        "import ttc, torch; assert not torch.accelerator.is_available(); torch.empty(1, device='tt')",
        "import torch; torch.utils.rename_privateuse1_backend('other'); import ttc; assert not hasattr(torch, 'tt')",
        "import torch; x = torch.ones(1, requires_grad=True); x.sum().backward(); import ttc; x.to('tt').backward()",
    ],
)
def test_it_comes_in_either_order_and_takes_nobodys_place(code):
    subprocess.run([sys.executable, "-c", code], check=True)
