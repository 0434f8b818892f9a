"""A matrix product takes in its bias, its activation and its transposes."""

import itertools
import math

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.passes.fuse.formulas import either_order
from ttc.passes.statics import Statics

ACTIVATION_NAMES = {kind: name for name, kind in ttir.ACTIVATIONS.items()}

MAX_STACKED = 16  # matrices


def _unshared_product(x: Tensor) -> ttir.Matmul | None:
    """The product with a plain matrix that makes `x`, if nothing else needs it and it has no activation yet."""
    if isinstance(x, ttir.Reshape) and len(x.users) == 1:
        x = x.input
    if not isinstance(x, ttir.Matmul) or getattr(x, "activation", None):
        return None
    return x if len(x.users) == 1 and x.b.rank == 2 and x.dtype in NATIVE_FLOATS else None


def _is_bias(bias: Tensor, x: Tensor, columns: int) -> bool:
    """Whether it covers the last dimensions of `x`, into which a reshape may have split the product's columns."""
    own = tuple(itertools.dropwhile(lambda size: size == 1, bias.shape))
    return bias.size == columns and x.shape[x.rank - len(own) :] == own and not isinstance(bias, ttir.Full)


def fuse_bias(op: ttir.Add) -> Tensor | None:
    """a @ b + row -> linear(a, b, row)"""
    for x, bias in either_order(op):
        product = _unshared_product(x)
        if type(product) is ttir.Matmul and product.block is op.block and _is_bias(bias, x, product.shape[-1]):
            return build.reshape(ttir.Linear(**product.arguments(), bias=build.reshape(bias, (-1,))), op.shape)
    return None


def fuse_linear_activation(op: ttir.Relu | ttir.Silu | ttir.Sigmoid | ttir.Gelu | ttir.GeluTanh) -> Tensor | None:
    if (product := _unshared_product(op.input)) and product.block is op.block:
        fields = product.arguments()
        fields["activation"] = ACTIVATION_NAMES[type(op)]
        return build.reshape(ttir.Linear(**fields), op.shape)
    return None


def fuse_transposes(statics: Statics, op: ttir.Matmul) -> Tensor | None:
    """A weight is better transposed once, when it is prepared. So are many small matrices with one right operand,
    since ttnn would multiply them one after another."""
    is_stack = op.b.rank == 2 and op.a.size > MAX_STACKED * math.prod(op.a.shape[-2:])
    for name, x in (("a", op.a), ("b", op.b))[is_stack:]:
        swaps = isinstance(x, ttir.Permute) and x.permutation == (*range(x.rank - 2), x.rank - 1, x.rank - 2)
        if swaps and isinstance(x, ttir.Permute) and x not in statics and op.dtype in NATIVE_FLOATS:
            return op.clone(**{name: x.input, f"transpose_{name}": not getattr(op, f"transpose_{name}")})
    return None


PATTERNS = (fuse_bias, fuse_linear_activation)
