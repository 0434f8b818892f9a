"""Draws a token for each user on the device, from the whole vocabulary, with no sort."""

import math

import torch
from torch import Tensor

from ttc.hardware.targets import TILE


def draw(logits: Tensor, sharpness: Tensor, floors: Tensor, randoms: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From softmax(logits * sharpness), among the tokens whose logits are above the user's floor.

    `randoms` are two uniform numbers a user: one picks a block of the vocabulary, and one a token in it. Gives each
    token, its logit, and the probability of all likelier tokens. Where that is top-p or more, the token lies outside
    the nucleus, as do all less likely ones, so the caller draws again with its logit as the floor.
    """
    users, vocabulary = logits.shape
    width = TILE * math.ceil(math.sqrt(vocabulary) / TILE)
    logits = torch.nn.functional.pad(logits, (0, -vocabulary % width), value=torch.finfo(logits.dtype).min)
    logits = logits.view(users, -1, width).float()
    weights = torch.exp((logits - logits.amax((1, 2), keepdim=True)) * sharpness[:, None, None])
    allowed = torch.where(logits > floors[:, None, None], weights, 0)
    block, in_block = _pick(allowed.sum(2), randoms[:, :1])
    offset, at_offset = _pick(torch.where(in_block[:, :, None], allowed, 0).sum(1), randoms[:, 1:])
    logit = torch.where(in_block[:, :, None] & at_offset[:, None], logits, -math.inf).amax((1, 2))
    likelier = torch.where(logits > logit[:, None, None], weights, 0).sum((1, 2)) / weights.sum((1, 2))
    return (block * width + offset).clamp(max=vocabulary - 1), logit, likelier


def _pick(weights: Tensor, randoms: Tensor) -> tuple[Tensor, Tensor]:
    """As an index and as a mask. However the sums are rounded, what has no weight is never picked."""
    sums = torch.where(weights > 0, weights.cumsum(1), -1)
    is_past = sums >= randoms * sums.amax(1, keepdim=True)
    index = is_past.to(torch.bfloat16).argmax(1).int()
    return index, torch.arange(weights.shape[1], dtype=torch.int32) == index[:, None]
