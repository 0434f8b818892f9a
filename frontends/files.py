"""Reads a model file, whichever kind it is."""

import codecs
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ttc.dialects.context import BYTECODE_MAGIC
from ttc.frontends.extras import needs_extra
from ttc.frontends.request import Request
from ttc.hardware.errors import InputError, TtcError
from ttc.hardware.tensors import Shape
from ttc.runtime.binary.envelope import IDENTIFIER

_ZIP_MAGIC = b"PK\x03\x04"
_LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class Model:
    name: str
    source: str | bytes  # MLIR text or bytecode
    shapes: Sequence[Shape] | None = None  # of its inputs, where the compiler has yet to fix them
    weight_files: Sequence[Path] = ()  # those that an ONNX model names beside itself
    state: Mapping[str, np.ndarray] = field(default_factory=dict)  # the first values of the inputs that it updates
    constants: frozenset[str] = frozenset()  # the names of a PyTorch model's other weights and buffers


def read_model(
    path: str,
    shapes: Sequence[Shape] | Mapping[str, Shape] | None = None,
    *,
    dims: Mapping[str, int] | None = None,
    dtype: str | None = None,
    constants: Mapping[str, Any] | None = None,
) -> Model:
    return read_request(path, Request(shapes, dims or {}, dtype, constants=constants or {}))


def read_request(path: str, request: Request) -> Model:
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    name = os.fsencode(path).decode(errors="replace")  # MLIR takes only UTF-8
    return decode_request(data, "<stdin>", request) if path == "-" else decode_request(data, name, request, Path(path))


def decode_request(data: bytes, name: str, request: Request, path: Path | None = None) -> Model:
    """`path` is the file that the data came from, beside which an ONNX model may keep its weights."""
    suffix = path.suffix.lower() if path else ""
    try:
        if data.startswith(_LFS_POINTER):
            raise InputError("this is a Git LFS pointer, not the model itself", remedy="Run `git lfs pull`.")
        if data[4:8] == IDENTIFIER:
            raise InputError("this is a compiled binary already", remedy="Give it to `ttc run`.")
        if data.startswith(_ZIP_MAGIC) or suffix == ".pt2":
            with needs_extra("torch"):
                from ttc.frontends.pt2.program import read_pt2
            return Model(name, **read_pt2(data, request)._asdict())
        if _is_onnx(data) or suffix == ".onnx":
            with needs_extra("onnx"):
                from ttc.frontends.onnx.model import first_state, parse_model, read_onnx
                from ttc.frontends.onnx.tensors import external_files
            model = parse_model(data)
            source = read_onnx(model, name, path, request)
            return Model(name, source, None, external_files(model, path) if path else (), first_state(model))
        shapes = request.shapes_in_turn()
        return Model(name, _stablehlo(data, name, shapes), shapes)
    except TtcError as error:
        error.location = error.location or name
        raise


def _is_onnx(data: bytes) -> bool:
    """It opens with its version, which protobuf writes as the byte 8 and a small number."""
    return data[:1] == b"\x08" and b"\x01" <= data[1:2] < b"\x40"


def _stablehlo(data: bytes, name: str, shapes: Sequence[Shape] | None) -> str | bytes:
    if data.startswith(BYTECODE_MAGIC):
        return data
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if is_utf16 or b"\0" not in data[:64]:
        return data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    if BYTECODE_MAGIC not in data:
        raise InputError("this is not StableHLO text or bytecode, a jax.export artifact, TTIR, a .pt2 file or ONNX")
    from ttc.frontends.exported import read_exported

    return read_exported(data, name, shapes)
