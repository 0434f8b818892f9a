"""Kernels as the binary holds them: their IR, its verifier, and the order in which their threads run."""
