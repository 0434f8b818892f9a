"""A cache that a PyTorch model updates is written in place, and read up to each user's position."""

import pytest

from ttc.runtime.report import report

torch = pytest.importorskip("torch")

WRITES = {
    "index_copy_": lambda cache, rows, positions: cache.index_copy_(2, positions[:1], rows),
    "index_put_": lambda cache, rows, at: cache.__setitem__((torch.arange(3), slice(None), at), rows[:, :, 0]),
}


@pytest.mark.parametrize("name", WRITES)
def test_a_step_of_decoding(name, programs):
    def step(keys, values, query, rows, positions):
        WRITES[name](keys, rows, positions)
        WRITES[name](values, -rows, positions)
        visible = torch.arange(64) <= positions[:, None, None, None]
        return torch.nn.functional.scaled_dot_product_attention(query, keys, values, visible, enable_gqa=True).flatten(
            1
        )

    given = [torch.randn(3, heads, rows, 32).bfloat16() for heads, rows in ((2, 64), (2, 64), (4, 1), (2, 1))]
    ours, positions = [x.clone() for x in given], torch.tensor([40, 0, 63])
    with torch.no_grad():
        found = torch.compile(step, backend="tt")(*ours, positions)
    torch.testing.assert_close(found, step(*given, positions), atol=0.03, rtol=0)
    assert all(map(torch.equal, ours, given))
    (attention,) = (op for op in programs[0].main.walk() if op.name.endswith("attention_decode"))
    ops = report(programs[0])["ops"]
    assert attention.cur_pos_tensor and ops["ttnn.experimental.paged_update_cache"] == 2 and "ttnn.clone" not in ops
