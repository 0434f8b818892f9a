"""A model's parameters by name, such as `blocks.0.attention.query.kernel`."""

from collections.abc import Mapping
from typing import Any, TypeVar

from flax import nnx

Model = TypeVar("Model", bound=nnx.Module)
Parameters = dict[str, Any]


def _name(path: Any) -> str:
    return ".".join(map(str, path))


def named_parameters(model: nnx.Module) -> Parameters:
    return {_name(path): value.get_value() for path, value in nnx.to_flat_state(nnx.state(model, nnx.Param))}


def with_parameters(model: Model, parameters: Mapping[str, Any]) -> Model:
    """A copy of `model`, with these in place of its parameters of the same names."""
    copy = nnx.clone(model)
    for path, variable in nnx.to_flat_state(nnx.state(copy, nnx.Param)):
        if _name(path) in parameters:
            variable.set_value(parameters[_name(path)])
    return copy
