"""Reads a config from YAML and KEY=VALUE overrides, and says where it is wrong."""

import difflib
import os
import re
import reprlib
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pydantic
import yaml

from ttc.hardware.errors import InputError, choices
from ttc.models.training.config import VERSION, Config, Conflict, Section

_OTHER_NAMES = {"learning_rate": "lr", "eps": "epsilon", "block_size": "sequence", "type": "kind"}
_TYPE_NAMES = {
    "int_type": "be an integer, without quotes",
    "float_type": "be a number, without quotes",
    "bool_type": "be true or false",
    "string_type": "be text: put it in quotes",
    "list_type": "be a list, in square brackets",
}
_COMMAND_LINE = "command line"


class _Loader(yaml.SafeLoader):
    """PyYAML follows YAML 1.1, in which `3e-4` is text."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def read_config(path: Path, overrides: Sequence[str] = ()) -> Config:
    given, places = _read_yaml(path)
    for override in overrides:
        places[_override(given, override)] = _COMMAND_LINE
    if isinstance(version := given.get("version"), int) and version > VERSION:
        cause = f"the config has version {version}, and this ttc reads up to {VERSION}"
        raise InputError(cause, location=places["version"], remedy="Upgrade ttc.")
    if given.get("output") is None:
        given["output"] = str(Path("runs", path.stem))
    _find_beside(path, given.get("data"))
    try:
        return Config.model_validate(given)
    except pydantic.ValidationError as error:
        faults = error.errors()  # a misspelt key comes first, as it explains a missing one
        key, cause, remedy = _explain(min(faults, key=lambda fault: fault["type"] != "extra_forbidden"))
        raise InputError(cause, location=places.get(key.partition("[")[0], str(path)), remedy=remedy) from None


def _read_yaml(path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """The settings, and the place in the file of each key."""
    try:
        text = path.read_bytes()
        root = yaml.compose(text, _Loader)
        given = yaml.load(text, _Loader)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        remedy = "Indent with spaces, put a space after each colon, and quote text that holds a colon."
        raise InputError(
            f"not YAML: {error.problem}", location=_place(path, error.problem_mark), remedy=remedy
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = f"not YAML: {str(error).splitlines()[0]}"
        raise InputError(cause, location=str(path), remedy="Save the config as UTF-8 text.") from None
    if not isinstance(given, dict):
        raise InputError("a config is lines of `key: value`", location=str(path), remedy="See examples/nanogpt.yaml.")
    places: dict[str, str] = {}
    for key, mark in _keys_in(root):
        if key in places:
            raise InputError(f"'{key}' is given twice", location=_place(path, mark), remedy="Remove one of them.")
        places[key] = _place(path, mark)
    return given, places


def _keys_in(root: Any) -> Iterator[tuple[str, Any]]:
    for name, section in root.value:
        yield str(name.value), name.start_mark
        if isinstance(section, yaml.MappingNode):
            yield from ((f"{name.value}.{key.value}", key.start_mark) for key, _ in section.value)


def _place(path: Path, mark: Any) -> str:
    return f"{path}:{mark.line + 1}:{mark.column + 1}"


def _override(given: dict[str, Any], override: str) -> str:
    key, equals, text = override.partition("=")
    if not equals or not key:
        raise InputError(f"'{override}' is not KEY=VALUE", remedy="For example: optimizer.lr=1e-3")
    value: Any = text
    if text == "null" or not _is_text(known_keys().get(key)):  # `sample.prompt=ROMEO:` is no mapping
        try:
            value = yaml.load(text, _Loader)
        except (yaml.YAMLError, ValueError):
            raise InputError(f"the value of '{key}' is not YAML: {text}", location=_COMMAND_LINE) from None
    *sections, name = key.split(".")
    parent = given
    for section in sections:
        parent[section] = dict(parent[section]) if isinstance(parent.get(section), dict) else {}
        parent = parent[section]
    if value is None:
        parent.pop(name, None)
    if value is not None or key not in known_keys():
        parent[name] = value
    if key in ("steps", "epochs") and value is not None:
        given.pop("epochs" if key == "steps" else "steps", None)
    return key


def _find_beside(config: Path, data: Any) -> None:
    """A text that is not in the current folder may be in the config's."""
    if isinstance(data, dict) and isinstance(data.get("path"), str) and data["path"]:
        text = os.path.expanduser(data["path"])
        beside = os.path.join(config.parent, text)
        data["path"] = beside if os.path.exists(beside) and not os.path.exists(text) else text


def known_keys(section: type[Section] = Config, prefix: str = "") -> dict[str, Any]:
    """Every key, with dots, and its type."""
    keys = {}
    for name, field in section.model_fields.items():
        keys[prefix + name] = field.annotation
        for option in (field.annotation, *typing.get_args(field.annotation)):
            if isinstance(option, type) and issubclass(option, Section):
                keys |= known_keys(option, f"{prefix}{name}.")
    return keys


def _is_text(annotation: Any) -> bool:
    return annotation is str or any(map(_is_text, typing.get_args(annotation)))


def _explain(fault: Mapping[str, Any]) -> tuple[str, str, str]:
    """The key, the cause and the remedy."""
    kind, value = fault["type"], reprlib.repr(fault["input"])
    if kind in ("extra_forbidden", "invalid_key"):
        key = ".".join(map(str, fault["loc"]))
        return key, f"unknown key '{key}'", _nearest_key(key)
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])[1:]
    if isinstance(conflict := fault.get("ctx", {}).get("error"), Conflict):
        key = f"{key}.{conflict.key}".lstrip(".")
        return key, f"'{key}' {conflict.cause}", conflict.remedy
    if kind == "missing":
        return key, f"'{key}' is missing", "Add it."
    if kind == "literal_error":
        known = re.findall(r"'(\w+)'", fault["ctx"]["expected"])
        return key, f"'{key}' cannot be {value}", choices(str(fault["input"]).lower(), known)
    if kind == "model_type":
        return key, f"'{key}' is a section, and cannot be {value}", f"Its keys are: {', '.join(_keys_of(key))}."
    remedy = _TYPE_NAMES.get(kind) or re.sub(r"^\w+ should ", "", fault["msg"])
    return key, f"'{key}' cannot be {'empty' if fault['input'] is None else value}", f"It should {remedy}."


def _keys_of(section: str) -> list[str]:
    return [key.rpartition(".")[2] for key in known_keys() if key.rpartition(".")[0] == section]


def _nearest_key(key: str) -> str:
    """From its own section, unless another has a better match."""
    section, _, name = key.rpartition(".")
    name = _OTHER_NAMES.get(name, name).lower()

    def likeness(known: str) -> tuple[float, bool]:
        its_section, _, its_name = known.rpartition(".")
        ratio = difflib.SequenceMatcher(None, name, its_name).ratio()
        return ratio if its_section == section or ratio > 0.85 else 0, its_section == section

    nearest = max(known_keys(), key=likeness)
    if nearest == key:
        return f"Write it as '{name}' in the section '{section}'."
    guess = f"Did you mean '{nearest}'? " if likeness(nearest)[0] >= 0.5 else ""
    return f"{guess}The keys here are: {', '.join(_keys_of(section))}."
