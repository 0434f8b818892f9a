"""The two ways in which Python serves a PJRT function: an answer prepared beforehand, or a handler."""

import ctypes
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ttc.frontends.pjrt import _shim, abi
from ttc.frontends.pjrt.functions import SLOTS
from ttc.hardware.errors import DeviceError, TtcError
from ttc.hardware.plan import DramShortage

T = TypeVar("T")


class Answers:
    """What a handle's getters return. The shim copies from here, so they work under any lock and without the GIL.

    Each entry maps a function's arguments to their outputs, in order.
    """

    def __init__(self, outputs: Mapping[Any, Sequence[Any]]) -> None:
        self._filled = [struct(ctypes.sizeof(struct), None, None, *values) for struct, values in outputs.items()]
        self._by_slot = (abi.ADDRESS * len(SLOTS))()
        for filled in self._filled:
            self._by_slot[SLOTS[type(filled).__name__]] = ctypes.addressof(filled)
        self.address = ctypes.addressof(self._by_slot)


@dataclass(frozen=True)
class Handler:
    arguments: Any
    function: Callable[[Any], None]
    way: int

    def __call__(self, address: int) -> tuple[int, bytes] | None:
        try:
            self.function(self.arguments.from_address(address))
        except DramShortage as error:
            code, text = abi.ErrorCode.RESOURCE_EXHAUSTED, str(error)
        except TtcError as error:
            refused = isinstance(error, DeviceError)
            code, text = abi.ErrorCode.FAILED_PRECONDITION if refused else abi.ErrorCode.INVALID_ARGUMENT, str(error)
        except MemoryError as error:
            code, text = abi.ErrorCode.RESOURCE_EXHAUSTED, f"error: the host is out of memory: {error}"
        except Exception as error:
            code = abi.ErrorCode.INTERNAL
            text = f"error: ttc failed with {type(error).__name__}: {error}\n{traceback.format_exc()}"
        else:
            return None
        return code, text.encode(errors="replace").replace(b"\0", b" ")


def serves(arguments: Any, way: int = _shim.CALL) -> Callable[[Callable[[Any], None]], Handler]:
    """Makes a function the handler of the PJRT function that takes `arguments`. It fills in their outputs."""
    return lambda function: Handler(arguments, function, way)


@dataclass(frozen=True)
class Failure:
    """Owns the results of a queued run that failed."""

    error: Exception
    answers: object  # keeps those of the handles


def owner(handle: int, kind: type[T]) -> T:
    found = _shim.owner(handle)
    if isinstance(found, Failure):
        raise found.error
    assert isinstance(found, kind)
    return found


def clear_outputs(args: Any, first: str) -> None:
    """Callers leave outputs uninitialised, including any that are newer than our struct."""
    offset = getattr(type(args), first).offset
    ctypes.memset(ctypes.addressof(args) + offset, 0, args.struct_size - offset)


def array(kind: Any, values: Sequence[Any]) -> Any:
    return (kind * len(values))(*values)


def counted(kind: Any, values: Sequence[Any]) -> tuple[Any, int]:
    return array(kind, values), len(values)


def text(value: str | bytes) -> tuple[bytes, int]:
    encoded = value.encode(errors="replace") if isinstance(value, str) else value
    return encoded, len(encoded)


def texts(values: Sequence[bytes]) -> tuple[int, Any, Any]:
    """Their count, addresses and sizes."""
    return len(values), array(abi.TEXT, values), array(abi.SIZE, [len(value) for value in values])


def named_values(values: Mapping[str, str | float | list[int]]) -> Any:
    return array(abi.NamedValue, [_named_value(name, value) for name, value in values.items()])


def _named_value(name: str, value: str | float | list[int]) -> Any:
    if isinstance(value, str):
        encoded, size = text(value)
        kind, held = abi.ValueType.STRING, abi.Value(string_value=encoded)
    elif isinstance(value, list):
        numbers, size = counted(ctypes.c_int64, value)
        kind, held = abi.ValueType.INT64_LIST, abi.Value(int64_array_value=numbers)
    else:
        kind, held, size = abi.ValueType.FLOAT, abi.Value(float_value=value), 1
    return abi.NamedValue(ctypes.sizeof(abi.NamedValue), None, *text(name), kind, held, size)


# The outputs for data that lives as long as its handle: nothing to free, and a function that frees it.
NOTHING_TO_DELETE = (None, _shim.RELEASE_HANDLE)
