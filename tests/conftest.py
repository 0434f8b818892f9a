"""Nothing under test may probe for a cloud TPU, or depend on the options of the shell that started it."""

import os

os.environ["JAX_PLATFORMS"] = "cpu,tt"
os.environ["PJRT_DEVICE"] = "CPU"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["JAX_NUM_CPU_DEVICES"] = "8"  # for meshes
for name in [name for name in os.environ if name.startswith("TTC_") and name != "TTC_TTNN_PYTHON"]:
    del os.environ[name]
os.environ["TTC_PROGRAM_CACHE_MB"] = "0"
