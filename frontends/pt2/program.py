"""From the bytes of a .pt2 file to StableHLO."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._export.serde.serialize import deserialize_scalar_type
from torch.fx import traceback
from torch.utils import _pytree as pytree

from ttc.frontends.angles import Link, angles_in
from ttc.frontends.pt2.archive import Archive
from ttc.frontends.pt2.replay import LARGEST_BFLOAT16, Json, Replay, names_in
from ttc.frontends.pt2.sizes import fix_inputs
from ttc.frontends.request import Request
from ttc.frontends.torch.exported import Imported, laid_out, to_stablehlo
from ttc.hardware.errors import InputError
from ttc.hardware.tensors import Shape

_HELD = {"parameter": "parameter_name", "buffer": "buffer_name", "tensor_constant": "tensor_constant_name"}
_UPDATED = {"buffer_mutation": "buffer_name", "parameter_mutation": "parameter_name"}  # in a decomposed program
_TRIGONOMETRY = ("sin", "cos", "tan", "polar")
_LAYERS = re.compile(r"linear|matmul|einsum|(add|badd)?b?mm|conv\w+|\w*attention\w*|lstm|gru")
# What a file that is not as PyTorch writes it causes, in the zip, JSON and tensor readers.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    SyntaxError,
    RuntimeError,
    AttributeError,
)


class _Saved(torch.nn.Module):
    """The saved graph as a module, none of whose names come from the file."""

    def __init__(self, saved: Json, state: Mapping[str, Any], floats: torch.dtype | None) -> None:
        super().__init__()
        self._saved, self._replay = saved, Replay(floats)
        self._buffers_by_name: dict[str, str] = {}
        self._held: dict[str, str] = {}  # the buffer for each name of the graph
        self.weight_names: dict[str, str] = {}  # the file's name for each buffer
        exact = _exact_values(saved) if floats else set()
        for spec in saved["signature"]["input_specs"]:
            ((kind, content),) = spec.items()
            if kind in _HELD:
                tensor = state[content[_HELD[kind]]]
                self._held[content["arg"]["name"]] = buffer = f"held_{id(tensor)}"
                self._buffers_by_name[content[_HELD[kind]]] = buffer
                if not hasattr(self, buffer):
                    self.weight_names[buffer] = str(content[_HELD[kind]])
                    own = torch.float32 if content["arg"]["name"] in exact else floats
                    self.register_buffer(buffer, _converted(tensor.detach(), own))
            elif kind not in ("user_input", "constant_input"):
                raise InputError(f"the program takes a {kind.replace('_', ' ')}", remedy="Export one of tensors alone.")

    def forward(self, *inputs: torch.Tensor) -> list[Any]:
        given, graph = iter(inputs), self._saved["graph"]
        names = [names_in(argument) for argument in graph["inputs"]]
        values = [name and (getattr(self, self._held[name]) if name in self._held else next(given)) for name in names]
        with traceback.preserve_node_meta():
            results = self._replay.run(graph, values)
        kinds = [next(iter(spec.items())) for spec in self._saved["signature"]["output_specs"]]
        if any(kind in _UPDATED for kind, _ in kinds):  # a result may be a view of what is about to change
            results = [x.clone() if torch.is_tensor(x) else x for x in results]
        for x, (kind, content) in zip(results, kinds):
            if kind in _UPDATED:
                getattr(self, self._buffers_by_name[content[_UPDATED[kind]]]).copy_(x)
            elif kind == "user_input_mutation":
                values[names.index(content["user_input_name"])].copy_(x)
        return [x for x, (kind, _) in zip(results, kinds) if kind == "user_output"]


def _exact_values(saved: Json) -> set[str]:
    """The names of the angles, and of the scales of quantised values."""

    def names(arguments: Iterable[Json]) -> list[str]:
        return [name for name in pytree.tree_leaves([names_in(x) for x in arguments]) if name]

    def links(graph: Json) -> Iterator[Link]:
        for node in graph["nodes"]:
            arguments, op = [entry["arg"] for entry in node["inputs"]], node["target"].split(".")[3:4] or [""]
            inner = [link for x in arguments if "as_graph" in x for link in links(x["as_graph"]["graph"])]
            is_layer = bool(_LAYERS.fullmatch(op[0]))
            takes_angles = op[0] in _TRIGONOMETRY or any(link.takes_angles for link in inner)
            yield Link(names(arguments), names(node["outputs"]), takes_angles, is_layer, op[0] == "sym_size")

    nodes = saved["graph"]["nodes"]
    scales = [x["arg"] for node in nodes for x in node["inputs"] if x["name"] == "scales"]
    return angles_in(list(links(saved["graph"])), _input_names(saved).values()) | set(names(scales))


def _example(described: Json, shape: Shape, floats: torch.dtype | None) -> torch.Tensor:
    dtype = deserialize_scalar_type(described["dtype"])
    strides = [
        x["as_int"] if "as_int" in x else (x["as_expr"]["hint"] or {}).get("as_int", 0) for x in described["strides"]
    ]
    is_static = all("as_int" in size for size in described["sizes"])
    offset = described["storage_offset"].get("as_int") if is_static else None
    return laid_out(shape, floats if floats and dtype.is_floating_point else dtype, strides, offset)


def _converted(tensor: torch.Tensor, floats: torch.dtype | None) -> torch.Tensor:
    """Vectors wait until they meet such floats, so that the frequencies of a rotary embedding keep their digits."""
    if not floats or not tensor.is_floating_point():
        return tensor
    wide = tensor.float()
    wide = torch.where(wide.isinf(), wide, wide.clamp(-LARGEST_BFLOAT16, LARGEST_BFLOAT16))
    return wide.to(floats) if sum(size > 1 for size in tensor.shape) > 1 else wide


def _input_names(saved: Json) -> dict[str, str]:
    """The graph's name for each tensor that the user gives, by its name in `forward` where it has one of its own."""
    specs = [spec for spec in saved["signature"]["input_specs"] if "user_input" in spec or "constant_input" in spec]
    own = [names_in(spec["user_input"]["arg"]) if "user_input" in spec else None for spec in specs]
    signature = next((entry["signature"] for entry in saved["module_call_graph"] if not entry["fqn"]), None) or {}
    groups = json.loads(signature["in_spec"])[1]["children_spec"] if signature else []
    is_flat = all(child["type"] is None for group in groups for child in group["children_spec"])
    spelt: Sequence[str | None] = signature.get("forward_arg_names") or ()
    for name in filter(None, own):
        if name not in saved["graph"]["tensor_values"]:
            raise InputError(f"input '{name}' is a dynamic number", remedy="Export it as a constant, or as a tensor.")
    return {str(outer): name for outer, name in zip(spelt if is_flat and len(spelt) == len(own) else own, own) if name}


def read_pt2(data: bytes, request: Request) -> Imported:
    request.require_no_constants()
    floats = getattr(torch, request.dtype) if request.dtype else None
    try:
        archive = Archive(data)
        saved = archive.program["graph_module"]
        inputs = _input_names(saved)
        shapes = fix_inputs(archive.program, inputs, request)
        examples = [
            _example(saved["graph"]["tensor_values"][own], shapes[name], floats) for name, own in inputs.items()
        ]
        module = _Saved(saved, archive.tensors(), floats)
        with torch.no_grad():
            program = torch.export.export(module, tuple(examples), strict=False)
    except _DAMAGE as error:
        cause = f"{type(error).__name__}: {str(error).strip().splitlines()[0] if str(error).strip() else ''}"
        raise InputError(
            f"this is no .pt2 file, or a damaged one ({cause})", remedy="Export the model again."
        ) from error
    return to_stablehlo(program, names=list(inputs), weight_names=module.weight_names, shared=request.state)
