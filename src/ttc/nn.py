"""GPT and Llama as Flax NNX modules. This file makes `import ttc.nn` work."""

from ttc.models.nn import *  # noqa: F403
from ttc.models.nn import __all__ as __all__
