"""The compiler's options for the programs that torch-xla compiles."""

import contextlib
import dataclasses
import os
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from ttc.compiler.options import Options
from ttc.frontends.pjrt.callers import CALLERS
from ttc.runtime.errors import InputError, choices

CALLER = "torch_xla"
_PREFIX = "tt_"
# torch-xla finds a compiled graph by a hash that knows no options, but takes in this variable. It reads the value only
# to shard automatically on a TPU.
_HASHED_VARIABLE = "XLA_AUTO_SPMD_MESH"


def set_custom_compile_options(options: Mapping[str, Any]) -> None:
    """For all that is compiled from now on, in the place of those set before. Names may start with `tt_`."""
    if not isinstance(options, Mapping):
        raise InputError(f"the options must be a dictionary, not {options!r}", remedy='Give {"name": value}.')
    names = [field.name for field in dataclasses.fields(Options)]
    explicit = {str(name).removeprefix(_PREFIX): value for name, value in options.items()}
    if unknown := next((name for name in options if str(name).removeprefix(_PREFIX) not in names), None):
        raise InputError(f"unknown compiler option '{unknown}'", remedy=choices(str(unknown), names))
    resolved = Options.resolve(explicit)
    _use({name: getattr(resolved, name) for name, value in sorted(explicit.items()) if value not in (None, "")})


@contextlib.contextmanager
def added_options(options: Mapping[str, Any]) -> Iterator[None]:
    before = CALLERS[CALLER].options
    _use({**before, **options})
    try:
        yield
    finally:
        _use(before)


def _use(options: Mapping[str, Any]) -> None:
    if options != CALLERS[CALLER].options and os.environ.get("PJRT_DEVICE") != "TPU":
        os.environ[_HASHED_VARIABLE] = str(zlib.crc32(ascii(options).encode())) if options else ""
    CALLERS[CALLER].options = options
