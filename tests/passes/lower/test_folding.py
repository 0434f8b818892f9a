import jax
import jax.numpy as jnp
import pytest

from support.compare import bf16, check, draw

ON_ROWS = {
    "halves": lambda h, at: jax.nn.silu(h[..., :64]) * h[..., 64:],
    "joined": lambda h, at: jnp.concatenate([h, jnp.tanh(h)], -1),
    "padded": lambda h, at: jnp.pad(h, ((0, 0), (0, 0), (0, 32))),
    "softmax": lambda h, at: jax.nn.softmax(h / 8),
    "centred": lambda h, at: h - h.max(-1, keepdims=True),
    "chosen": lambda h, at: jnp.where(at[:, None, None] > 3, h, 0),
}


@pytest.mark.parametrize("name", ON_ROWS)
def test_rows_of_one_token_stay_in_one_row_of_tiles(name):
    def layer(x, weight, at):
        return ON_ROWS[name](x[:, None] @ weight, at)[:, 0]

    program = check(layer, bf16(32, 64), bf16(64, 128), draw("int32", 32, low=0, high=7), tolerance=0.05)
    shapes = [value.spec.shape for op in program._program.main.operations for value in op.results]
    assert not [shape for shape in shapes if shape[:2] == (32, 1) and len(shape) == 3]


def test_an_argument_and_a_result_of_one_token_a_user_are_never_unfolded():
    program = check(lambda x, weight: x + x @ weight, bf16(32, 1, 64), bf16(64, 64), tolerance=0.05)
    made = [value.spec for op in program._program.main.operations for value in op.results]
    assert not [spec for spec in made if spec.on_device and spec.shape == (32, 1, 64)]
