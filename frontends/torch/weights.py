"""What the compiler is told of a module's weights: their names, and which are quantised."""

import os
import re
from collections.abc import Sequence

import torch

from ttc.hardware.targets import TILE
from ttc.passes.naming import dotted

_MEMBERS = ("_modules", "_parameters", "_buffers")


def names_in_state(sources: Sequence[str]) -> list[str]:
    """As `state_dict` has them, from Dynamo's L['self']._modules['up']._parameters['weight']; "" for other inputs."""
    paths = [dotted(re.sub(r"^[LG](?=\[)", "", source)).split(".") for source in sources]
    starts = [next((n for n, part in enumerate(path) if part in _MEMBERS), None) for path in paths]
    roots = [path[:start] for path, start in zip(paths, starts) if start is not None]
    shared = len(os.path.commonprefix(roots))  # the variable that holds the module, unless there are several
    return [
        "" if start is None else ".".join(part for part in path[shared:] if part not in _MEMBERS)
        for path, start in zip(paths, starts)
    ]


def is_quantised(tensor: torch.Tensor) -> bool:
    """A matrix of bytes, which is no table of positions."""
    is_matrix = sum(size > 1 for size in tensor.shape) > 1 and tensor.numel() >= TILE * TILE // 4
    return is_matrix and tensor.dtype in (torch.int8, torch.uint8)


def is_ternary(tensor: torch.Tensor) -> bool:
    """A matrix of floats that are all -1, 0 or 1, as transformers unpacks BitNet's weights."""
    if tensor.dim() != 2 or tensor.numel() < TILE * TILE or not tensor.is_floating_point() or tensor.itemsize < 2:
        return False
    return all(torch.equal(part, part.sign()) for part in (tensor[0], tensor)) and bool(tensor.min() < 0)
