"""The compiler's options for the programs that torch-xla compiles."""

import contextlib
import os
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from ttc.compiler.options import NAMES, PREFIX, Options
from ttc.compiler.tt_xla_options import in_own_terms
from ttc.frontends.pjrt.callers import CALLERS
from ttc.hardware.errors import InputError, choices

CALLER = "torch_xla"
# torch-xla finds a compiled graph by a hash that knows no options, but takes in this variable. It reads the value only
# to shard automatically on a TPU.
_HASHED_VARIABLE = "XLA_AUTO_SPMD_MESH"


def set_custom_compile_options(options: Mapping[str, Any]) -> None:
    """For all that is compiled from now on, in the place of those set before. Names may start with `tt_`."""
    if not isinstance(options, Mapping):
        raise InputError(f"the options must be a dictionary, not {options!r}", remedy='Give {"name": value}.')
    for name in map(str, in_own_terms(options)):
        if name.removeprefix(PREFIX) not in NAMES:
            raise InputError(f"unknown compiler option '{name}'", remedy=choices(name, NAMES))
    _use(compiler_options(options))


def compiler_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are the compiler's, checked and without their prefix."""
    bare = {name.removeprefix(PREFIX): value for name, value in in_own_terms(given).items() if value not in (None, "")}
    explicit = {name: bare[name] for name in NAMES if name in bare}
    resolved = Options.resolve(explicit)
    return {name: getattr(resolved, name) for name in explicit}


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
        os.environ[_HASHED_VARIABLE] = str(zlib.crc32(ascii(sorted(options.items())).encode())) if options else ""
    CALLERS[CALLER].options = options
