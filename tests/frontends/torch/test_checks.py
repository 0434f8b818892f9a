"""What eager mode raises, a compiled model raises. PYTEST_DONT_REWRITE, since Dynamo must see plain asserts."""

import pytest

from support.real_ttnn import needs_ttnn, replay
from ttc.frontends.torch import recording
from ttc.runtime.report import report

torch = pytest.importorskip("torch")
F = torch.nn.functional

TABLE = torch.arange(12.0).reshape(4, 3) / 12
ROW = -torch.ones(1, 3)


def positive(x, at):
    assert (x + at > 0).all(), "x must be positive"
    return x + 1


def put_where(x, at):
    x[x[:, 0] * 4 < at] = torch.ones(2, 3)
    return x


def guarded(x, at):
    return torch.cond(at[0] != 9, lambda: F.embedding(at, x), lambda: x[:1] * 2)


def scaled_positions(x, at):
    return x[(x[1, 0] * 4 * at).long()]


# A function of TABLE and positions; positions that it takes; positions that it does not.
CASES = {
    "assert": (positive, [1], [0]),
    "label": (F.cross_entropy, [0, 1, 2, -100], [0, 1, 2, 3]),
    "negative label": (F.nll_loss, [0, 1, 2, 2], [0, 1, 2, -1]),
    "sliced tokens": (lambda x, at: F.embedding(at[:-1] + 2, x), [1, 9], [2, 0]),
    "wide token": (lambda x, at: F.embedding(at, x), [3], [2**32]),
    "index": (lambda x, at: x[:, at], [-3], [-4]),
    "gather": (lambda x, at: x.gather(1, at[None]), [2], [-1]),
    "full cache": (lambda x, at: x.index_copy_(0, at, ROW), [3], [4]),
    "index_put": (lambda x, at: x.index_put_((at,), ROW), [-4], [4]),
    "index_add": (lambda x, at: x.index_add(0, at, ROW), [3], [-1]),
    "index_fill": (lambda x, at: x.index_fill(1, at, 7), [-1], [3]),
    "take": (torch.take, [-12], [12]),
    "one_hot": (lambda x, at: F.one_hot(at, 3) * x, [2], [3]),
    "division": (lambda x, at: x + 7 // at, [2], [0]),
    "probability": (lambda x, at: F.binary_cross_entropy(x / 2 + at / 4, x), [1], [4]),
    "mask": (put_where, [2], [3]),
    "masked_scatter": (lambda x, at: x.masked_scatter(x * 12 < at - 0.5, ROW), [3], [4]),
    "bags": (lambda x, at: F.embedding_bag(torch.arange(3), x, at), [0, 2], [0, 4]),
    "branch": (guarded, [9], [8]),
    "computed positions": (scaled_positions, [3], [4]),
    "inverse": (lambda x, at: torch.linalg.inv(torch.ones(3, 3) + at * torch.eye(3)), [1], [0]),
    "cholesky": (lambda x, at: torch.linalg.cholesky(at * torch.eye(3)), [1], [-1]),
    "solve": (lambda x, at: torch.linalg.solve_ex(at * torch.eye(4), x, check_errors=True)[0], [2], [0]),
}


@pytest.mark.parametrize(("function", "good", "bad"), CASES.values(), ids=CASES)
def test_errors_are_those_of_eager_mode(function, good, bad):
    compiled = torch.compile(function, backend="tt", fullgraph=True)
    with pytest.raises((AssertionError, IndexError, RuntimeError)) as eager:
        function(TABLE.clone(), torch.tensor(bad))
    with pytest.raises(eager.type) as ours:
        compiled(table := TABLE.clone(), torch.tensor(bad))
    assert type(ours.value).__module__.startswith("ttc.") and torch.equal(table, TABLE)
    expected = function(TABLE.clone(), torch.tensor(good))
    torch.testing.assert_close(compiled(table, torch.tensor(good)), expected, atol=0.01, rtol=0.01)


@pytest.mark.parametrize("upper", [False, True])
def test_a_factorisation_tells_where_it_failed(upper):
    matrices = torch.stack([torch.eye(3) + 1 + torch.ones(3, 3).triu(1) / 2, torch.diag(torch.tensor([1.0, 1, -1]))])
    matrices = torch.cat([matrices, torch.diag(torch.tensor([1, torch.nan, 1]))[None]])
    factors, info = torch.compile(torch.linalg.cholesky_ex, backend="tt")(matrices, upper=upper)
    assert info.tolist() == [0, 3, 2]
    torch.testing.assert_close(factors[0], torch.linalg.cholesky(matrices[0], upper=upper))


def report_of(function, *arguments, **options):
    with recording() as programs:
        torch.compile(function, backend="tt", options=options)(*arguments)
    return report(programs[0])


def test_a_proved_range_is_not_checked():
    assert not report_of(lambda x: x.gather(1, x.argmax(1, keepdim=True)) + x[x[:, 0].topk(2).indices], TABLE[:2])[
        "check_ops"
    ]


def test_positions_that_follow_from_integer_inputs_cost_the_device_nothing():
    arguments = TABLE, torch.tensor([1, 0, 1])
    checked = report_of(lambda x, mask: x[mask.cumsum(0)], *arguments, host_fallback=False)
    unchecked = report_of(lambda x, mask: torch.ops.aten._unsafe_index(x, [mask.cumsum(0)]), *arguments)
    assert checked["check_ops"] and not unchecked["check_ops"] and not checked["host_ops"]
    assert checked["estimated_us"] == unchecked["estimated_us"]


def two_checks(x, at):
    return scaled_positions(positive(x, at), at - 1) + F.embedding(at, x)


@needs_ttnn
def test_the_mock_accepts_the_flag(programs):
    torch.compile(two_checks, backend="tt")(TABLE, torch.tensor([1]))
    assert replay(programs[0]).ops


def test_the_devices_checks_share_a_flag_which_names_the_first_that_fails():
    compiled, line = torch.compile(two_checks, backend="tt"), positive.__code__.co_firstlineno + 1
    with recording() as programs, pytest.raises(AssertionError, match=f"test_checks.py:{line}:1: error: x must be"):
        compiled(TABLE - 3, torch.tensor([2]))
    with pytest.raises(IndexError, match="some index is out of range for a size of 4"):
        compiled(TABLE, torch.tensor([2]))
    assert report(programs[0])["check_ops"]["ttc.check_flag"] == 1
