"""The op kit, and the dialects declared with it."""

import os

# As JAX does on import. jaxlib reads it once, and may be imported first from here.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")
