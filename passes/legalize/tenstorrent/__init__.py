"""What Tenstorrent's own stack writes: the custom calls of tt-xla, and TTIR as tt-mlir defines it."""
