"""What the tensors of the PyTorch device `tt` hold."""

NAME = "tt"
