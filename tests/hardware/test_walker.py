import pytest

from ttc.hardware.errors import DeviceError
from ttc.hardware.ops import operation
from ttc.hardware.program import HostOp, Region, Value
from ttc.hardware.tensors import TensorSpec
from ttc.hardware.walker import Walker

X, CARRIED, ASKED, PREDICATE, NEXT, RESULT = (Value(number, TensorSpec((), "int32")) for number in range(6))
KERNELS = {"below_five": lambda x: x < 5, "increment": lambda x: x + 1, "negate": lambda x: -x}


class Counting(Walker):
    def __init__(self, has_values):
        super().__init__()
        self.has_values, self.taken = has_values, []

    def step(self, op, inputs):
        if op.name not in KERNELS:
            raise DeviceError("no such op")
        self.taken.append(op.name)
        return [KERNELS[op.name](*inputs)]

    def decide(self, op, value, held):
        return int(held)


def region(name, source, result, *arguments):
    return Region(
        arguments, (HostOp(name, {"input": source}, {}, results=(result,), location=f"{name}.py:1"),), (result,)
    )


def main(name, *regions, **attributes):
    operands = {"initial": [X]} if name == "ttcore.while" else {"index": X}
    attributes = {key: value for key, value in attributes.items() if value is not None}
    return Region((X,), (operation(name, operands, attributes, (RESULT,), regions, "outer.py:1"),), (RESULT,))


@pytest.mark.parametrize(
    "has_values, trip_count, result, conditions",
    [(True, None, 5, 5), (True, 7, 8, 0), (True, 0, 1, 0), (False, None, 2, 1), (False, 7, 2, 0)],
)
def test_a_loop_follows_its_count_or_condition_and_leaves_nothing_behind(has_values, trip_count, result, conditions):
    regions = region("below_five", ASKED, PREDICATE, ASKED), region("increment", CARRIED, NEXT, CARRIED)
    walker = Counting(has_values)
    assert walker.run(main("ttcore.while", *regions, trip_count=trip_count), [1]) == [result]
    assert walker.taken.count("below_five") == conditions and not walker.values


@pytest.mark.parametrize(
    "has_values, index, taken",
    [(True, 0, ["increment"]), (True, 9, ["negate"]), (True, -2, ["negate"]), (False, 0, ["increment", "negate"])],
)
def test_the_last_branch_takes_any_other_index(has_values, index, taken):
    walker = Counting(has_values)
    walker.run(main("ttcore.case", region("increment", X, NEXT), region("negate", X, CARRIED)), [index])
    assert walker.taken == taken


def test_an_error_gets_the_location_of_the_innermost_op():
    with pytest.raises(DeviceError, match="^unknown.py:1: "):
        Counting(True).run(main("ttcore.case", region("unknown", X, NEXT)), [0])
