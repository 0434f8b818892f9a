"""A module with its examples, as `ttc.compile` and `ttc.check` take it."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from ttc.frontends.torch import arrays
from ttc.hardware.errors import InputError


def tensors_in(examples: Sequence[Any]) -> list[Any]:
    """In the order of the program's inputs. Numbers are constants of the export."""
    return [x for x in pytree.tree_leaves(tuple(examples)) if hasattr(x, "shape")]


def as_exported(module: Any, examples: Sequence[Any]) -> torch.export.ExportedProgram:
    if isinstance(module, torch.export.ExportedProgram):
        return module

    def own(x: Any) -> Any:
        """A copy, or one tensor that is given twice would become one input."""
        return (x.detach() if torch.is_tensor(x) else arrays.from_numpy(x)).clone()

    try:
        with torch.no_grad():
            return torch.export.export(module, pytree.tree_map_only((torch.Tensor, np.ndarray), own, tuple(examples)))
    except Exception as error:  # the user's own code runs here
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        remedy = 'Give an example of each argument of `forward`. torch.compile(model, backend="tt") takes more models.'
        raise InputError(
            f"torch.export cannot capture this {type(module).__name__} ({cause})", remedy=remedy
        ) from error


def as_file(program: torch.export.ExportedProgram) -> bytes:
    torch.export.save(program, stream := io.BytesIO())
    return stream.getvalue()
