"""Works out at once what follows from constants and shapes alone, since later shapes depend on it."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from ttc.frontends.onnx.node import Value
from ttc.runtime import dtypes

# What exporters compute shapes with. Work on weights stays in the program, which prepares it once.
_FOLDED = frozenset(
    """Abs Add And Cast CastLike Ceil Clip Concat CumSum Div Equal Expand Flatten Floor Gather GatherElements GatherND
    Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Neg NonZero Not Or Pad Pow Range Reciprocal ReduceMax
    ReduceMin ReduceProd ReduceSum Relu Reshape Round ScatterElements ScatterND Sign Slice Split Sqrt Squeeze Sub Tile
    Transpose Unsqueeze Where Xor""".split()  # noqa: SIM905
)
MAX_FOLDED = 1 << 16  # elements of an input
_FIRST_OPSET = 7  # earlier ones broadcast in a way that ONNX's reference does not know


def fold(proto: onnx.NodeProto, opset: int, inputs: Sequence[Value]) -> list[np.ndarray] | None:
    """The node's results, from ONNX's reference implementation; None where it is left to the node's translation."""
    given = {name: x for name, x in zip(proto.input, inputs) if name}
    if proto.domain not in ("", "ai.onnx") or proto.op_type not in _FOLDED:
        return None
    if opset < _FIRST_OPSET and any(attribute.name == "broadcast" for attribute in proto.attribute):
        return None
    if not all(
        isinstance(x, np.ndarray) and x.size <= MAX_FOLDED and dtypes.is_numpys_own(x.dtype) for x in given.values()
    ):
        return None
    if proto.op_type == "Expand" and np.prod(inputs[1], dtype=float) > MAX_FOLDED:
        return None
    try:
        with np.errstate(all="ignore"):
            return [np.asarray(x) for x in ReferenceEvaluator(proto, opsets={"": opset}).run(None, given)]  # type: ignore[union-attr]
    except Exception:  # it lacks some old opsets; and where the node is at fault, the translation says so
        return None
