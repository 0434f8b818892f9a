"""The PyTorch device `tt`: its kernels, and its place in PyTorch."""

KEY = "PrivateUse1"  # of the one back end that is not built in
