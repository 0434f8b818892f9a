"""TTIR to TTNN: formats, layouts, and the calls that the library has."""
