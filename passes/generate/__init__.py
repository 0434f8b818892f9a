"""Block kernels that the compiler makes where ttnn's calls would be slow, or would fill DRAM."""

from ttc.passes.generate.images import generate_convolutions
from ttc.passes.generate.images.sums import sum_channels
from ttc.passes.generate.scores import fuse_scores

__all__ = ["fuse_scores", "generate_convolutions", "sum_channels"]
