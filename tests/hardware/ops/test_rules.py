import pytest

from support.mesh_forms import MESH_FORMS
from support.op_forms import FORMS
from support.refused_forms import REFUSED_BY_TTNN, WRONG_IN_TTNN, binary, unary, whole
from support.ttnn_ops import op, tiled
from ttc.hardware.errors import DeviceError
from ttc.hardware.ops import CALLS
from ttc.hardware.targets import WORMHOLE
from ttc.hardware.tensors import L1, Memory

REFUSED = REFUSED_BY_TTNN | WRONG_IN_TTNN | {"float activation": binary("add", whole, whole, activations=("gelu",))}


def test_every_rule_of_these_families_has_random_forms():
    apart = (
        "matmul",
        "convolution",
        "pooling",
        "attention",
        "generic",
    )  # tested with the configs and kernels that passes give them
    names = {name for name, call in CALLS.items() if not call.__module__.endswith(apart)}
    assert names - set(FORMS) - set(MESH_FORMS) == {"ttnn.to_device", "ttnn.from_device", "ttnn.deallocate"}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_refusal_names_the_op_and_the_reason(reason):
    with pytest.raises(DeviceError) as raised:
        REFUSED[reason].scratch(WORMHOLE)
    assert raised.value.cause.startswith(REFUSED[reason].name) and reason in raised.value.cause


def test_an_unknown_call_is_refused():
    with pytest.raises(DeviceError, match="ttnn.frobnicate"):
        unary("frobnicate", whole).scratch(WORMHOLE)


def test_elementwise_ops_take_equal_shards_only():
    x = tiled(64, 64, memory=Memory("l1", "height", (2, 1), 2, (32, 64)))
    binary("add", x, x).scratch(WORMHOLE)
    binary("add", x, tiled(1, 64)).scratch(WORMHOLE)
    with pytest.raises(DeviceError, match="equal L1 shards"):
        binary("add", x, tiled(64, 64, memory=Memory("l1", "width", (2, 1), 2, (64, 32)))).scratch(WORMHOLE)


@pytest.mark.parametrize(("name", "given"), [("softmax", {"dim": 1}), ("layer_norm", {"epsilon": 1e-5})])
def test_buffers_grow_with_a_row_until_it_is_streamed(name, given):
    def buffers(width):
        return unary(name, tiled(32, width), **given).scratch(WORMHOLE).circular_buffer_bytes

    assert buffers(256) < buffers(2048)
    assert buffers(100_000) == buffers(1_000_000) < WORMHOLE.l1_usable_bytes


def test_temporaries_lie_in_the_memory_of_their_tensors():
    def scratch(**memory):
        x = tiled(40, 70, **memory)
        return op("concat", tiled(80, 70, **memory), tensors=[x, x], dim=0).scratch(WORMHOLE)

    assert scratch().l1_bytes == 0 < scratch().dram_bytes
    assert scratch(memory=L1).dram_bytes == 0 < scratch(memory=L1).l1_bytes
