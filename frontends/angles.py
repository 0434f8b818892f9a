"""Finds the values of a graph that are angles. They keep float32 when the rest is converted to bfloat16.

An angle of 500 has no digit after the point in bfloat16, so its sine would be any number.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple


class Link(NamedTuple):
    """One node of a graph, with the names of its values."""

    inputs: Collection[str]
    outputs: Collection[str]
    takes_angles: bool  # a sine or its kin
    is_layer: bool  # a product or a convolution
    reads_shapes: bool = False  # and no values


def angles_in(links: Sequence[Link], inputs: Collection[str]) -> set[str]:
    """All that reaches a sine without passing a layer. A product that none of the `inputs` reaches is no layer."""
    varying, found = set(inputs), set[str]()
    for link in links:
        if not link.reads_shapes and not varying.isdisjoint(link.inputs):
            varying.update(link.outputs)
    for link in reversed(links):
        is_open = not link.reads_shapes and (not link.is_layer or varying.isdisjoint(link.inputs))
        if link.takes_angles or (is_open and not found.isdisjoint(link.outputs)):
            found.update(link.inputs)
    return found
