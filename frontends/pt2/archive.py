"""The zip archive: a graph as JSON, and tensors as raw bytes."""

import io
import json
import pickle
import posixpath
import zipfile
from typing import Any

import torch
from torch._export.serde.serialize import deserialize_scalar_type

from ttc.hardware.errors import InputError

SCHEMA_VERSION = 8  # the major one, since PyTorch 2.5
_OLD_GRAPH = "serialized_exported_program.json"  # until PyTorch 2.7
_EXPORT = "Save the model with torch.export.save(torch.export.export(model, inputs), 'model.pt2')."


class Archive:
    def __init__(self, data: bytes) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        names = self._zip.namelist()
        graphs = [name for name in names if name.split("/")[-2:-1] == ["models"] and name.endswith(".json")]
        graphs = [name for name in graphs if name.endswith("/model.json")] or graphs
        graph = _OLD_GRAPH if _OLD_GRAPH in names else graphs[0] if len(graphs) == 1 else None
        if graph is None:
            is_pickle = any(name.endswith("data.pkl") for name in names)
            kind = "a pickle from torch.save or TorchScript, which is never loaded" if is_pickle else "a zip archive"
            raise InputError(f"this is {kind}: it does not hold one exported program", remedy=_EXPORT)
        self.program: dict[str, Any] = json.loads(self._zip.read(graph))
        if (version := self.program["schema_version"]["major"]) != SCHEMA_VERSION:
            raise InputError(f"the file has schema {version}, and ttc reads {SCHEMA_VERSION}", remedy=_EXPORT)
        self._root, self._model = (
            posixpath.dirname(posixpath.dirname(graph)),
            posixpath.basename(graph)[: -len(".json")],
        )

    def tensors(self) -> dict[str, Any]:
        """Parameters, buffers and constants, by their full names. Tied ones are one tensor."""
        found, names = dict[str, Any](), set(self._zip.namelist())
        for kind, old in (("weights", "serialized_state_dict.pt"), ("constants", "serialized_constants.pt")):
            folder = posixpath.join(self._root, "data", kind)
            for whole in names & {old, f"{folder}/{self._model}.pt"}:
                found |= self._unpickled(whole, f"its {kind}") or {}
            if (index := f"{folder}/{self._model}_{kind}_config.json") in names:
                shared: dict[str, Any] = {}
                for name, entry in json.loads(self._zip.read(index))["config"].items():
                    path, meta = f"{folder}/{entry['path_name']}", entry["tensor_meta"]
                    if (key := f"{path} {meta}") not in shared:
                        shared[key] = (
                            self._unpickled(path, f"'{name}'") if entry["use_pickle"] else self._raw(path, meta)
                        )
                    found[name] = shared[key]
        return found

    def _raw(self, path: str, meta: dict[str, Any]) -> torch.Tensor:
        data, dtype = bytearray(self._zip.read(path)), deserialize_scalar_type(meta["dtype"])
        sizes, strides = ([size["as_int"] for size in meta[key]] for key in ("sizes", "strides"))
        if 0 in sizes:
            return torch.empty(sizes, dtype=dtype)
        if not data:
            raise InputError("the file holds no values for its weights", remedy="Export with real ones, not on `meta`.")
        return torch.frombuffer(data, dtype=dtype).as_strided(sizes, strides, meta["storage_offset"]["as_int"])

    def _unpickled(self, path: str, what: str) -> Any:
        """`weights_only` builds tensors and plain containers, and refuses all else."""
        data = self._zip.read(path)
        try:
            return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True) if data else None
        except (pickle.UnpicklingError, RuntimeError):
            raise InputError(
                f"the file holds {what} as a pickled object, and those are never loaded",
                remedy="Export a model whose weights and constants are plain tensors.",
            ) from None
