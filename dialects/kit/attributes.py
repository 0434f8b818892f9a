"""Python values as MLIR attributes, and back."""

from __future__ import annotations

import functools
import hashlib
import math
import re
import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from ttc.dialects.kit import bytecode
from ttc.dialects.kit.types import parse_type, type_text
from ttc.hardware import dtypes
from ttc.hardware.errors import CompileError
from ttc.hardware.tensors import TensorSpec

MAX_SPELLED = 1024  # bytes of a constant that may pass through text

Spelling = Callable[[Any], str]


def spell(value: Any) -> str:
    """The default spelling of a bool, number, string, sequence or mapping."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return f"{value} : {'ui64' if value >= 1 << 63 else 'i64'}"
    if isinstance(value, float):
        return f"{value:.17e} : f64" if math.isfinite(value) else f"0x{struct.pack('>d', value).hex()} : f64"
    if isinstance(value, str):
        return (
            '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in value.encode()) + '"'
        )
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{spell(key)} = {spell(item)}" for key, item in value.items()) + "}"
    if isinstance(value, Literal):
        return spell(value.digest)  # stands in for the array, which is attached without going through text
    return "[" + ", ".join(map(spell, value)) + "]"


def I32(value: int) -> str:
    return f"{value} : i32"


def SI32(value: int) -> str:
    return f"{value} : si32"


def I32_LIST(values: tuple[int, ...]) -> str:
    return "[" + ", ".join(f"{value} : {'i32' if abs(value) < 1 << 31 else 'i64'}" for value in values) + "]"


def I64_ARRAY(values: tuple[int, ...]) -> str:
    return f"array<i64: {', '.join(map(str, values))}>" if values else "array<i64>"


def decode(attribute: Any) -> Any:
    """An attribute of any builtin spelling as a plain Python value."""
    if isinstance(attribute, ir.BoolAttr | ir.IntegerAttr | ir.FloatAttr | ir.StringAttr | ir.FlatSymbolRefAttr):
        return attribute.value
    if isinstance(attribute, ir.DenseI64ArrayAttr | ir.DenseI32ArrayAttr | ir.DenseBoolArrayAttr):
        return tuple(attribute)
    if isinstance(attribute, ir.ArrayAttr):
        return tuple(map(decode, attribute))
    if isinstance(attribute, ir.DictAttr):
        return {item.name: decode(item.attr) for item in (attribute[index] for index in range(len(attribute)))}
    if isinstance(attribute, ir.DenseIntElementsAttr):
        return np.array(attribute).tolist()
    return str(attribute)


class Literal:
    """The values of a constant."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.spec = TensorSpec(array.shape, array.dtype.name)

    @functools.cached_property
    def _bytes(self) -> np.ndarray:
        return np.ascontiguousarray(self.array).reshape(-1).view(np.uint8)

    @functools.cached_property
    def digest(self) -> str:
        return f"{self.spec} {hashlib.sha256(self._bytes.data).hexdigest()}"

    def attach(self, op: Any, name: str) -> Any:
        """The op with this literal as a property; the op may be a new one."""
        dtype, text = self.spec.dtype, type_text(self.spec)
        if not dtypes.is_complex(dtype):
            raw = np.ascontiguousarray(self.array if dtype == "bool" else self._bytes.view(f"u{self.array.itemsize}"))
            op.attributes[name] = ir.DenseElementsAttr.get(raw.data, type=ir.Type.parse(text))
        elif self._bytes.size > MAX_SPELLED:  # the bindings cannot hold a dense attribute of this type
            resource = ir.DenseResourceElementsAttr.get_from_buffer(self._bytes.data, name, ir.Type.parse(text), 8)
            op.attributes[name] = resource
        else:
            source = f'"{op.name}"() <{{{name} = dense<"0x{self._bytes.tobytes().hex()}"> : {text}}}> : () -> {text}'
            return ir.Operation.parse(source).operation
        return op

    @classmethod
    def read(cls, op: Any, name: str) -> Literal:
        """The dense attribute `name` of an op whose one result has its type. A splat takes no memory."""
        spec = parse_type(str(op.result.type))
        dtype = dtypes.numpy_dtype(spec.dtype)
        size = spec.size * dtype.itemsize
        if size == 0:
            return cls(np.zeros(spec.shape, dtype))
        attribute: Any = None if dtypes.is_complex(spec.dtype) else op.attributes[name]
        is_dense = isinstance(attribute, ir.DenseElementsAttr)
        if is_dense and not attribute.is_splat and dtypes.is_numpys_own(dtype):
            return cls(np.array(attribute, dtype).reshape(spec.shape))
        if not is_dense and (raw := bytecode.resource_bytes(op)) is not None:
            if len(raw) != size:
                raise CompileError(f"this constant's resource has {len(raw)} bytes, but {spec} takes {size}")
            return cls(np.frombuffer(raw, dtype).reshape(spec.shape))
        if size > MAX_SPELLED and not (is_dense and attribute.is_splat) and (raw := bytecode.dense_bytes(op, size)):
            return cls(np.frombuffer(raw, dtype).reshape(spec.shape))
        text = op.get_asm(use_local_scope=True, assume_verified=True) if attribute is None else str(attribute)
        if "dense<" not in text:
            remedy = "Write it as `dense<...>`, or keep the file's `dialect_resources`."
            raise CompileError("this constant's values are not in the file", remedy=remedy)
        start = text.index("dense<") + len("dense<")
        values = _parse_elements(text[start : text.index(">", start)], dtype)
        return cls(np.broadcast_to(values[0], spec.shape) if values.size == 1 else values.reshape(spec.shape))


def _parse_elements(text: str, dtype: np.dtype[Any]) -> np.ndarray:
    if text.startswith('"0x'):
        return np.frombuffer(bytes.fromhex(text[3:-1]), dtype)
    words = re.findall(r"[\w.+-]+", text)
    if dtype == np.bool_:
        return np.array([word == "true" for word in words])
    if dtypes.is_integer(dtype.name):
        return np.array([int(word) for word in words], dtype)
    part = np.finfo(dtype).dtype if dtype.kind == "c" else dtype
    bits = np.dtype(f"u{part.itemsize}")
    parts = [np.array(int(w, 16), bits).view(part) if w.startswith("0x") else np.array(float(w), part) for w in words]
    return np.stack(parts).view(dtype)
