"""What the scripts of `--emit python` call. Each script gets a copy of the definitions that it uses."""

import argparse
import base64
import itertools
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import ttnn

from ttc.runtime import dtypes
from ttc.runtime.devices.ttnn import generic, opening, sending, transfers
from ttc.runtime.hardware.mesh import Sharding
from ttc.runtime.hardware.tensors import Shape, TensorSpec
from ttc.runtime.host import interpreter
from ttc.runtime.program import Operation, Value

Form = tuple[str, Shape]  # an element type and a shape

HAS_VALUES = "TT_METAL_SIMULATOR" in os.environ or "TT_METAL_MOCK_CLUSTER_DESC_PATH" not in os.environ


def _host_tensor(array: np.ndarray, shape: Shape, dtype: Any, layout: Any) -> Any:
    values = dtypes.cast(array, dtypes.carrier(dtype.name.lower())).reshape(shape)
    return transfers.host_tensor(values, dtype, layout)


def upload(array: np.ndarray, shape: Shape, dtype: Any, layout: Any, device: Any, memory_config: Any) -> Any:
    return ttnn.to_device(_host_tensor(array, shape, dtype, layout), device, memory_config)


def stage(array: np.ndarray, shape: Shape, dtype: Any, layout: Any) -> Any:
    return transfers.staged(_host_tensor(array, shape, dtype, layout))


def download(tensor: Any, dtype: str, shape: Shape) -> np.ndarray:
    values = transfers.to_numpy(tensor)
    return dtypes.cast(values if HAS_VALUES else np.zeros_like(values), dtypes.numpy_dtype(dtype)).reshape(shape)


class Parts(tuple[np.ndarray, ...]):
    """An array for each chip of a mesh. A plain array stands for one that is the same on all."""


def _part(value: Any, position: int) -> Any:
    if isinstance(value, list):
        return [_part(item, position) for item in value]
    return value[position] if isinstance(value, Parts) else value


def _mesh_tensor(array: Any, shape: Shape, dtype: Any, layout: Any, device: Any) -> Any:
    if not isinstance(array, Parts):
        return _host_tensor(array, shape, dtype, layout)
    return ttnn.from_host_shards([_host_tensor(part, shape, dtype, layout) for part in array], device.shape)


def upload_parts(array: Any, shape: Shape, dtype: Any, layout: Any, device: Any, memory_config: Any) -> Any:
    return ttnn.to_device(_mesh_tensor(array, shape, dtype, layout, device), device, memory_config)


def stage_parts(array: Any, shape: Shape, dtype: Any, layout: Any, device: Any) -> Any:
    return transfers.staged(_mesh_tensor(array, shape, dtype, layout, device))


def download_parts(tensor: Any, dtype: str, shape: Shape) -> Parts:
    return Parts(download(part, dtype, shape) for part in ttnn.get_device_tensors(tensor))


def own_parts(value: Any, dim: int, ranks: Sequence[int]) -> Parts:
    """Each chip keeps one of the equal parts along `dim`."""
    return Parts(np.split(_part(value, at), max(ranks) + 1, dim)[rank] for at, rank in enumerate(ranks))


def split(whole: np.ndarray, splits: Shape, blocks: Shape) -> Any:
    """An input as the chips hold it: cut `splits` times along each dimension, with one of the `blocks` on each."""
    stack = Sharding(splits, blocks).split(whole)
    return Parts(stack[position, ...] for position in range(len(blocks))) if any(blocks) else whole


def join(value: Any, splits: Shape, blocks: Shape) -> np.ndarray:
    return Sharding(splits, blocks).join(np.stack([_part(value, position) for position in range(len(blocks))]))


def point_to_point(tensor: Any, sender: Any, receiver: Any, **keywords: Any) -> Any:
    return sending.point_to_point(tensor, sender, receiver, **keywords)


def launch_kernel(inputs: Sequence[Any], **description: Any) -> Any:
    return generic.launch_kernel(inputs, **description)


def scalar(value: Any) -> int:
    """On a mesh, it is the same on every chip."""
    is_tensor = isinstance(value, ttnn.Tensor)
    return int((transfers.to_numpy(ttnn.get_device_tensors(value)[0]) if is_tensor else _part(value, 0)).item())


def trips(count: int | None = None) -> Iterable[int]:
    """The turns of a loop. The mock device has no values, so there each loop runs once."""
    if not HAS_VALUES:
        return range(1)
    return itertools.count() if count is None else range(count)


def branches(index: Any, count: int) -> Iterable[int]:
    """The branch to take, which is the last for an index out of range. The mock device takes them all."""
    if not HAS_VALUES:
        return range(count)
    chosen = scalar(index)
    return [chosen if 0 <= chosen < count else count - 1]


def constant(dtype: str, shape: Shape, packed: str) -> np.ndarray:
    return np.frombuffer(zlib.decompress(base64.b64decode(packed)), dtypes.numpy_dtype(dtype)).reshape(shape)


def on_host(name: str, results: Sequence[Form], operands: dict[str, Any], attributes: dict[str, Any]) -> list[Any]:
    """Runs one TTIR op in NumPy."""

    def described(given: Any) -> Any:
        if isinstance(given, list):
            return [described(array) for array in given]
        return Value(0, TensorSpec(given.shape, given.dtype.name))

    arrays = [array for given in operands.values() for array in (given if isinstance(given, list) else [given])]
    values = tuple(Value(0, TensorSpec(shape, dtype)) for dtype, shape in results)
    op = Operation(name, {key: described(given) for key, given in operands.items()}, attributes, values)
    return interpreter.run(op, arrays)


def on_host_parts(
    name: str, results: Sequence[Form], operands: dict[str, Any], attributes: dict[str, Any]
) -> list[Any]:
    """Once for each chip, unless all have the same operands."""
    given = (item for value in operands.values() for item in (value if isinstance(value, list) else [value]))
    chips = max((len(value) for value in given if isinstance(value, Parts)), default=0)
    if not chips:
        return on_host(name, results, operands, attributes)
    each = ({key: _part(value, position) for key, value in operands.items()} for position in range(chips))
    return [Parts(parts) for parts in zip(*(on_host(name, results, own, attributes) for own in each))]


def _read_input(path: str, dtype: str, shape: Shape) -> np.ndarray:
    try:
        array, wanted = np.asarray(np.load(path)), dtypes.numpy_dtype(dtype)
    except (OSError, ValueError, EOFError) as error:
        sys.exit(f"error: cannot read {path}: {error}")
    if array.dtype.kind == "V" and array.itemsize == wanted.itemsize:  # how NumPy saves bfloat16
        array = array.view(wanted)
    if array.shape != shape:
        sys.exit(f"error: {path} must have the shape {shape}, but has {array.shape}")
    return dtypes.cast(array, wanted)


def _random_input(random: np.random.Generator, dtype: str, shape: Shape) -> np.ndarray:
    is_whole = dtype == "bool" or dtypes.is_integer(dtype)
    values = random.integers(0, 2, shape) if is_whole else random.random(shape, np.float32) - 0.5
    return dtypes.cast(np.asarray(values), dtypes.numpy_dtype(dtype))


def run_script(
    forms: Sequence[Form], prepare: Callable[..., Any], forward: Callable[..., Any], **settings: Any
) -> None:
    parser = argparse.ArgumentParser(description="Runs the program once.")
    parser.add_argument("inputs", nargs="*", metavar="IN.npy", help="one for each input; without any, random values")
    parser.add_argument("-o", "--output", metavar="OUT.npz", help="where to save the results")
    arguments = parser.parse_args()
    if arguments.inputs and len(arguments.inputs) != len(forms):
        parser.error(f"the program takes {len(forms)} inputs, but got {len(arguments.inputs)}")
    random = np.random.default_rng(0)
    inputs = [_read_input(path, *form) for path, form in zip(arguments.inputs, forms)]
    inputs = inputs or [_random_input(random, *form) for form in forms]

    shape = settings.pop("mesh", None)
    devices = opening.open_chips(shape, **settings) if shape else [ttnn.open_device(device_id=0, **settings)]
    try:
        outputs = forward(devices[0], inputs, prepare(devices[0], inputs))
    finally:
        opening.close_chips(devices)
    for index, output in enumerate(outputs):
        print(f"output {index}: {output.dtype}{list(output.shape)}")
    if arguments.output:  # .npz knows only NumPy's own types
        np.savez(arguments.output, *(out if out.dtype.isbuiltin == 1 else out.astype(np.float32) for out in outputs))
