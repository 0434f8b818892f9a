import math

import numpy as np
import pytest

from support.sim_calls import ODD_FLOATS, As, assert_same_bits, bfloat16, call, floats, normal, tiled
from ttc.hardware import arithmetic
from ttc.hardware.values import quirks

erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)
INF, NAN = np.inf, np.nan
LOWEST, HIGHEST = -(1 << 31), (1 << 31) - 1

UNARY = {
    **{
        name: getattr(np, name)
        for name in ["abs", "sign", "exp", "expm1", "log", "log1p", "sqrt", "cbrt", "sin", "cos", "tan", "tanh"]
        + ["exp2", "log2"]
    },
    **{name: getattr(np, name) for name in ("floor", "ceil", "round", "isfinite")},
    "neg": lambda x: -x,
    "atan": np.arctan,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "reciprocal": lambda x: 1 / x,
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "erf": erf,
    "erfc": erfc,
    "gelu": lambda x: x * erfc(-x / math.sqrt(2)) / 2,
    "relu": lambda x: np.maximum(x, 0),
    "logical_not": lambda x: x == 0,
}
COMMON = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "eq": lambda a, b: a == b,
    "ne": lambda a, b: a != b,
    "lt": lambda a, b: a < b,
    "le": lambda a, b: a <= b,
    "gt": lambda a, b: a > b,
    "ge": lambda a, b: a >= b,
    "logical_and": lambda a, b: (a != 0) & (b != 0),
    "logical_or": lambda a, b: (a != 0) | (b != 0),
    "logical_xor": lambda a, b: (a != 0) ^ (b != 0),
    "maximum": np.maximum,
    "minimum": np.minimum,
}
FLOAT_BINARY = {**COMMON, "div": lambda a, b: a / b, "fmod": np.fmod, "pow": np.power, "atan2": np.arctan2}
INTEGER_BINARY = {
    **COMMON,
    "div": lambda a, b: np.sign(a) * np.sign(b) * (abs(a) // abs(b)),
    "fmod": lambda a, b: np.sign(a) * (abs(a) % abs(b)),
    "bitwise_and": lambda a, b: a & b,
    "bitwise_or": lambda a, b: a | b,
    "bitwise_xor": lambda a, b: a ^ b,
    "bitwise_left_shift": lambda a, b: a << b,
    "bitwise_right_shift": lambda a, b: a >> b,
    "logical_right_shift": lambda a, b: a % (1 << 32) >> b,
}
SPECIAL = floats(0, -0.0, 1, -1, 0.5, 2.5, INF, -INF, NAN)  # test_quirks.py has what the library gets wrong of these
INTEGERS = np.array([LOWEST, LOWEST + 1, -16777217, -7, -1, 0, 1, 3, 16777217, HIGHEST - 1, HIGHEST], np.int32)


def assert_close(got, wanted, dtype):
    tolerance = 2e-6 if dtype == "float32" else 2.0**-8
    wanted = np.where(np.isnan(wanted) & (dtype == "bfloat16"), INF, wanted)
    np.testing.assert_allclose(got, np.asarray(wanted, np.float64).astype(np.float32), rtol=tolerance, atol=1e-37)
    if dtype == "bfloat16":
        np.testing.assert_array_equal(got, bfloat16(got))


def within_the_librarys_range(name, dtype, x):
    if name not in (quirks.IN_BFLOAT16 if dtype == "bfloat16" else quirks.LIBRARY):
        return x
    return x[np.isfinite(x) & (abs(x) < 5)]


def test_every_row_of_the_tables_is_tested():
    tested = {f"ttnn.{name}" for name in (*UNARY, *FLOAT_BINARY, *INTEGER_BINARY, "bitwise_not")}
    assert {
        f"ttnn.{name}" for name in (arithmetic.UNARY | arithmetic.BINARY).keys() - {"gelu", "gelu_tanh", "div"}
    } <= tested


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", UNARY)
@np.errstate(all="ignore")
def test_unary(name, dtype):
    x = within_the_librarys_range(name, dtype, np.concatenate([2 * normal(300), 1e-6 * normal(10), SPECIAL]))
    x = bfloat16(x) if dtype == "bfloat16" else x
    assert_close(call(name, tiled(x.shape, dtype), input_tensor=As(dtype, x)), UNARY[name](x.astype(float)), dtype)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", FLOAT_BINARY)
@np.errstate(all="ignore")
def test_binary_with_broadcasts_and_numbers(name, dtype):
    b = within_the_librarys_range(name, dtype, np.concatenate([normal(20), SPECIAL]))
    b = bfloat16(b) if dtype == "bfloat16" else b
    a = b[:, None]
    wanted = FLOAT_BINARY[name](*(np.array(x, float) for x in np.broadcast_arrays(a, b)))
    got = call(name, tiled(wanted.shape, dtype), input_tensor_a=As(dtype, a), input_tensor_b=As(dtype, b))
    assert_close(got, wanted, dtype)
    for column in range(20, len(b)):
        got = call(name, tiled(a.shape, dtype), input_tensor_a=As(dtype, a), input_tensor_b=float(b[column]))
        assert_close(got[:, 0], wanted[:, column], dtype)


@pytest.mark.parametrize("name", INTEGER_BINARY)
def test_integers_are_exact_and_wrap(name):
    b = np.arange(32, dtype=np.int32) if "shift" in name else INTEGERS
    a, b = INTEGERS[:, None], b[b != 0] if name in ("div", "fmod") else b
    wanted = INTEGER_BINARY[name](a.astype(np.int64), b.astype(np.int64)).astype(np.int32)
    given = {"input_tensor_a": a, "rounding_mode": "trunc" if name == "div" else None}
    np.testing.assert_array_equal(call(name, tiled(wanted.shape, "int32"), input_tensor_b=b, **given), wanted)
    got = call(name, tiled(a.shape, "int32"), input_tensor_b=int(b[-1]), **given)
    np.testing.assert_array_equal(got, wanted[:, -1:])


@pytest.mark.parametrize("name", ["abs", "neg", "sign", "relu", "logical_not", "bitwise_not"])
def test_integer_unary(name):
    wanted = UNARY.get(name, lambda x: -x - 1)(INTEGERS.astype(np.int64)).astype(np.int32)
    np.testing.assert_array_equal(call(name, tiled(INTEGERS.shape, "int32"), input_tensor=INTEGERS), wanted)


@pytest.mark.parametrize("name", [*UNARY, *FLOAT_BINARY])
def test_rank_zero_agrees_with_rank_one(name):
    names = ["input_tensor"] if name in UNARY else ["input_tensor_a", "input_tensor_b"]
    scalar, vector = (call(name, tiled(s), **dict.fromkeys(names, floats(1.5).reshape(s))) for s in [(), (1,)])
    assert scalar == vector[0]


def test_large_tensors_are_computed_in_blocks():
    x = normal(3, 70, 600).transpose(2, 0, 1)
    wide = x.astype(float)
    wanted = wide * (1 + np.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide**3))) / 2
    np.testing.assert_allclose(call("gelu", tiled(x.shape), input_tensor=x, variant="Tanh"), wanted, rtol=1e-5)


def test_activations_apply_to_the_first_operand_and_the_result():
    a, b = normal(4, 9), normal(9)
    fused = {"input_tensor_a_activations": ("silu",), "activations": ("relu",)}
    got = call("multiply", tiled(a.shape), input_tensor_a=a, input_tensor_b=b, **fused)
    assert_close(got, np.maximum(UNARY["silu"](a.astype(float)) * b, 0), "float32")


def test_denormal_operands_and_results_are_zero():
    def binary(name, a, b):
        return call(name, tiled([1]), input_tensor_a=floats(a), input_tensor_b=floats(b))[0]

    assert binary("multiply", 1e-40, 1e30) == binary("multiply", 1e-20, 1e-20) == 0
    assert binary("subtract", 1.5e-38, 1.4e-38) == 0
    assert binary("eq", 1e-40, 0) == 1


def test_minus_zero_is_the_smaller_zero():
    given = {"input_tensor_a": floats(0, -0.0, -0.0), "input_tensor_b": floats(-0.0, 0, -0.0)}
    assert_same_bits(call("maximum", tiled([3]), **given), floats(0, 0, -0.0))
    assert_same_bits(call("minimum", tiled([3]), **given), floats(-0.0, -0.0, -0.0))


def test_clamp():
    got = call("clamp", tiled([4]), input_tensor=floats(-3, 0.5, INF, NAN), min=-1.0, max=2.0)
    np.testing.assert_array_equal(got, [-1, 0.5, 2, 2])
    got = call("clamp", tiled(INTEGERS.shape, "int32"), input_tensor=INTEGERS, min=0, max=HIGHEST - 1)
    np.testing.assert_array_equal(got, INTEGERS.clip(0, HIGHEST - 1))


def test_where_keeps_bits():
    predicate, other = (normal(7, 1) > 0).astype(np.float32), ODD_FLOATS[::-1]
    got = call("where", tiled([7, 10]), predicate=predicate, true_value=ODD_FLOATS, false_value=other)
    assert_same_bits(got, np.where(predicate, ODD_FLOATS, other))
    got = call("where", tiled([2], "int32"), predicate=np.int32([LOWEST, 0]), true_value=HIGHEST, false_value=-1)
    np.testing.assert_array_equal(got, [HIGHEST, -1])


def test_typecast():
    def typecast(x, dtype):
        return call("typecast", tiled(x.shape, dtype), input_tensor=x)

    np.testing.assert_array_equal(typecast(floats(-1.9, 1.9, 2**30), "int32"), [-1, 1, 2**30])
    np.testing.assert_array_equal(typecast(INTEGERS, "float32"), INTEGERS.astype(np.float32))
    np.testing.assert_array_equal(typecast(INTEGERS, "uint32"), INTEGERS.view(np.uint32))
    np.testing.assert_array_equal(typecast(floats(1 + 2**-8, 1 + 3 * 2**-8, NAN), "bfloat16"), [1, 1 + 2**-6, INF])
    np.testing.assert_array_equal(typecast(floats(64, 1.4, -1.6), "bfloat8_b"), [64, 1, -2])


def test_bitcast_keeps_bits():
    words = call("bitcast", tiled([10], "int32"), input_tensor=ODD_FLOATS)
    assert_same_bits(words, ODD_FLOATS)
    assert_same_bits(call("bitcast", tiled([10]), input_tensor=words), ODD_FLOATS)
    halves = np.uint16([1, 0x7F80, 0xBF80])
    wide = call("bitcast", tiled([3], "bfloat16"), input_tensor=halves)
    assert wide[2] == -1
    np.testing.assert_array_equal(call("bitcast", tiled([3], "uint16"), input_tensor=As("bfloat16", wide)), halves)


def test_repeated_values_stay_views():
    column = np.broadcast_to(floats(1, 2)[:, None], (2, 1 << 30))
    got = call("add", tiled(column.shape, "bfloat16"), input_tensor_a=As("bfloat16", column), input_tensor_b=1.0)
    assert got.strides[1] == 0 and got[1, -1] == 3
