"""Where each parameter and each example lies on a mesh of chips."""

import re
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ttc.hardware.errors import InputError
from ttc.hardware.targets import TARGETS
from ttc.models.nn.decoder import Decoder
from ttc.models.nn.parameters import Parameters, named_parameters
from ttc.models.training.config import Config

# The first product of each pair is split by columns and the second by rows, so a pair needs one reduction.
_BY_COLUMNS = re.compile(r".*\.(query|key|value|gate|up)\.(kernel|bias|lora\.lora_b)")
_BY_ROWS = re.compile(r".*\.(output|down)\.(kernel|lora\.lora_a)")
_IN_BLOCK = re.compile(r"blocks\.(\d+)\.(.*)")


class Layout:
    """In a pipeline, `blocks.N.x` stacks `x` of the Nth block of every stage. Checkpoints hold no such stacks."""

    def __init__(self, config: Config, model: Any, devices: Sequence[Any]) -> None:
        _require_chips(config.mesh.chips, devices)
        _require_even_split(config, model)
        self._sizes, self.stages = config.mesh, config.mesh.pipeline
        self.blocks_a_stage = model.config.layers // self.stages if isinstance(model, Decoder) else 0
        axes = {name: size for name, size in config.mesh.model_dump().items() if size > 1} or {"data": 1}
        self.mesh = Mesh(np.reshape(devices[: config.mesh.chips], list(axes.values())), tuple(axes))
        self._names = list(named_parameters(model))
        self._shapes = self.stacked_shapes(named_parameters(model))
        self._in_use = {name: self._sharding(name, 1) for name in self._shapes}
        self.replicated = self.on()
        self.batch = self.on(None, tuple(axis for axis in ("data", "fsdp") if axes.get(axis, 1) > 1) or None)

    def on(self, *axes: Any) -> Any:
        if self.mesh.size == 1:
            return jax.sharding.SingleDeviceSharding(self.mesh.devices.item())
        return NamedSharding(self.mesh, PartitionSpec(*axes))

    def stacked_shapes(self, shapes: Parameters) -> Parameters:
        return jax.eval_shape(lambda given: self.stack(given, jax.numpy), shapes)

    def stored(self, stacked: Parameters) -> dict[str, Any]:
        return {name: self._sharding(name, self._sizes.fsdp) for name in stacked}

    def gather(self, parameters: Parameters) -> Parameters:
        """Fully sharded parameters are put together for their use."""
        in_use = {name: self._in_use[name] for name in parameters}
        return jax.lax.with_sharding_constraint(parameters, in_use) if self._sizes.fsdp > 1 else parameters

    def scatter(self, gradients: Parameters) -> Parameters:
        return jax.lax.with_sharding_constraint(gradients, self.stored(gradients)) if self.mesh.size > 1 else gradients

    def is_stacked(self, name: str) -> bool:
        return self.stages > 1 and bool(_IN_BLOCK.fullmatch(name))

    def stack(self, parameters: Parameters, numpy: Any = np) -> Parameters:
        stacks: dict[str, dict[int, Any]] = {}
        for name in filter(self.is_stacked, parameters):
            stack, stage = self._place(name)
            stacks.setdefault(stack, {})[stage] = parameters[name]
        others = {name: array for name, array in parameters.items() if not self.is_stacked(name)}
        return others | {name: numpy.stack([parts[s] for s in range(self.stages)]) for name, parts in stacks.items()}

    def unstack(self, stacked: Parameters) -> Parameters:
        places = {name: self._place(name) for name in filter(self.is_stacked, self._names)}
        others = {name: array for name, array in stacked.items() if not self.is_stacked(name)}
        return others | {name: stacked[stack][stage] for name, (stack, stage) in places.items() if stack in stacked}

    def _place(self, name: str) -> tuple[str, int]:
        _, index, rest = name.split(".", 2)
        stage, position = divmod(int(index), self.blocks_a_stage)
        return f"blocks.{position}.{rest}", stage

    def _sharding(self, name: str, fsdp: int) -> Any:
        shape = self._shapes[name].shape
        axes: list[str | None] = [None] * len(shape)
        if self.is_stacked(name):
            axes[0] = "pipeline"
        if self._sizes.tensor > 1 and (_BY_COLUMNS.fullmatch(name) or _BY_ROWS.fullmatch(name)):
            axes[-1 if _BY_COLUMNS.fullmatch(name) else -2] = "tensor"
        free = [index for index, extent in enumerate(shape) if not axes[index] and extent % fsdp == 0]
        if fsdp > 1 and free and len(shape) - self.is_stacked(name) > 1:  # gathering a vector costs more than it saves
            axes[max(free, key=lambda index: shape[index])] = "fsdp"
        return self.on(*axes)


def _require_chips(chips: int, devices: Sequence[Any]) -> None:
    if jax.process_count() > 1 and chips != len(devices):
        raise InputError(
            f"the mesh has {chips} chips, and the hosts {len(devices)}", remedy="Use all, as with mesh.data."
        )
    if chips <= len(devices):
        return
    enough = sorted((name for name in TARGETS if TARGETS[name].chips >= chips), key=lambda name: TARGETS[name].chips)
    raise InputError(
        f"the mesh needs {chips} chips, and {getattr(devices[0], 'target', 'the CPU')} has {len(devices)}",
        remedy="Use a smaller mesh" + (f", or --target {' or '.join(enough)}." if enough else "."),
    )


def _require_even_split(config: Config, model: Any) -> None:
    mesh = config.mesh
    splits = [("batch", config.batch, "mesh.data × mesh.fsdp", mesh.data * mesh.fsdp)]
    if isinstance(model, Decoder):
        sizes = model.config
        splits += [
            ("model.layers", sizes.layers, "mesh.pipeline", mesh.pipeline),
            ("model.heads", sizes.heads, "mesh.tensor", mesh.tensor),
            ("model.kv_heads", sizes.groups, "mesh.tensor", mesh.tensor),
            ("model.hidden", model.blocks[0].up.out_features, "mesh.tensor", mesh.tensor),
            ("model.width", sizes.width, "mesh.fsdp", mesh.fsdp),
        ]
    elif mesh.tensor > 1 or mesh.pipeline > 1:
        raise InputError("a linear model has no heads or layers to split", remedy="Use mesh.data.")
    for key, size, axis, parts in splits:
        if size % parts:
            raise InputError(
                f"{key} is {size}, which cannot be split over {parts} chips ({axis})",
                remedy=f"Make {key} a multiple of {parts}, or change the mesh.",
            )


def placed(arrays: Any, shardings: Any) -> Any:
    """Every host has the whole arrays, and gives its chips their parts."""
    return jax.tree.map(
        lambda x, where: jax.make_array_from_callback(np.shape(x), where, np.asarray(x).__getitem__), arrays, shardings
    )


def on_host(array: jax.Array) -> np.ndarray:
    """Of an array that spans hosts, all must ask together."""
    is_here = array.is_fully_addressable or array.is_fully_replicated
    return np.array(array if is_here else multihost_utils.process_allgather(array, tiled=True))
