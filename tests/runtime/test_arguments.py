"""What a call makes of its arrays, and of changes to them and to its file."""

import io
import shutil

import ml_dtypes
import numpy as np
import pytest

import ttc
from ttc.hardware.tensors import TensorSpec
from ttc.runtime.buffer import Buffer
from ttc.runtime.conversion import as_input
from ttc.runtime.devices import device_for
from ttc.runtime.executor import Executable


def converted(array, dtype):
    return as_input(array, TensorSpec(array.shape, dtype), "x")


def saved(array):
    np.save(file := io.BytesIO(), array)
    return np.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "int16", "uint16", "float32"])
def test_a_saved_bfloat16_array_keeps_its_values(dtype):
    assert converted(saved(np.array([1, 2, 3], ml_dtypes.bfloat16)), dtype).tolist() == [1, 2, 3]


@pytest.mark.parametrize("dtype", ["float8_e5m2", "int8", "bool"])
def test_raw_bytes_of_an_unknown_type_are_refused(dtype):
    with pytest.raises(ttc.TtcError, match="raw bytes"):
        converted(saved(np.array([1, 2], ml_dtypes.float8_e4m3fn)), dtype)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        *[(1e5, "float16"), (-1e39, "float32"), (1e39, "bfloat16"), (1e39j, "complex64"), (500.0, "float8_e4m3fn")],
        *[(np.inf, "float8_e4m3fn"), (9.0, "float4_e2m1fn"), (2**24 + 1, "float32"), (257, "bfloat16")],
        *[(2**53 + 1, "float64"), (2**24 + 1, "complex64"), (-1, "uint64"), (2.0**63, "int64"), (0.5, "int32")],
        *[(np.nan, "int32"), (2, "bool"), (8, "int4"), (1j, "float32")],
    ],
)
def test_a_value_that_its_type_cannot_hold_is_refused(value, dtype):
    with pytest.raises(ttc.TtcError, match="cannot hold"):
        converted(np.array([1, value]), dtype)


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([65510.0, -np.inf, np.nan, 1e-30], "float16", [65504, -np.inf, np.nan, 0]),
        ([np.finfo(np.float32).min, -np.inf], "bfloat16", [float(ml_dtypes.finfo("bfloat16").min), -np.inf]),
        ([2**24, -3], "float32", [2**24, -3]),
        ([True, False], "bfloat16", [1, 0]),
        (2.0, "int8", 2),
    ],
)
def test_values_that_are_taken(values, dtype, expected):
    got = converted(np.array(values), dtype)
    assert got.dtype.name == dtype
    np.testing.assert_array_equal(got.astype(np.float64), expected)


def test_a_frozen_weight_is_prepared_again_only_when_it_has_changed():
    x, w = np.ones((32, 64), np.float32), np.ones((64, 64), np.float32)
    program, view = ttc.compile(lambda x, w: x @ w, x, w), w[:]
    w.flags.writeable = False
    assert program(x, w)[0, -1] == 64
    buffer = program.entry()._kept[1].buffer
    assert program(x, w)[0, -1] == 64 and program.entry()._kept[1].buffer is buffer
    view[-1, -1] = 2
    assert program(x, w)[0, -1] == 65


def test_a_loaded_binary_does_not_see_its_file_change(tmp_path):
    x = np.ones((32, 64), np.float32)
    for scale in 2, 3:
        weight = scale * np.eye(64, dtype=np.float32)
        ttc.compile(lambda x, weight=weight: x @ weight, x).save(tmp_path / f"{scale}.ttnn")
    program = ttc.load(tmp_path / "2.ttnn")
    shutil.copy(tmp_path / "3.ttnn", tmp_path / "2.ttnn")
    assert program(x)[0, 0] == 2


def test_prepared_weights_are_shared_and_go_with_the_last_program_that_uses_them():
    x, w = np.ones((32, 256), np.float32), np.ones((256, 256), np.float32)
    program, inputs = ttc.compile(lambda x, w: x @ (w * 3), x, w)._program, [Buffer.from_host(x), Buffer.from_host(w)]
    first, second = (Executable(program, device_for(program)) for _ in range(2))
    assert first(inputs)[0].numpy()[0, 0] == second(inputs)[0].numpy()[0, 0] == 768
    (prepared,) = inputs[1]._prepared.values()
    del first
    assert prepared.handle is not None
    del second
    assert prepared.handle is None
