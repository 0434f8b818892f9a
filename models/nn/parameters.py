"""A model's parameters by name, such as `blocks.0.attention.query.kernel`."""

from collections.abc import Mapping
from typing import Any, TypeVar

from flax import nnx

from ttc.hardware.errors import InputError

Model = TypeVar("Model", bound=nnx.Module)
Parameters = dict[str, Any]


def _name(path: Any) -> str:
    return ".".join(map(str, path))


def named_parameters(model: nnx.Module) -> Parameters:
    return {_name(path): value.get_value() for path, value in nnx.to_flat_state(nnx.state(model, nnx.Param))}


def with_parameters(model: Model, parameters: Mapping[str, Any]) -> Model:
    """A copy of `model`, with these in place of its parameters of the same names."""
    copy = nnx.clone(model)
    variables = {_name(path): variable for path, variable in nnx.to_flat_state(nnx.state(copy, nnx.Param))}
    for name, array in parameters.items():
        if name not in variables:
            raise InputError(f"the model has no parameter '{name}'", remedy="`named_parameters` lists those it has.")
        variables[name].set_value(array)
    return copy
