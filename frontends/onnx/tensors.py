"""The tensors of an ONNX file, inside it or beside it."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Message
from onnx import numpy_helper

from ttc.hardware.errors import InputError


def element_type(code: int) -> np.dtype[Any]:
    if code in (onnx.TensorProto.STRING, onnx.TensorProto.UNDEFINED) or code not in onnx.TensorProto.DataType.values():
        name = "string" if code == onnx.TensorProto.STRING else f"number {code}"
        raise InputError(f"the element type {name} is not supported", remedy="Give the model numbers.")
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))


def read_tensor(tensor: onnx.TensorProto, model: Path | None) -> np.ndarray:
    """`model` is the file that holds the tensor, where there is one."""
    element_type(tensor.data_type)
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        tensor = onnx.TensorProto(
            name=tensor.name, dims=tensor.dims, data_type=tensor.data_type, raw_data=_external_bytes(tensor, model)
        )
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError) as error:
        raise InputError(f"the tensor '{tensor.name}' is damaged: {error}", remedy="Export the model again.") from None


def read_sparse(tensor: onnx.SparseTensorProto, model: Path | None) -> np.ndarray:
    values, positions = read_tensor(tensor.values, model), read_tensor(tensor.indices, model)
    dense = np.zeros(tuple(tensor.dims), values.dtype)
    dense.flat[positions if positions.ndim == 1 else np.ravel_multi_index(tuple(positions.T), dense.shape)] = values
    return dense


def external_files(model: onnx.ModelProto, path: Path) -> list[Path]:
    """All that the model names, whether or not its results need them."""
    tensors = (part for part in messages_in(model) if isinstance(part, onnx.TensorProto))
    entries = (entry for tensor in tensors for entry in tensor.external_data)
    return [path.parent / name for name in {entry.value for entry in entries if entry.key == "location"}]


def messages_in(message: Message) -> Iterator[Any]:
    """It and all its parts. A tensor's values are not read."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type:
            value = getattr(message, field.name)
            for part in [value] * message.HasField(field.name) if isinstance(value, Message) else value:
                yield from messages_in(part)


def _external_bytes(tensor: onnx.TensorProto, model: Path | None) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    about = f"the tensor '{tensor.name}' is kept in '{location}'"
    if model is None:
        raise InputError(f"{about}, beside the model", remedy="Give the model by its path.")
    try:
        path = _beside(model, location)
        if path is None:
            raise InputError(f"{about}, which is outside the model's folder", remedy="Keep its data beside the model.")
        if not path.is_file():
            raise InputError(f"{about}, which is missing", remedy=f"Put that file in {model.absolute().parent}.")
        offset, size = int(entries.get("offset", 0)), path.stat().st_size
        whole = math.prod(tensor.dims) * element_type(tensor.data_type).itemsize
        length = int(entries.get("length", min(whole, size - offset)))
        if not 0 <= offset <= offset + length <= size:
            raise InputError(f"{about}, which is too short for it", remedy="Copy or download that file again.")
        with path.open("rb") as stream:
            stream.seek(offset)
            return stream.read(length)
    except (OSError, ValueError) as error:
        raise InputError(f"{about}, which cannot be read: {error}") from None


def _beside(model: Path, location: str) -> Path | None:
    """Links may lead to the folder that the model's own link leads to, as they do in the Hugging Face cache."""
    if os.path.isabs(location) or os.path.normpath(location).split(os.sep)[0] == os.pardir:
        return None
    path = (model.parent / location).resolve()
    return path if any(map(path.is_relative_to, (model.parent.resolve(), model.resolve().parent))) else None
