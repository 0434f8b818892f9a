import numpy as np
import pytest

from support.sim_calls import ODD_FLOATS, As, assert_same_bits, call, floats, normal, tiled
from ttc.hardware.errors import DeviceError

X = np.random.default_rng(0).choice(np.concatenate([ODD_FLOATS, normal(10)]), (2, 3, 5))
PADDING = ((0, 1), (2, 0), (1, 3))
MOVES = {
    "to_layout": ({"tensor": X}, X),
    "to_memory_config": ({"tensor": X}, X),
    "clone": ({"input": X}, X),
    "reshape": ({"input_tensor": X, "shape": (5, 6)}, X.reshape(5, 6)),
    "permute": ({"input_tensor": X, "dims": (2, 0, 1)}, np.moveaxis(X, 2, 0)),
    "slice": (
        {"input_tensor": X, "slice_start": (1, 0, 1), "slice_end": (2, 3, 5), "slice_step": (1, 2, 3)},
        X[1:, ::2, 1::3],
    ),
    "concat": ({"tensors": [X, X[:, :1], X], "dim": 1}, np.hstack([X, X[:, :1], X])),
    "pad": ({"input_tensor": X, "padding": PADDING, "value": -0.0}, np.pad(X, PADDING, constant_values=-0.0)),
    "upsample": ({"input_tensor": X[None], "scale_factor": (2, 3)}, X[None].repeat(2, 1).repeat(3, 2)),
    "repeat": ({"input_tensor": X[:, :1], "repeat_dims": (2, 4, 1)}, np.tile(X[:, :1], (2, 4, 1))),
    "full": ({"shape": (2, 3), "fill_value": -0.0}, np.full((2, 3), -0.0, np.float32)),
    "embedding": ({"input_tensor": np.uint32([[2, 0, 2]]), "weight": X[0]}, X[:1, [2, 0, 2]]),
}


@pytest.mark.parametrize("name", MOVES)
def test_movement_keeps_bits(name):
    arguments, wanted = MOVES[name]
    assert_same_bits(call(name, tiled(wanted.shape), **arguments), wanted)


def test_a_fill_takes_the_tensors_format():
    assert call("full", tiled([], "int32"), shape=(), fill_value=(1 << 32) - 2) == -2
    assert call("full", tiled([], "bfloat16"), shape=(), fill_value=1.001) == 1


def test_block_floats_round_again_beside_new_neighbours():
    x = As("bfloat8_b", floats(64, 1.25)[:, None])
    np.testing.assert_array_equal(call("permute", tiled([1, 2], "bfloat8_b"), input_tensor=x, dims=(1, 0)), [[64, 1]])


def indices(shape, limit, varying):
    """They differ along the dimensions in `varying`, and are a zero-stride view along the others."""
    distinct = [size if dim in varying else 1 for dim, size in enumerate(shape)]
    return np.broadcast_to(np.random.default_rng(1).integers(0, limit, distinct, np.uint32), shape)


def redirected(place, dim, index):
    return (*place[:dim], index[place], *place[dim + 1 :])


every_index_form = pytest.mark.parametrize("varying", [(), (0,), (1,), (2,), (0, 2), (0, 1, 2)])
every_dim = pytest.mark.parametrize("dim", range(3))


@every_index_form
@every_dim
def test_gather(dim, varying):
    index = indices([7 if axis == dim else 2 for axis in range(3)], X.shape[dim], varying)
    wanted = np.array([X[redirected(place, dim, index)] for place in np.ndindex(index.shape)]).reshape(index.shape)
    assert_same_bits(call("gather", tiled(index.shape), input=X, dim=dim, index=index), wanted)


@every_index_form
@every_dim
@pytest.mark.parametrize("name", ["scatter", "scatter_add"])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_scatter(name, dtype, dim, varying):
    index = indices([7 if axis == dim else 2 for axis in range(3)], X.shape[dim], varying)
    scale = 1 if dtype == "float32" else 5e8  # so that sums of integers wrap
    target, source = ((scale * normal(*shape).clip(-4, 4)).astype(dtype) for shape in (X.shape, index.shape))
    wanted = target.astype(np.float64 if dtype == "float32" else np.int64)
    for place in np.ndindex(index.shape):
        there = redirected(place, dim, index)
        wanted[there] = source[place] + (wanted[there] if name == "scatter_add" else 0)
    got = call(name, tiled(X.shape, dtype), input=target, dim=dim, index=index, src=source)
    np.testing.assert_allclose(got, wanted.astype(dtype), rtol=0, atol=1e-6)


@pytest.mark.parametrize("index", [np.uint32([[0, 4]]), np.int32([[-1, 0]])])
@pytest.mark.parametrize("name", ["gather", "scatter", "scatter_add", "embedding"])
def test_an_index_out_of_range_is_an_error(name, index):
    table = normal(4, 4)
    arguments = {"input": table, "dim": 0, "index": index, "src": normal(1, 2) if "scatter" in name else None}
    if name == "embedding":
        arguments = {"input_tensor": index, "weight": table}
    with pytest.raises(DeviceError, match="got index (4|-1), outside 0 to 3"):
        call(name, tiled([4, 4]), **arguments)
