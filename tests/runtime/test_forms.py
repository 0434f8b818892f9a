"""Arrays that stay on the device in a layout, length and format of the compiler's own."""

import ml_dtypes
import numpy as np
import pytest

import ttc
from ttc.hardware.arrangement import Arrangement
from ttc.hardware.mesh import ONE_CHIP, Mesh, Sharding
from ttc.hardware.ops import operation
from ttc.hardware.program import Program, Region, Value
from ttc.hardware.tensors import DRAM, TensorSpec
from ttc.runtime import binary
from ttc.runtime.buffer import Buffer
from ttc.runtime.devices import device_for
from ttc.runtime.executor import Executable

PART = TensorSpec((2, 5, 24), "bfloat16")
HEADS_FIRST = Arrangement(shape=(2, 5, 3, 8), order=(0, 2, 1, 3)), TensorSpec((2, 3, 32, 32), "bfloat8_b", "tile", DRAM)
FLAT = None, TensorSpec((10, 24), "bfloat16", "tile", DRAM)


def negation(arrangement, spec, mesh):
    given, loaded, negated, result = map(Value, range(4), (PART, spec, spec, PART))
    kept = {"arrangement": arrangement} if arrangement else {}
    ops = (
        operation("ttcore.load", {"input": given}, {"owned": True, **kept}, [loaded]),
        operation("ttnn.neg", {"input_tensor": loaded}, {}, [negated]),
        operation("ttcore.store", {"input": negated}, kept, [result]),
    )
    cuts = (Sharding((2, 1, 1), (0, 1)),) * (mesh.size > 1)
    program = Program("p", "n300", Region((given,), ops, (result,)), (), (0,), {}, (), mesh, cuts, cuts)
    return Executable(binary.deserialize(binary.serialize(program)), device_for(program, "sim"))


@pytest.mark.parametrize("mesh", [ONE_CHIP, Mesh.of(1, 2)])
def test_equal_forms_pass_between_programs_and_others_go_through_the_host(mesh):
    first, second, other = (negation(*form, mesh) for form in (HEADS_FIRST, HEADS_FIRST, FLAT))
    array = np.random.default_rng(0).integers(-99, 99, first.program.inputs[0].shape).astype(ml_dtypes.bfloat16)
    kept = first([Buffer.from_host(array)], [0])
    with ttc.counting() as same:
        kept = second(kept, [0])
    with ttc.counting() as different:
        (result,) = other(kept, [0])
    assert (same.runs, same.bytes_to_device, same.bytes_from_device) == (1, 0, 0)
    assert (different.bytes_to_device, different.bytes_from_device) == (array.nbytes, 6 * 1088 * mesh.size)
    np.testing.assert_array_equal(result.numpy(), -array)
