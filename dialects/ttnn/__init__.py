"""TTNN: each op is one function of the ttnn library, and its fields are that function's arguments, in order.

A call's `memory_config`, `dtype` and `layout` are those of its result's type. An op is built with its result
interleaved in DRAM, and `place` moves it. What each op accepts is in `runtime/hardware/`.
"""

from ttc.dialects.ttnn.collectives import *  # noqa: F403
from ttc.dialects.ttnn.elementwise import *  # noqa: F403
from ttc.dialects.ttnn.generic import *  # noqa: F403
from ttc.dialects.ttnn.layers import *  # noqa: F403
from ttc.dialects.ttnn.movement import *  # noqa: F403
from ttc.dialects.ttnn.reductions import *  # noqa: F403
from ttc.dialects.ttnn.transformer import *  # noqa: F403
