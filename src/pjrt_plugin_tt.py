"""Stands in for tt-xla's package of this name. It is a single module, so Python prefers that package if it is there."""

from pathlib import Path

from ttc.frontends.pjrt import library_path


def get_library_path() -> Path:
    return Path(library_path())
