import itertools

import pytest

from support.ttnn_ops import rows, tiled
from ttc.hardware.costs.constants import HOST_CALL_NS
from ttc.hardware.estimate import estimate, estimate_program
from ttc.hardware.ops import operation
from ttc.hardware.program import Program, Region, Value
from ttc.hardware.targets import WORMHOLE
from ttc.hardware.tensors import L1, TensorSpec

MIB = tiled(1024, 512)
_ids = itertools.count()


class Builder:
    def __init__(self):
        self.ops, self.arguments = [], []

    def add(self, name, spec, regions=(), **arguments):
        operands = {key: given for key, given in arguments.items() if isinstance(given, Value | list)}
        attributes = {key: given for key, given in arguments.items() if key not in operands}
        self.ops.append(operation(name, operands, attributes, (Value(next(_ids), spec),), regions))
        return self.ops[-1].results[0]

    def load(self, spec, **attributes):
        self.arguments.append(Value(next(_ids), TensorSpec(spec.shape, spec.dtype)))
        return self.add("ttcore.load", spec, input=self.arguments[-1], **attributes)

    def region(self, result, *arguments):
        return Region((*self.arguments, *arguments), tuple(self.ops), (result,))

    def cost(self, result, traced=False):
        stored = self.add("ttcore.store", TensorSpec(result.spec.shape, result.spec.dtype), input=result)
        return estimate_program(Program("main", "n150", self.region(stored), options={"enable_trace": traced}))


def bound_bytes(cost):
    assert cost.estimated_us >= cost.bound_us
    return round(cost.bound_us * 1e3 * WORMHOLE.dram_gb_per_s)


def chain(builder, x, length):
    for _ in range(length):
        x = builder.add("ttnn.neg", x.spec, input_tensor=x)
    return x


def test_the_bound_counts_arguments_that_are_read_and_results_once():
    b = Builder()
    x, _unread = b.load(MIB), b.load(MIB)
    cost = b.cost(b.add("ttnn.add", MIB, input_tensor_a=chain(b, x, 2), input_tensor_b=x))
    assert (bound_bytes(cost), cost.dram_bytes) == (2 << 20, 7 << 20)
    assert cost.estimated_us == pytest.approx((HOST_CALL_NS + sum(estimate(op, WORMHOLE).ns for op in b.ops)) / 1e3)


def test_a_view_of_an_argument_costs_nothing():
    b = Builder()
    cost = b.cost(b.add("ttnn.reshape", tiled(2, 512, 512), input_tensor=b.load(MIB), shape=(2, 512, 512)))
    assert (cost.estimated_us, cost.bound_us, cost.dram_bytes) == (0, 0, 0)


def test_only_the_rows_that_are_looked_up_are_compulsory():
    b = Builder()
    table = b.add("ttcore.load_cached", rows(50_000, 256), inputs=[], key="table")
    found = b.add("ttnn.embedding", tiled(1, 32, 256), input_tensor=b.load(rows(1, 32, dtype="uint32")), weight=table)
    assert bound_bytes(b.cost(found)) == 32 * (4 + 512 + 512)


def test_a_cache_updated_in_place_is_not_written_whole():
    b = Builder()
    cache, update = b.load(tiled(1, 4, 1024, 64)), b.load(tiled(1, 1, 4, 64, memory=L1))
    operands = {
        "cache_tensor": cache,
        "input_tensor": update,
        "update_idxs_tensor": b.load(rows(1, dtype="int32", memory=L1)),
    }
    updated = b.add("ttnn.experimental.paged_update_cache", cache.spec, **operands)
    assert bound_bytes(b.cost(updated)) == 4 * 2 * 2048


def test_a_large_matmul_is_bound_by_the_peak_rate():
    b, x = Builder(), tiled(4096, 4096)
    cost = b.cost(
        b.add(
            "ttnn.matmul",
            x,
            input_tensor_a=b.load(x),
            input_tensor_b=b.load(x),
            compute_kernel_config={"math_fidelity": "HiFi4"},
        )
    )
    assert cost.estimated_us > cost.bound_us == pytest.approx(128**3 / 1e3)
    assert cost.flops == 2 * 4096**3


@pytest.mark.parametrize(("attributes", "runs"), [({"trip_count": 10}, 10), ({"trip_count": 0}, 0), ({}, 1)])
def test_a_loop_runs_its_count_or_once(attributes, runs):
    b, body, carried = Builder(), Builder(), Value(next(_ids), MIB)
    regions = Builder().region(carried, carried), body.region(chain(body, carried, 1), carried)
    cost = b.cost(b.add("ttcore.while", MIB, regions, initial=[b.load(MIB)], **attributes))
    assert cost.estimated_us == pytest.approx(runs * (HOST_CALL_NS + estimate(body.ops[0], WORMHOLE).ns) / 1e3)
    assert (cost.dram_bytes, bound_bytes(cost)) == (runs * (2 << 20), min(runs, 1) * (2 << 20))


def test_the_dearest_branch_counts():
    b = Builder()
    x = b.load(MIB)
    branches = tuple(branch.region(chain(branch, x, n)) for branch, n in ((Builder(), n) for n in (1, 3, 2)))
    assert b.cost(b.add("ttcore.case", MIB, branches, index=x)).dram_bytes == 3 * (2 << 20)


def test_trace_helps_small_ops_and_costs_large_ones_a_copy():
    def gain(spec):
        builders = Builder(), Builder()
        slow, fast = (b.cost(chain(b, b.load(spec), 20), traced) for b, traced in zip(builders, (False, True)))
        return slow.estimated_us / fast.estimated_us

    assert gain(tiled(32, 32)) > 2
    assert gain(tiled(4096, 4096)) == pytest.approx(20 / 21, rel=0.01)


@pytest.mark.parametrize(("traced", "owned", "copies"), [(False, True, 0), (True, False, 1), (True, True, 1)])
def test_a_trace_copies_a_new_result_out_or_back_to_a_donated_argument(traced, owned, copies):
    b = Builder()
    assert b.cost(chain(b, b.load(MIB, owned=owned), 1), traced).dram_bytes == (1 + copies) * (2 << 20)


def test_a_program_that_cannot_be_traced_is_priced_untraced():
    def priced(traced):
        b, branch = Builder(), Builder()
        x = b.load(tiled(32, 32))
        return b.cost(b.add("ttcore.case", x.spec, (branch.region(chain(branch, x, 9)),), index=x), traced)

    assert priced(True) == priced(False)
