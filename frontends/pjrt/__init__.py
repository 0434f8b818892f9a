"""The PJRT C-API plugin, through which JAX and other frameworks compile for and run on `tt`."""

from ttc.frontends.pjrt.names import PLATFORM as PLATFORM


def library_path() -> str:
    """The shared library that exports GetPjrtApi. It works in a process that runs Python with ttc installed."""
    # The table is built here, where a failure is an exception. In GetPjrtApi it would crash the caller.
    from ttc.frontends.pjrt import _shim, table  # noqa: F401

    return _shim.__file__
