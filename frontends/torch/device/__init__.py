"""The PyTorch device `tt`."""

NAME = "tt"
