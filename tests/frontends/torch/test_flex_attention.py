"""flex_attention, against the same scores and masks written out."""

import pytest

from support.block_programs import at_any_size

torch = pytest.importorskip("torch")

from torch.nn.attention.flex_attention import AuxRequest, BlockMask, create_block_mask, flex_attention  # noqa: E402

SIDE = 96
ROWS, COLUMNS = torch.arange(SIDE)[:, None], torch.arange(SIDE)


def heads(key_heads=2):
    return [torch.randn(2, count, SIDE, 32) for count in (2, key_heads, key_heads)]


def written_out(q, k, v, visible, change=lambda scores: scores):
    scores = change(q @ k.mT / 32**0.5).masked_fill(~visible, -torch.inf)
    return torch._safe_softmax(scores, -1) @ v, scores.logsumexp(-1)


def close(found, expected, tolerance=1e-4):
    torch.testing.assert_close([x.cpu().float() for x in found], list(expected), atol=tolerance, rtol=tolerance)


def in_window(batch, head, row, column):
    return (row >= column) & (row - column < 40) & (row != 5)


def test_gradients_on_the_device_come_from_kernels(programs):
    def attend(q, k, v, slopes, mask):
        def capped(score, batch, head, row, column):
            return 5 * torch.tanh(score / 5) + slopes[head] * (column - row)

        return flex_attention(q, k, v, capped, mask, enable_gqa=True)

    given, slopes = [x.bfloat16().float().requires_grad_() for x in heads(1)], torch.tensor([0.1, 0.02])
    on_device = [x.detach().bfloat16().to("tt").requires_grad_() for x in given]
    mask = create_block_mask(in_window, None, None, SIDE, SIDE, "cpu", BLOCK_SIZE=32).to("tt")
    with at_any_size():
        result = torch.compile(attend, backend="tt", fullgraph=True)(*on_device, slopes.to("tt"), mask)
        gradients = torch.autograd.grad(result, on_device, result)
    made = [value.spec.shape for program in programs for op in program.main.walk() for value in op.results]
    assert len(made) > 4 and (2, 2, SIDE, SIDE) not in made and (4, SIDE, SIDE) not in made
    expected, _ = written_out(
        *given,
        in_window(0, 0, ROWS, COLUMNS),
        lambda x: 5 * torch.tanh(x / 5) + slopes[:, None, None] * (COLUMNS - ROWS),
    )
    close([result, *gradients], [expected, *torch.autograd.grad(expected, given, expected)], 5e-2)


def test_only_listed_blocks_are_seen():
    counts, blocks = torch.tensor([[[1, 0, 2]]]).int(), torch.tensor([[[[2, 0, 1], [0, 1, 2], [1, 0, 2]]]]).int()
    mask, given = BlockMask.from_kv_blocks(counts, blocks, BLOCK_SIZE=32), heads()
    result, more = torch.compile(flex_attention, backend="tt")(*given, block_mask=mask, return_aux=AuxRequest(lse=True))
    visible = torch.tensor([[0, 0, 1], [0, 0, 0], [1, 1, 0]]).bool()[ROWS // 32, COLUMNS // 32]
    close([result, more.lse], written_out(*given, visible))


def test_a_table_of_biases_without_a_mask():
    given, table = heads(), torch.randn(2 * SIDE)

    def biased(score, batch, head, row, column):
        return score + table[row - column + SIDE]

    result = torch.compile(flex_attention, backend="tt")(*given, biased)
    close([result], written_out(*given, torch.tensor(True), lambda x: x + table[ROWS - COLUMNS + SIDE])[:1])
