"""Products that PyTorch spells at great cost."""

from torch import Tensor

from ttc.frontends.torch.decompositions.registry import aten, decomposes


@decomposes(aten.bmm.default)
def rows_with_one_matrix(rows: Tensor, repeated: Tensor) -> Tensor:
    """`matmul` repeats a weight for each user if the strides of [users, 1, width] are unusual, as after attention."""
    return (rows[:, 0] @ repeated[0])[:, None]
