"""An attribute has three forms: typed in an op, plain data in IR and binaries, and an expression for ttnn.

The annotation of its field says how to get from one to the next.
"""

import dataclasses
import types
import typing
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, dataclass_transform

from ttc.hardware.errors import DeviceError, choices
from ttc.hardware.expressions import Call, Expression, Name


@dataclasses.dataclass(frozen=True, eq=False)
class Choice:
    """Annotates a string that stands for one of ttnn's enums or objects."""

    what: str
    known: Mapping[str, Expression]

    @classmethod
    def of_enum(cls, what: str, enum: str, *members: str) -> "Choice":
        return cls(what, {member: Name(f"{enum}.{member}") for member in members})

    def __call__(self, given: str) -> Expression:
        if given not in self.known:
            raise DeviceError(f"{given!r} is not {self.what}", remedy=choices(given, self.known))
        return self.known[given]


class Packed(NamedTuple):
    """Annotates a tuple that ttnn takes as an object of this class."""

    path: str

    def __call__(self, given: tuple[int, ...]) -> Expression:
        return Call(self.path, given)


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Config:
    """One of ttnn's config classes. A field that is None is left to ttnn."""

    path: ClassVar[str]
    kinds: ClassVar[dict[str, type["Config"]] | None] = None  # of a family, whose plain form names one under "kind"

    def __init_subclass__(cls, path: str = "") -> None:
        dataclasses.dataclass(cls, frozen=True, kw_only=True)  # type: ignore[call-overload]
        cls.path = path
        if path and cls.kinds is not None:
            cls.kinds[path] = cls

    def expression(self, **more: Expression) -> Call:
        hints = hints_of(type(self))
        given = {name: expressed(value, hints[name]) for name, value in vars(self).items() if value is not None}
        return Call(self.path, keywords=given | more)


def hints_of(record: Any) -> dict[str, Any]:
    return {field.name: field.type for field in dataclasses.fields(record)}


def plain(value: Any) -> Any:
    if not isinstance(value, Config):
        return value
    kind = {} if value.kinds is None else {"kind": value.path}
    return kind | {name: item for name, item in vars(value).items() if item is not None}


def alternatives(hint: Any) -> tuple[Any, ...]:
    return typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)


def typed(value: Any, hint: Any) -> Any:
    """From plain data, which may come from any file. A union is read as its last type but None."""
    hint = [each for each in alternatives(hint) if each is not types.NoneType][-1]
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        value = typed(value, parts[0])
        parts[1](value)
        return value
    if origin is tuple:
        if isinstance(value, tuple | list) and (parts[-1] is ... or len(parts) == len(value)):
            return tuple(typed(item, parts[0]) for item in value)
    elif issubclass(hint, Config):
        if isinstance(value, hint):
            return value
        if isinstance(value, Mapping):
            return _config(dict(value), hint)
    elif isinstance(value, (int, float) if hint is float else hint):
        return value
    wanted = "a list of that length" if origin else _WORDS.get(hint, "a config")
    raise DeviceError(f"{value!r} is not {wanted}")


_WORDS = {bool: "true or false", int: "an integer", float: "a number", str: "a string"}


def _config(given: dict[str, Any], kind: type[Config]) -> Config:
    if kind.kinds is not None:
        kind = Choice("a program config", kind.kinds)(str(given.pop("kind", "")))
    hints = hints_of(kind)
    refuse_unknown(given, hints)
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        if field.default is dataclasses.MISSING and field.name not in given:
            raise DeviceError(f"{kind.path} needs '{field.name}'")
    return kind(**{name: typed(value, hints[name]) for name, value in given.items()})


def refuse_unknown(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise DeviceError(f"{name!r} is not the name of an argument", remedy=choices(name, known))


def expressed(value: Any, hint: Any) -> Expression:
    if isinstance(value, Config):
        return value.expression()
    hint = alternatives(hint)[0]
    if typing.get_origin(hint) is Annotated:
        return typing.get_args(hint)[1](value)
    if isinstance(value, tuple):
        return [expressed(item, typing.get_args(hint)[0]) for item in value]
    return float(value) if isinstance(value, float) else value  # NumPy's floats print as calls
