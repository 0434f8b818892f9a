"""The pass that lays images out: one spelling for their moves, and one order for each region of ops."""

from ttc.dialects.kit import Function, rewrite
from ttc.passes.context import PassContext
from ttc.passes.fuse import blending, enlarging, groups, orders, resizing_products, selections
from ttc.passes.simplify import NORMAL_FORM


def arrange_images(function: Function, context: PassContext) -> None:
    block = function.block
    if any(selections.may_match(op) or resizing_products.matrix_side(op) for op in block.walk()):
        rewrite(block, (*NORMAL_FORM, selections.embedding_as_gather, resizing_products.unflatten_product))
        blending.fuse_blends(block, context)
        rewrite(block, (*NORMAL_FORM, *selections.PATTERNS))
    if groups.refold_groups(block) | enlarging.gather_enlargements(block):
        rewrite(block, NORMAL_FORM)
    if orders.reorder_regions(function, context):
        rewrite(block, NORMAL_FORM)
