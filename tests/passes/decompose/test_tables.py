import jax
import numpy as np
import pytest

import ttc
from support.compare import draw
from support.real_ttnn import needs_ttnn, replay

ROWS = draw("int32", 2, 20, low=0, high=2499)


def look_up(table, rows):
    return table.at[rows].get(mode="promise_in_bounds")


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("function", [look_up, lambda table, rows: look_up(jax.lax.optimization_barrier(table), rows)])
def test_every_bit_of_a_long_table_arrives(function, dtype):
    table = draw("uint32", 2500, 40).view(dtype)
    table[ROWS[0, 0], :4] = np.float32([np.nan, -np.inf, -0.0, 1e-40]).view(dtype)
    program = ttc.compile(function, table, ROWS)
    assert program.report()["ops"]["ttnn.embedding"] == 4
    np.testing.assert_array_equal(program(table, ROWS).view("uint32"), table[ROWS].view("uint32"))


@needs_ttnn
def test_a_real_vocabulary_takes_under_a_millisecond():
    program = ttc.compile(
        look_up, jax.ShapeDtypeStruct((30522, 768), "float32"), jax.ShapeDtypeStruct((4, 32), "int32")
    )
    assert program.report()["estimated_us"] < 1000
    replay(program._program)
