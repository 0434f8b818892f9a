"""Draws a token for each user on the device, from the whole vocabulary, with no sort.

The function has the one name in which `torch.export` keeps each op's line.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from ttc.hardware.targets import TILE


def forward(
    logits: Tensor, sharpness: Tensor, floors: Tensor, randoms: Tensor, chips: int = 1
) -> tuple[Tensor, Tensor, Tensor]:
    """From softmax(logits * sharpness), among the tokens whose logits are above the user's floor.

    `randoms` are two uniform numbers a user: one picks a block of the vocabulary, and one a token in it. Gives each
    token, its logit, and the probability of all likelier tokens. Where that is top-p or more, the token lies outside
    the nucleus, as do all less likely ones, so the caller draws again with its logit as the floor.
    """
    users, vocabulary = logits.shape
    width = TILE * math.ceil(math.sqrt(vocabulary) / TILE)
    share = vocabulary if vocabulary % chips else vocabulary // chips  # no block lies on two chips
    top, padding, least = logits.amax(1).float(), -share % width, torch.finfo(logits.dtype).min
    # Where the users nearly fill a tile, blocks of a vocabulary that runs down the rows take no copy.
    is_turned = 2 * users > TILE
    if is_turned:
        logits = (
            pad(logits.T.reshape(-1, share, users), (0, 0, 0, padding), value=least).reshape(-1, width, users).float()
        )
    else:
        logits = pad(logits.view(users, -1, share), (0, padding), value=least).view(users, -1, width).float()
    blocks, offsets = both = (0, 1) if is_turned else (1, 2)

    def each(x: Tensor) -> Tensor:
        return x if is_turned else x[:, None, None]

    def pick(weights: Tensor, summed: int, randoms: Tensor) -> tuple[Tensor, Tensor]:
        sums = weights.sum(summed)
        index, mask = _pick(sums.T if is_turned else sums, randoms)
        return index, (mask.T if is_turned else mask).unsqueeze(summed)

    weights = torch.exp((logits - each(top)) * each(sharpness))
    allowed = torch.where(logits > each(floors), weights, 0)
    block, in_block = pick(allowed, offsets, randoms[:, :1])
    offset, at_offset = pick(torch.where(in_block, allowed, 0), blocks, randoms[:, 1:])
    logit = torch.where(in_block & at_offset, logits, -math.inf).amax(both)
    likelier = torch.where(logits > each(logit), weights, 0).sum(both) / weights.sum(both)
    skipped = block // ((share + padding) // width) * padding if share < vocabulary else 0
    return (block * width + offset - skipped).clamp(max=vocabulary - 1), logit, likelier


def _pick(weights: Tensor, randoms: Tensor) -> tuple[Tensor, Tensor]:
    """As an index and as a mask. However the sums are rounded, what has no weight is never picked."""
    sums = torch.where(weights > 0, weights.cumsum(1), -1)
    is_past = sums >= randoms * sums.amax(1, keepdim=True)
    index = is_past.to(torch.bfloat16).argmax(1).int()
    return index, torch.arange(weights.shape[1], dtype=torch.int32) == index[:, None]
