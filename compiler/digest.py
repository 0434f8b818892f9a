"""The key of every cache of compiled programs. It loads no pass, since each start of JAX asks for it."""

import contextlib
import functools
import glob
import hashlib
from pathlib import Path

import jaxlib.version

import ttc


@functools.cache
def compiler_digest() -> str:
    """Changes with any edit or upgrade of the compiler."""
    digest = hashlib.sha256(jaxlib.version.__version__.encode())
    for name in sorted(glob.glob("**/*.py", root_dir=ttc.__path__[0], recursive=True)):
        with contextlib.suppress(OSError):  # such as an editor's dangling link
            digest.update(name.encode(errors="replace") + Path(ttc.__path__[0], name).read_bytes())
    return digest.hexdigest()[:16]
