import copy
import gc
import inspect
import weakref

import pytest

from ttc.hardware.errors import CompileError
from ttc.runtime.report import report

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
FUSED = {"ttnn.layer_norm", "ttnn.rms_norm", "ttnn.gelu", "ttnn.transformer.scaled_dot_product_attention"}


def on_tt(function, **options):
    return torch.compile(function, backend="tt", options=options or None)


def assert_close(found, expected, tolerance=5e-3):
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance)


@torch.no_grad()
def test_graph_breaks_and_changing_shapes_and_numbers(programs):
    layer = nn.Linear(8, 8)

    def function(x, factor):
        y = layer(x) * factor
        return (y.view(-1, 4) if y.sum() > 0 else -y) / x.shape[0]

    compiled = on_tt(function)
    inputs = [(torch.randn(rows, 8), factor) for rows, factor in [(2, 1.5), (3, -2.5), (5, 3.5), (5, -3.5)]]
    for x, factor in inputs:
        assert_close(compiled(x, factor), function(x, factor))
    count = len(programs)
    for x, factor in inputs[1:]:
        compiled(x, factor * 2)
    assert len(programs) == count and not any(report(program)["host_ops"] for program in programs)


CHANGES = {
    "in place": lambda layer: layer.weight.mul_(2),
    "through data": lambda layer: layer.weight.data[1].add_(1),
    "through numpy": lambda layer: layer.weight.detach().numpy().fill(0.5),
    "swap of data": lambda layer: setattr(layer.weight, "data", torch.randn(48, 64)),
    "new parameter": lambda layer: setattr(layer, "weight", nn.Parameter(torch.randn(48, 64) / 8)),
    "state dict": lambda layer: layer.load_state_dict(nn.Linear(64, 48).state_dict()),
}


@torch.no_grad()
def test_weights_go_up_once_and_again_when_they_change(programs, uploads):
    layer, x = nn.Linear(64, 48), torch.randn(2, 64) / 8
    compiled = on_tt(layer)
    compiled(x)
    for name, change in CHANGES.items():
        uploads.clear()
        compiled(x + 1)
        assert uploads == [x.numel()], name
        change(layer)
        assert_close(compiled(x), layer(x))
    assert len(programs) == 1


@torch.no_grad()
def test_without_comparing_weights_counted_changes_are_still_seen():
    layer, x = nn.Linear(64, 48), torch.randn(2, 64) / 8
    compiled = on_tt(layer, tt_compare_weights=False)
    for name in ("in place", "swap of data", "state dict"):
        compiled(x)
        CHANGES[name](layer)
        assert_close(compiled(x), layer(x))


@torch.no_grad()
def test_old_inputs_and_weights_leave_the_device(monkeypatch):
    from ttc.runtime.buffer import Buffer

    made, from_host = [], Buffer.from_host
    monkeypatch.setattr(Buffer, "from_host", lambda a: made.append(weakref.ref(b := from_host(a))) or b)
    compiled, data, weight = on_tt(lambda x, w: x @ w), torch.randn(6, 2, 8), nn.Parameter(torch.randn(8, 8))
    for batch in data:
        compiled(batch, weight)
    weight.data = torch.randn(8, 8)
    compiled(data[0], weight)
    gc.collect()
    assert sum(reference() is not None for reference in made) == 2


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_buffers_and_inputs_are_updated_in_place(mode):
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3, 4))
            self.register_buffer("calls", torch.zeros((), dtype=torch.long))

        def forward(self, x):
            self.calls += 1
            self.total[1:] += x.relu_()
            return self.total * self.calls

    with mode():
        eager, ours = Counter(), Counter()
        compiled = on_tt(ours)
        for step in range(3):
            x = torch.randn(4)
            y = x.clone()
            assert_close((compiled(x), x, ours.state_dict()), (eager(y), y, eager.state_dict()))
            if step == 1:
                ours.total.zero_(), eager.total.zero_()


def test_results_have_eagers_strides_and_aliases():
    def function(x):
        y = x + 1
        return y, y[1], x.t(), (x * 2).t(), torch.arange(3), x[:0] * 2

    x, compiled = torch.randn(3, 4), on_tt(function)
    found, expected = compiled(x), function(x)
    assert_close(found, expected)
    assert [y.stride() for y in found[:5]] == [y.stride() for y in expected[:5]]
    assert (found[1].data_ptr(), found[2].data_ptr()) == (found[0][1].data_ptr(), x.data_ptr())
    found[4].zero_()
    assert_close(compiled(x), expected)


def test_integers_are_exact_and_stay_on_the_device_while_they_fit(programs):
    def function(x):
        return (x * x + 7).sum(0), x.argmax(), x // 3, x % 1000

    compiled = on_tt(function)
    for values, on_host in ([3, -900], False), ([100_000, 5], True), ([-(2**40), 2**33], True), ([1, 7], False):
        count, x = len(programs), torch.tensor(values)
        assert_close(compiled(x), function(x), 0)
        assert [bool(report(program)["host_ops"]) for program in programs[count:]] in ([on_host], [])
    assert len(programs) == 3


def block(x, gain):
    heads = F.layer_norm(x, (64,), gain).view(1, 32, 2, 32).transpose(1, 2)
    y = F.scaled_dot_product_attention(heads, heads * 0.5, F.gelu(heads), is_causal=True).float()
    return (y * torch.rsqrt(y.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


@pytest.mark.parametrize(
    ("options", "fused"),
    [
        ({}, FUSED),
        ({"tt_enable_torch_fx_fusion_pass": False}, FUSED - {"ttnn.rms_norm"}),
        ({"tt_enable_composite_ops": False}, set()),
    ],
)
def test_layers_arrive_fused_unless_that_is_switched_off(programs, options, fused):
    x, gain = torch.randn(1, 32, 64), torch.rand(64)
    assert_close(on_tt(block, **options)(x.bfloat16(), gain.bfloat16()).float(), block(x, gain), 0.08)
    assert FUSED & set(report(programs[0])["ops"]) == fused


def test_attention_of_rank_3_is_fused_too(programs):
    def attend(x, mask):
        return F.scaled_dot_product_attention(x, x.mT, value=x * 2, attn_mask=mask, scale=0.1)

    x, mask = torch.randn(2, 32, 32), torch.rand(2, 32, 32) > 0.5
    assert_close(on_tt(attend)(x.bfloat16(), mask).float(), attend(x, mask), 0.08)
    assert "ttnn.transformer.scaled_dot_product_attention" in report(programs[0])["ops"]


@pytest.mark.parametrize("norm_first", [False, True])
@torch.no_grad()
def test_the_fast_path_of_an_encoder_layer(programs, norm_first):
    layer = nn.TransformerEncoderLayer(32, 2, 64, activation="gelu", batch_first=True, norm_first=norm_first).eval()
    x, padding = torch.randn(2, 6, 32), torch.arange(6) >= torch.tensor([[6], [4]])
    masks = {"src_key_padding_mask": padding} if norm_first else {"src_mask": ~torch.ones(6, 6).tril().bool()}
    assert_close(on_tt(layer)(x, **masks), layer(x, **masks))
    assert len(programs) == 1


def test_checkpointing_keeps_the_dropout_mask():
    def function(x):
        return torch.utils.checkpoint.checkpoint(lambda y: F.dropout(y.exp()), x, use_reentrant=False)

    x = torch.randn(64, requires_grad=True)
    (y := on_tt(function)(x)).sum().backward()
    assert_close(x.grad, y.detach())
    assert 0 < y.count_nonzero() < 64


@torch.no_grad()
def test_auto_shard_spreads_a_model_over_the_chips(programs):
    model, x = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 64)), torch.randn(64, 64)
    assert_close(on_tt(model, target="n300", auto_shard=True)(x), model(x))
    assert programs[0].mesh.size == 2


def test_options_reach_the_compiler_and_wrong_ones_are_named(programs):
    on_tt(torch.sin, target="p150", optimization_level=0)(torch.ones(3))
    assert (programs[0].target, programs[0].options["optimization_level"]) == ("p150", 0)
    with pytest.raises(Exception, match="unknown option 'tt_enable_composite_op'\n  Did you mean"):
        on_tt(torch.cos, tt_enable_composite_op=False)(torch.ones(3))


def test_ops_and_errors_name_the_users_line(programs):
    def function(x, refuse):
        y = x.exp()
        return torch.special.airy_ai(y) if refuse else y

    line = inspect.getsourcelines(function)[1]
    on_tt(function)(torch.ones(3), False)
    assert [op.location for op in programs[0].main.walk() if op.name == "ttnn.exp"] == [f"{__file__}:{line + 1}:1"]
    with pytest.raises(CompileError, match=rf"test_backend.py:{line + 2}:1: error: 'aten.special_airy_ai.default' is"):
        on_tt(function)(torch.ones(3), True)


def test_a_token_outside_the_table_is_an_error():
    with torch.no_grad(), pytest.raises(IndexError, match="index 10 is out of range for an embedding of 10 rows"):
        on_tt(nn.Embedding(10, 4))(torch.tensor([[3, 10]]))


def cnn():
    first = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
    model = nn.Sequential(*first, nn.Conv2d(8, 8, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(32, 4))
    return model, torch.optim.SGD, 0.02, torch.randn(8, 3, 12, 12), torch.randint(4, (8,))


def transformer():
    layer = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)  # with dropout
    model = nn.Sequential(nn.Embedding(50, 32), layer, nn.Linear(32, 50), nn.Flatten(0, 1))
    return model, torch.optim.AdamW, 3e-3, torch.randint(50, (2, 8)), torch.randint(50, (16,))


@pytest.mark.parametrize("task", [cnn, transformer])
def test_training_follows_eager(programs, task):
    model, optimizer_type, rate, x, labels = task()

    def train(model, compile):
        torch.manual_seed(1)
        run, optimizer, losses = compile(model), optimizer_type(model.parameters(), rate), []
        for _ in range(20):
            optimizer.zero_grad()
            losses.append(F.cross_entropy(run(x), labels))
            losses[-1].backward()
            optimizer.step()
        return torch.stack(losses).detach(), dict(model.named_buffers())

    (found, buffers), (expected, expected_buffers) = train(copy.deepcopy(model), on_tt), train(model, lambda m: m)
    torch.testing.assert_close(found, expected, rtol=0.02, atol=0)
    assert_close(buffers, expected_buffers, 0.02)
    assert expected[-1] < 0.7 * expected[0]
    assert [(program.name, report(program)["host_ops"]) for program in programs] == [("forward", {}), ("backward", {})]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.avg_pool2d(x[None] * 2000, 4),
        lambda x: torch.addmm(x // 999, x // 999, x // 999, alpha=4000),
        lambda x: torch._int_mm(*[(x // 4000).to(torch.int8)] * 2).long() * 2**20,
    ],
)
def test_sums_inside_an_op_count_towards_its_width(function):
    x = torch.arange(499_984, 500_000).reshape(4, 4)
    assert_close(on_tt(function)(x), function(x), 0)
