"""TTIR to TTNN: formats, layouts, and the calls that the library has."""

from ttc.passes.lower import caches  # noqa: F401 (registers rules)
