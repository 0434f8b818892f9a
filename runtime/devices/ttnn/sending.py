"""ttnn.point_to_point, also on the mock device. `--emit python` copies this into its scripts."""

import math
import os
from typing import Any

import ttnn

from ttc.runtime.devices.ttnn import graphs


def point_to_point(tensor: Any, sender: Any, receiver: Any, **keywords: Any) -> Any:
    """ttnn's mock crashes on a program that leaves a chip idle, so there it is built and checked, but not sent."""
    is_mock = "TT_METAL_MOCK_CLUSTER_DESC_PATH" in os.environ and "TT_METAL_SIMULATOR" not in os.environ
    leaves_idle = math.prod(tensor.device().shape) > len({tuple(sender), tuple(receiver)})
    if is_mock and leaves_idle and not ttnn.graph.is_graph_capture_active():
        with graphs.capturing(ttnn.graph.RunMode.NO_DISPATCH):
            return ttnn.point_to_point(tensor, sender, receiver, **keywords)
    return ttnn.point_to_point(tensor, sender, receiver, **keywords)
