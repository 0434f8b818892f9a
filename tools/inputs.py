"""A program's inputs from the command line: files, in turn or by name, or random values."""

import argparse
import os
from typing import NamedTuple

import numpy as np

from ttc.hardware import dtypes
from ttc.hardware.errors import InputError, choices
from ttc.hardware.program import Program
from ttc.hardware.tensors import TensorSpec
from ttc.runtime.conversion import as_input
from ttc.runtime.naming import in_order, input_label


class _Given(NamedTuple):
    source: str
    array: np.ndarray
    key: str = ""  # in an .npz


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def add_device_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=("sim", "mock", "ttnn"), help="default: a card if there is one, else sim")


def add_input_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="[NAME=]IN.npy",
        help="one file an input; an .npz gives several, by name if its keys are the inputs' names, else in turn",
    )
    parser.add_argument("--random", action="store_true", help="use seeded random inputs")


def add_entry_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--entry", metavar="NAME", help="one entry of a binary that has several")


def read_inputs(arguments: argparse.Namespace, program: Program, *, needs_values: bool = True) -> list[np.ndarray]:
    """In the program's order and types. Without `needs_values`, a random input is one value, repeated."""
    if arguments.random and arguments.inputs:
        raise InputError("give input files or --random, not both")
    if arguments.random:
        generator = np.random.default_rng(0)
        drawn = program.inputs if needs_values else [spec._replace(shape=()) for spec in program.inputs]
        return [np.broadcast_to(_random(part, generator), spec.shape) for part, spec in zip(drawn, program.inputs)]
    first, named = list[_Given](), dict[str, _Given]()
    for name, given in (entry for word in arguments.inputs for entry in _entries(word, program)):
        if name in named:
            raise InputError(f"input '{name}' is given twice: by {named[name].source} and by {given.source}")
        if name:
            named[name] = given
        else:
            first.append(given)
    _refuse_mixed_keys(first, program)
    return [
        as_input(given.array, spec, f"{input_label(program, index)} ({given.source})")
        for index, (given, spec) in enumerate(zip(in_order(program, first, named), program.inputs))
    ]


def input_files(arguments: argparse.Namespace) -> list[str]:
    return [_name_and_path(word)[1] for word in arguments.inputs]


def _name_and_path(word: str) -> tuple[str, str]:
    name, equals, path = word.partition("=")
    return (name, path) if equals and not os.path.exists(word) else ("", word)


def _entries(word: str, program: Program) -> list[tuple[str, _Given]]:
    """What one word of the command gives, each with its input's name, or "" where it is given in turn."""
    name, path = _name_and_path(word)
    arrays = _read_arrays(path)
    if path == word:
        by_name = all(given.key and program.input_names.count(given.key) == 1 for given in arrays)
        return [(given.key if by_name else "", given) for given in arrays]
    chosen = arrays if len(arrays) == 1 else [given for given in arrays if given.key == name]
    if not chosen:
        raise InputError(f"{path} holds no array '{name}'", remedy=choices(name, (given.key for given in arrays)))
    return [(name, chosen[0])]


def _refuse_mixed_keys(in_turn: list[_Given], program: Program) -> None:
    """A misspelt key must not send the other arrays of its file to inputs of other names."""
    names = program.input_names
    misplaced = any(given.key and given.key in names and names.index(given.key) != i for i, given in enumerate(in_turn))
    stranger = next((given for given in in_turn if given.key and given.key not in names), None)
    if stranger and (
        misplaced or (len(in_turn) != len(names) and any(given.key in names for given in in_turn if given.key))
    ):
        raise InputError(
            f"the program has no input '{stranger.key}', which {stranger.source} names",
            remedy=choices(stranger.key, filter(None, names)),
        )


def _read_arrays(path: str) -> list[_Given]:
    try:
        with open(path, "rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if not isinstance(loaded, np.ndarray):
                if damaged := loaded.zip.testzip():  # NumPy may stop reading before the checksum
                    raise ValueError(f"the checksum of {damaged} is wrong")
                return [_Given(f"{path}:{key}", np.asarray(loaded[key]), key) for key in loaded]
            if file.read(1):
                raise ValueError("it holds more than its header says")
            return [_Given(path, loaded)]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:  # NumPy passes on whatever its zip, zlib and Python parsers meet
        cause = f"it is damaged ({str(error).partition(chr(10))[0][:200]})"
        if "pickle" in str(error):
            cause = "it is not a .npy file of numbers; pickled objects are never loaded"
        raise InputError(f"cannot read {path}: {cause}", remedy="Save a numeric array with numpy.save.") from error


def _random(spec: TensorSpec, generator: np.random.Generator) -> np.ndarray:
    """Small enough to be sane as weights, and as indices."""
    values: np.ndarray
    if dtypes.is_integer(spec.dtype) or spec.dtype == "bool":
        values = generator.integers(0, min(dtypes.integer_range(spec.dtype)[1] + 1, 8), spec.shape)
    else:
        values = generator.standard_normal(spec.shape, np.float32) * np.float32(0.1)
    return dtypes.cast(np.asarray(values), dtypes.numpy_dtype(spec.dtype))
