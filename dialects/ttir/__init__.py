"""TTIR: tensor mathematics in any element type, with no layouts. Names follow tt-mlir's."""

from ttc.dialects.ttir.caches import *  # noqa: F403
from ttc.dialects.ttir.collectives import *  # noqa: F403
from ttc.dialects.ttir.elementwise import *  # noqa: F403
from ttc.dialects.ttir.experts import *  # noqa: F403
from ttc.dialects.ttir.layers import *  # noqa: F403
from ttc.dialects.ttir.movement import *  # noqa: F403
from ttc.dialects.ttir.reductions import *  # noqa: F403
