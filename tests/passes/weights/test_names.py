"""The option weight_formats."""

import jax
import numpy as np
import pytest

import ttc
from support.compare import bf16, f32
from support.quantised_cases import weights_on_device
from ttc.compiler.options import Options

PARAMS = {"layers": [{"up": bf16(32, 64, seed=n), "down": bf16(64, 32, seed=n)} for n in range(2)]}
X = bf16(32, 32)


def mlp(params, x):
    for layer in params["layers"]:
        x = jax.nn.relu(x @ layer["up"]) @ layer["down"]
    return x


def test_the_last_rule_wins_and_beats_the_precision():
    rules = {"*.up": "bfloat4_b", "params['layers'][1].*": "exact"}
    program = ttc.compile(mlp, PARAMS, X, precision="balanced", weight_formats=rules)
    assert weights_on_device(program) == ["bfloat4_b", "bfloat8_b", "bfloat16", "bfloat16"]
    products = [op for op in program._program.main.walk() if hasattr(op, "transpose_b")]
    assert [op.compute_kernel_config.math_fidelity for op in products] == ["LoFi", "HiFi2", "HiFi4", "HiFi4"]
    assert program.report()["weights"]["params.layers.0.up"] == "bfloat4_b"


def test_a_pattern_may_be_for_another_program():
    program = ttc.compile(mlp, PARAMS, X, weight_formats="head=exact,*.up=bfloat8_b", allow_unmatched_weights=True)
    assert weights_on_device(program) == ["bfloat8_b", "bfloat16"] * 2


def test_through_jit():
    def on_tt(**options):
        return np.asarray(jax.jit(mlp, compiler_options=options)(*jax.device_put((PARAMS, X), jax.devices("tt")[0])))

    rules = "params.layers.0.up=bfloat4_b"
    rounded = on_tt(tt_weight_formats=rules)
    np.testing.assert_array_equal(rounded, ttc.compile(mlp, PARAMS, X, weight_formats=rules)(PARAMS, X))
    assert not np.array_equal(rounded, on_tt())


def test_captured_arrays_have_names_too():
    weight = f32(32, 32)
    ((name, held),) = ttc.compile(lambda x: x @ weight, f32(4, 32)).report()["weights"].items()
    program = ttc.compile(lambda x: x @ weight, f32(8, 32), weight_formats={name: "bfloat16"})
    assert (held, weights_on_device(program)) == ("float32", ["bfloat16"])


def test_a_stack_of_experts():
    program = ttc.compile(lambda x: x @ STACK, bf16(4, 32, 32), precision="balanced")
    assert weights_on_device(program) == ["bfloat8_b"]


STACK = bf16(4, 32, 64)


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ("*.gate=bfloat4_b", "'*.gate' in weight_formats matches no weight"),
        ("up=bfloat4_b", "Did you mean '*up*'"),
        ("x=bfloat4_b", "params.layers.*.down"),
        ("*=bfloat4", "Did you mean 'bfloat4_b'"),
        ("=exact", "has no pattern"),
        ("*=exact,up", "'up' in weight_formats is not PATTERN=FORMAT"),
        ("absent.txt", "cannot read the weights' formats from absent.txt"),
        (4, "4 is not a value of weight_formats"),
    ],
)
def test_refusals(rules, words):
    with pytest.raises(ttc.TtcError) as raised:
        ttc.compile(mlp, PARAMS, X, weight_formats=rules)
    assert words in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_rules(encoding, tmp_path):
    path = tmp_path / "formats.txt"
    path.write_bytes('# tuned\r\n* = BFLOAT8_B  # all\r\n\r\n"a.b" = "exact"\r\n'.encode(encoding))
    assert Options.resolve({"weight_formats": str(path)}).weight_formats == "*=bfloat8_b,a.b=exact"
    path.write_text("a = exact\nb: exact\n")
    with pytest.raises(ttc.TtcError, match="formats.txt:2: error"):
        Options.resolve({"weight_formats": path})
