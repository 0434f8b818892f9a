"""Describes a kernel as one thread that works on blocks of tiles. Pallas and the generators both build with this."""

from ttc.passes.kernels.blocks.arrays import Array, Place, Side, Unsupported
from ttc.passes.kernels.blocks.builder import BlockBuilder, describing
from ttc.passes.kernels.blocks.indices import Index, Int, greatest, least

__all__ = ["Array", "BlockBuilder", "Index", "Int", "Place", "Side", "Unsupported", "describing", "greatest", "least"]
