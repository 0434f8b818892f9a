"""The ops of a thread: one class for each row of the table in `hardware/kernels/ops.py`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from ttc.dialects.kit import I64_ARRAY, Block, Op, Tensor, TensorOp, attr, regions
from ttc.hardware.kernels.ops import EACH, LOOP, PARALLEL, SIGNATURES, Signature
from ttc.hardware.tensors import TensorSpec

INTEGER = TensorSpec((), "int32")


class ThreadOp(Op):
    """Tensors, buffers and DST registers go by their numbers. An integer is a value, or an attribute if it is known."""

    within = "ttkernel.kernel"
    has_effects = True
    kind: ClassVar[str] = ""  # its name in the table, and in a binary
    reads: ClassVar[list[str]] = []  # the fields that name a DST register
    writes: ClassVar[list[str]] = []

    def infer(self) -> TensorSpec | Sequence[TensorSpec]:
        return INTEGER if isinstance(self, Tensor) else ()


class End(ThreadOp, name="ttkernel.end"):
    """The last op of a thread, and of a loop's body."""


class For(ThreadOp, name="ttkernel.for"):
    kind = LOOP
    start: Tensor | int
    stop: Tensor | int
    step: Tensor | int
    body: tuple[Block, ...] = regions()

    def infer(self) -> Sequence[TensorSpec]:
        is_whole = len(self.body) == 1 and is_body(self.body[0], INTEGER)
        self.require(is_whole, "needs a body with a counter and an end")
        return ()


class Parallel(For, name="ttkernel.parallel"):
    kind = PARALLEL


class Each(For, name="ttkernel.each"):
    kind = EACH


def is_body(block: Block, *arguments: TensorSpec) -> bool:
    ends = [op for op in block if isinstance(op, End)]
    return tuple(argument.spec for argument in block.arguments) == arguments and ends == [block.last]


def _declare(kind: str, signature: Signature) -> type[ThreadOp]:
    name = kind.rpartition(".")[2]
    operands = list(zip(signature.fields, signature.operands, strict=True))
    annotations = {field: "Tensor | int" if letter == "i" else "int" for field, letter in operands}
    members = {
        "__annotations__": annotations | dict.fromkeys(signature.attributes, "Shape"),
        **dict.fromkeys(signature.attributes, attr(I64_ARRAY)),
        "kind": kind,
        "reads": [field for field, letter in operands if letter == "d"],
        "writes": [field for field, letter in operands if letter == "o"],
        "has_effects": not signature.has_result or "b" in signature.operands,
    }
    bases = (ThreadOp, TensorOp) if signature.has_result else (ThreadOp,)
    return type(name.title().replace("_", ""), bases, members, name=f"ttkernel.{name}")


_LOOPS: dict[str, type[ThreadOp]] = {loop.kind: loop for loop in (For, Parallel, Each)}
OPS = {kind: _LOOPS.get(kind) or _declare(kind, signature) for kind, signature in SIGNATURES.items()}
