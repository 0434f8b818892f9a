import pytest

from support.mesh_forms import MESH_FORMS
from support.ttnn_ops import EVERY_CALL, op, tiled
from ttc.dialects import ttnn
from ttc.hardware.errors import DeviceError
from ttc.hardware.expressions import Input
from ttc.hardware.ops import CALLS, DeviceOp, operation
from ttc.hardware.ops.collectives import PointToPoint
from ttc.hardware.ops.layouts import Handover

X = tiled(32, 32)
LAUNCHED = {name for name, call in CALLS.items() if not issubclass(call, Handover)}


@pytest.mark.parametrize("name", CALLS)
def test_a_definition_is_whole_and_gives_the_op_of_the_dialect(name):
    call = CALLS[name]
    assert call.rule is not DeviceOp.rule and call.cost is not DeviceOp.cost
    assert call.compute is not DeviceOp.compute or name not in LAUNCHED or call is PointToPoint  # it has `across`
    assert getattr(ttnn, call.__name__).name == name


def test_every_call_has_an_example():
    assert {each.name for each in EVERY_CALL} | set(MESH_FORMS) == LAUNCHED


def test_a_call_comes_back_from_its_plain_form():
    for call in EVERY_CALL:
        assert operation(call.name, call.operands, call.attributes, call.results) == call


def test_inputs_are_numbered_in_the_order_of_the_fields():
    call = op("where", X, false_value=tiled(1, 32), predicate=X, true_value=2**30 + 1)
    assert [value.spec for value in call.inputs] == [X, tiled(1, 32)]
    assert call.expression().arguments == (Input(0), 2**30 + 1, Input(1))
    assert type(call.expression().arguments[1]) is int


PRODUCT = {"input_tensor_a": X, "input_tensor_b": X}


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("close_device", {"input_tensor": X}, "not an op that this runtime knows"),
        ("exp", {}, "input_tensor is missing"),
        ("exp", {"input_tensor": 3}, "input_tensor is missing"),
        ("exp", {"input_tensor": X, "a b": 1}, "'a b' is not the name of an argument"),
        ("gelu", {"input_tensor": X, "variant": "Fast"}, "not a variant of gelu"),
        ("matmul", PRODUCT | {"program_config": {"kind": "Tensor"}}, "not a program config"),
        ("matmul", PRODUCT | {"program_config": 3}, "not a config"),
        ("matmul", PRODUCT | {"compute_kernel_config": {"fidelity": "LoFi"}}, "'fidelity' is not the name"),
        ("matmul", PRODUCT | {"transpose_a": X}, "transpose_a is missing, or of the wrong kind"),
        ("clamp", {"input_tensor": X, "min": {"x": 1}, "max": 1}, "not a number"),
        ("permute", {"input_tensor": X, "dims": ("__import__('os')", 0)}, "not an integer"),
    ],
)
def test_a_binary_names_nothing_outside_the_definitions(name, arguments, cause):
    with pytest.raises(DeviceError, match=cause):
        op(name, X, **arguments)
