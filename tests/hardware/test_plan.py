import itertools

import pytest

from ttc.hardware.errors import CompileError
from ttc.hardware.ops import operation
from ttc.hardware.plan import plan_memory
from ttc.hardware.program import Program, Region, Value
from ttc.hardware.targets import WORMHOLE
from ttc.hardware.tensors import DRAM, HOST, L1, Memory, TensorSpec, bank_bytes

SHAPE = (384, 1024)
UNIT = 384 * 1024 * 4  # one float32 tensor of that shape, which fills the twelve banks evenly
ids = itertools.count()


def value(shape=SHAPE, memory=DRAM, dtype="float32", layout="tile"):
    return Value(next(ids), TensorSpec(shape, dtype, "row_major" if memory == HOST else layout, memory))


class Block:
    def __init__(self):
        self.ops, self.arguments = [], []

    def add(self, name, operands, *results, regions=(), **attributes):
        self.ops.append(operation(name, operands, attributes, results, regions, f"model.py:{len(self.ops) + 1}:1"))
        return results[0] if results else None

    def load(self, form=None, owned=False):
        form = form or value()
        self.arguments.append(value(form.spec.shape, HOST))
        return self.add("ttcore.load", {"input": self.arguments[-1]}, form, owned=owned)

    def exp(self, x, memory=DRAM):
        return self.add("ttnn.exp", {"input_tensor": x}, value(x.spec.shape, memory))

    def free(self, *tensors):
        for tensor in tensors:
            self.add("ttnn.deallocate", {"tensor": tensor})

    def region(self, *results):
        return Region(tuple(self.arguments), tuple(self.ops), results)

    def plan(self, donated=()):
        return plan_memory(Program("test", "n150", self.region(), donated=donated))

    def units(self, **options):
        return self.plan(**options).peak_dram_bytes / UNIT


@pytest.mark.parametrize("owned, units", [(False, 3), (True, 2)])
def test_only_an_owned_argument_can_be_freed(owned, units):
    main = Block()
    x = main.load(owned=owned)
    y = main.exp(x)
    main.free(x)
    main.exp(y)
    assert main.units() == units


@pytest.mark.parametrize("owned, donated, units", [(False, (), 4), (True, (1,), 4), (True, (), 3)])
def test_arguments_that_stay_on_the_device_are_there_before_their_load(owned, donated, units):
    main = Block()
    x = main.load()
    main.free(main.exp(x), main.exp(x))
    main.load(owned=owned)
    assert main.units(donated=donated) == units


def test_a_view_keeps_its_storage_and_a_store_its_tensor():
    main = Block()
    y = main.exp(x := main.load())
    view = main.add("ttnn.reshape", {"input_tensor": y}, value((1, *SHAPE)), shape=(1, *SHAPE))
    assert main.units() == 2
    main.free(y)
    z = main.exp(view)
    assert main.units() == 3
    main.add("ttcore.store", {"input": z}, value(memory=HOST))
    main.free(view, z)
    main.exp(main.exp(x))
    assert main.units() == 4


def test_a_cache_is_updated_in_place():
    main = Block()
    cache = main.load(value((1, 6, 1024, 64)), owned=True)
    user = value((1, 1, 6, 64), Memory("l1", "height", (8, 8), 1, (32, 64)))
    main.add("ttnn.to_memory_config", {"tensor": main.load(value((1, 1, 6, 64)))}, user)
    operands = {"cache_tensor": cache, "input_tensor": user}
    operands["update_idxs_tensor"] = main.load(value((1,), dtype="int32", layout="row_major"))
    main.add("ttnn.experimental.paged_update_cache", operands, value((1, 6, 1024, 64)))
    assert 1 < main.units() < 1.1


def test_a_loop_holds_what_it_starts_with_what_it_carries_and_what_it_makes():
    main, body = Block(), Block()
    initial = [main.load(), main.load()]
    changing, weight = body.arguments = [value(), value()]
    regions = Region((value(), value()), (), ()), body.region(body.exp(changing), weight)
    main.add("ttcore.while", {"initial": initial}, value(), value(), regions=regions, trip_count=1000)
    assert main.units() == 4  # the weight, which is only handed on, counts once


def test_branches_take_turns():
    main, first, second = Block(), Block(), Block()
    x = main.load()
    results = [branch.exp(branch.exp(x)) for branch in (first, second)]
    for branch in (first, second):
        branch.free(branch.ops[0].results[0])
    regions = first.region(results[0]), second.region(results[1])
    main.arguments.append(index := value((), HOST))
    main.add("ttcore.case", {"index": index}, value(), regions=regions)
    assert main.units() == 3


def test_peak_l1_is_tensors_and_circular_buffers():
    main = Block()
    y = main.exp(main.exp(main.load(), L1), L1)
    buffers = main.ops[-1].scratch(WORMHOLE).circular_buffer_bytes
    assert main.plan().peak_l1_bytes == 2 * bank_bytes(y.spec, WORMHOLE) + buffers


def test_circular_buffers_must_end_below_the_lowest_tensor():
    main = Block()
    large = main.exp(main.load(value((32 * 64, 32 * 300))), L1)
    small = main.exp(main.load(), L1)
    main.free(large)  # most of L1 is free again, but above `small`
    main.add("ttnn.layer_norm", {"input_tensor": small}, value(), epsilon=1e-5)
    with pytest.raises(CompileError, match="model.py:6:1.*circular buffers of ttnn.layer_norm clash"):
        main.plan()


def test_a_program_that_is_short_of_dram_is_told_what_fills_it():
    main = Block()
    main.load()
    main.exp(main.exp(main.load(value((40_000, 32_768)))))
    with pytest.raises(CompileError) as raised:
        main.plan()
    lines = str(raised.value).splitlines()
    assert lines[0].startswith("model.py:4:1: error: the program does not fit in DRAM: 5.243 GB are needed")
    assert [line.split()[-1] for line in lines[2:5]] == ["model.py:2:1", "model.py:3:1", "model.py:1:1"]
    assert "bfloat16" in lines[-1]


def test_a_tensor_too_large_for_dram_is_refused_for_that_and_not_for_its_rows():
    main = Block()
    x = main.load(value((1, 1)))
    main.add("ttnn.repeat", {"input_tensor": x}, value((40_000, 1_000_000)), repeat_dims=(40_000, 1_000_000))
    with pytest.raises(CompileError, match=r"DRAM: 160 GB"):
        main.plan()


def test_an_op_that_ttnn_refuses_is_a_compile_error():
    main = Block()
    main.add("ttnn.exp", {"input_tensor": main.load(value(dtype="int32"))}, value(dtype="int32"))
    with pytest.raises(CompileError, match="model.py:2:1: error: ttnn.exp.*not int32"):
        main.plan()
