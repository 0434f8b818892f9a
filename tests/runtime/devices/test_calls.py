import pytest
from mesh_forms import MESH_FORMS
from ttnn_ops import EVERY_CALL, op, tiled

from ttc.dialects import ttnn
from ttc.runtime.devices.ttnn.calls import SIGNATURES, translate
from ttc.runtime.devices.ttnn.expressions import Input
from ttc.runtime.errors import DeviceError

X = tiled(32, 32)


def test_the_table_and_its_examples_cover_the_dialect():
    declared = {getattr(each, "name", "") for each in vars(ttnn).values() if isinstance(each, type)}
    calls = {name for name in declared if isinstance(name, str) and name.startswith("ttnn.")}
    calls -= {"ttnn.to_device", "ttnn.from_device", "ttnn.deallocate"}
    assert calls == {f"ttnn.{name}" for name in SIGNATURES} == {each.name for each in EVERY_CALL} | set(MESH_FORMS)


def test_inputs_are_numbered_in_the_order_of_the_operands():
    call = translate(op("where", X, false_value=X, predicate=X, true_value=2**30 + 1))
    assert call.arguments == (Input(1), 2**30 + 1, Input(0))
    assert type(call.arguments[1]) is int


@pytest.mark.parametrize(
    ("operation", "cause"),
    [
        (op("close_device", X, input_tensor=X), "not an op that this runtime knows"),
        (op("exp", X), "input_tensor is missing"),
        (op("exp", X, input_tensor=X, **{"a b": 1}), "not the name of an argument"),
        (op("gelu", X, input_tensor=X, variant="Fast"), "not a variant of gelu"),
        (
            op("matmul", X, input_tensor_a=X, input_tensor_b=X, program_config={"kind": "Tensor"}),
            "not a program config",
        ),
        (op("matmul", X, input_tensor_a=X, input_tensor_b=X, program_config=3), "not a config"),
        (op("exp", X, input_tensor=X, scale={"x": 1}), "not a number"),
    ],
)
def test_a_binary_names_nothing_outside_the_table(operation, cause):
    with pytest.raises(DeviceError, match=cause):
        translate(operation)
