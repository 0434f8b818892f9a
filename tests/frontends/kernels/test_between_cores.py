"""Multicast, semaphores and integers in kernels written in Python."""

import numpy as np
import pytest

import ttc
from support.block_programs import WRITTEN_ACROSS_CORES
from support.compare import f32
from support.real_ttnn import needs_ttnn, replay
from ttc import kernels as tk


def test_a_row_of_cores_shares_tiles_and_works_on_integers():
    function, x, scales = WRITTEN_ACROSS_CORES["multicast"]
    turns, rows = np.divmod(np.arange(6), 2)
    shared = scales.reshape(5, 32, 32)[np.minimum(turns + 3 * rows, 4)]
    added = (shared * 4).astype(np.int32) * np.maximum(turns, 1)[:, None, None]
    np.testing.assert_array_equal(
        ttc.compile(function, x, scales)(x, scales), (x // 7 ^ x % -5) + np.tile(added.reshape(-1, 32), 3)
    )


@needs_ttnn
def test_the_mock_accepts_semaphores():
    assert replay(ttc.compile(*WRITTEN_ACROSS_CORES["multicast"])._program).peak_bytes


def copying(before, last=1):
    @tk.kernel(grid=(2, 1))
    def copy(x, out):
        tiles, gate = tk.buffer(x), tk.semaphore()

        @tk.reader
        def read():
            before(gate)
            for _ in range(max(1 - tk.core(), last)):
                tiles.multicast(x[0], 0, 1)

        @tk.writer
        def write():
            for _ in range(max(1 - tk.core(), last)):
                out[tk.core()] = tiles.pop()

    return copy


def test_cores_signal_each_other():
    x = f32(32, 64)
    program = ttc.compile(copying(lambda gate: (gate.signal(1 - tk.core()), gate.wait(1))), x)
    np.testing.assert_array_equal(program(x), np.tile(x[:, :32], 2))


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (
            copying(lambda gate: (gate.wait(1), gate.signal(1 - tk.core()))),
            r"(?s)on core 0:.*semaphore 0 to reach 1.*and on core 1",
        ),
        (copying(lambda gate: None, last=0), r"(?s)deadlock.*on core 0.*Every core of a multicast must take part"),
        (copying(lambda gate: gate.signal(2)), "there is no core 2"),
    ],
)
def test_what_would_hang_a_chip_is_refused(kernel, cause):
    with pytest.raises(ttc.TtcError, match=cause):
        ttc.compile(kernel, f32(32, 64))
