"""The .ttnn file."""

from ttc.runtime.binary.envelope import FORMAT_VERSION
from ttc.runtime.binary.reader import deserialize, load
from ttc.runtime.binary.writer import save, serialize, write

__all__ = ["FORMAT_VERSION", "deserialize", "load", "save", "serialize", "write"]
