"""What a user says about a model file: the sizes that it leaves open, and the type to compute in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from ttc.hardware.errors import InputError, choices
from ttc.hardware.tensors import Shape

DTYPES = ("float32", "bfloat16")

# Each dimension is a size, a name, or None where it is open and has no name.
OpenShape = tuple[int | str | None, ...]


@dataclass(frozen=True)
class Request:
    shapes: Sequence[Shape] | Mapping[str, Shape] | None = None  # of each input in turn, or by the inputs' names
    dims: Mapping[str, int] = field(default_factory=dict)
    dtype: str | None = None
    state: frozenset[str] = frozenset()  # buffers that other entries of its binary update
    constants: Mapping[str, Any] = field(default_factory=dict)  # the values of inputs that are to be none

    def __post_init__(self) -> None:
        if self.dtype not in (None, *DTYPES):
            raise InputError(f"cannot compute in '{self.dtype}'", remedy=choices(str(self.dtype), DTYPES))
        for name, size in self.dims.items():
            if not isinstance(size, Integral) or size < 0:
                raise InputError(f"the dimension '{name}' cannot have the size {size!r}", remedy="Give a whole number.")

    def shapes_in_turn(self) -> Sequence[Shape] | None:
        """For StableHLO, which has no names for its dimensions and has its types fixed."""
        self.require_no_constants()
        if self.dims or self.dtype or isinstance(self.shapes, Mapping):
            raise InputError(
                "only .pt2 and ONNX files take a dtype, and sizes by name",
                remedy="Give the shape of each input in turn: `--shape 4x8`.",
            )
        return self.shapes

    def require_no_constants(self) -> None:
        if self.constants:
            raise InputError("only an ONNX file takes constants", remedy="Fix the value before you export the model.")

    def fix(self, declared: Mapping[str, OpenShape | None]) -> dict[str, Shape]:
        """The shape of each input. One that is declared as None has an open rank too."""
        given = self.by_name(list(declared))
        names = dict.fromkeys(dim for shape in declared.values() for dim in shape or () if isinstance(dim, str))
        for name in self.dims:
            if name not in names:
                remedy = choices(name, names) if names else "None of its dimensions has a name."
                raise InputError(f"the model has no dynamic dimension '{name}'", remedy=remedy)
        sizes = dict(self.dims)
        for name, shape in given.items():
            wanted = declared[name]
            if wanted is None:
                continue
            # Exporters call unrelated dimensions by one name, so only a size that the user gave that name must agree.
            fixed = [self.dims.get(dim) if isinstance(dim, str) else dim for dim in wanted]
            if len(shape) != len(wanted) or any(want not in (None, size) for want, size in zip(fixed, shape)):
                told = "".join(f", where {dim} is {self.dims[dim]}" for dim in wanted if dim in self.dims)  # type: ignore[index]
                raise InputError(f"input '{name}' is {_spell(wanted)}{told}, so it cannot be {_spell(shape)}")
            sizes = {dim: size for dim, size in zip(wanted, shape) if isinstance(dim, str)} | sizes
        return {name: given[name] if name in given else _filled(name, declared, sizes) for name in declared}

    def by_name(self, names: Sequence[str]) -> dict[str, Shape]:
        """The shapes that are given, for a model with these inputs."""
        if isinstance(self.shapes, Mapping):
            for name in self.shapes:
                if name not in names:
                    raise InputError(f"the model has no input '{name}'", remedy=choices(name, names))
            return {name: tuple(shape) for name, shape in self.shapes.items()}
        if self.shapes is not None and len(self.shapes) != len(names):
            raise InputError(
                f"the model takes {len(names)} inputs ({', '.join(names)}), but {len(self.shapes)} shapes are given",
                remedy="Give one for each input, or name the input: `--shape NAME=4x8`.",
            )
        return dict(zip(names, map(tuple, self.shapes or ())))


def _spell(shape: OpenShape) -> str:
    return f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"


def _filled(name: str, declared: Mapping[str, OpenShape | None], sizes: Mapping[str, int]) -> Shape:
    shape, by_input = declared[name], f"`--shape {name}=SIZExSIZE...`"
    if shape is None:
        raise InputError(f"the model does not say what shape its input '{name}' has", remedy=f"Give {by_input}.")
    filled = [sizes.get(dim) if isinstance(dim, str) else dim for dim in shape]
    if None not in filled:
        return tuple(size for size in filled if size is not None)
    position = filled.index(None)
    everywhere = (dim for other in declared.values() for dim in other or ())
    unfixed = dict.fromkeys(dim for dim in everywhere if isinstance(dim, str) and dim not in sizes)
    flags = " ".join(f"--dim {dim}=SIZE" for dim in unfixed)
    raise InputError(
        f"dimension {position if shape[position] is None else repr(shape[position])} of input '{name}', "
        f"which is {_spell(shape)}, is dynamic",
        remedy=f"Fix it with {by_input}." if None in shape else f"Fix it with `{flags}`, or with {by_input}.",
    )
