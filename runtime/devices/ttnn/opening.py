"""Opens one chip or a mesh. `--emit python` copies these functions into its scripts."""

import math
import os
from typing import Any

import ttnn

from ttc.runtime.devices.ttnn.loading import MOCK_SYSTEM


def open_chips(shape: tuple[int, int], **settings: Any) -> list[Any]:
    """Gives the device to work on, then any that must stay open around it."""
    if os.environ.get(MOCK_SYSTEM):
        # With dispatch on Ethernet cores, as on a real n300, ttnn's mock checks programs against the wrong grid.
        os.environ["TT_METAL_MOCK_CLUSTER_DESC_PATH"] = os.environ[MOCK_SYSTEM]
        settings["dispatch_core_config"] = ttnn.DispatchCoreConfig(ttnn.DispatchCoreType.WORKER)
    if shape == (1, 1):
        return [ttnn.open_device(device_id=0, **settings)]
    whole = _arrangement(shape)
    ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
    try:
        device = ttnn.open_mesh_device(ttnn.MeshShape(*whole), **settings)
    except RuntimeError:
        ttnn.set_fabric_config(ttnn.FabricConfig.DISABLED)
        raise
    return [device] if whole == shape else [device.create_submesh(ttnn.MeshShape(*shape)), device]


def _arrangement(shape: tuple[int, int]) -> tuple[int, int]:
    """All the system's chips, so that `shape` lies within them: the fabric starts only when every chip is open."""
    rows, columns = ttnn._ttnn.multi_device.SystemMeshDescriptor().shape()
    for whole in ((rows, columns), (columns, rows), (1, rows * columns), (rows * columns, 1)):
        if shape[0] <= whole[0] and shape[1] <= whole[1]:
            return whole
    raise RuntimeError(f"a {shape[0]}x{shape[1]} mesh does not fit this system's {rows}x{columns} chips")


def close_chips(devices: list[Any]) -> None:
    has_fabric = math.prod(devices[0].shape) > 1
    for device in devices:
        ttnn.close_mesh_device(device)
    if has_fabric:
        ttnn.set_fabric_config(ttnn.FabricConfig.DISABLED)
