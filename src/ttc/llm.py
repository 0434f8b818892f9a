"""Language models as one binary. This file makes `import ttc.llm` work."""

from ttc.models.llm.api import compile, load

__all__ = ["compile", "load"]
