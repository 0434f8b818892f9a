"""Prices a call with its tensors in given memories, under each config that ttnn accepts for it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ttc.dialects.kit import Op, Tensor
from ttc.hardware.errors import DeviceError
from ttc.hardware.estimate import estimate
from ttc.hardware.footprint import Scratch
from ttc.hardware.ops import DeviceOp
from ttc.hardware.ops.layouts import ToMemoryConfig
from ttc.hardware.program import Value
from ttc.hardware.targets import Chip
from ttc.hardware.tensors import Memory, TensorSpec

Specs = Mapping[Tensor, TensorSpec]  # the tensors that are to lie elsewhere than the IR says

TIGHT_SHARE = 0.9  # of L1: a config that takes more may have been cut to fit, and a later group be faster
SMALL_SHARE = 0.25  # of L1: a config that takes no more than this needs no leaner variant


class Option(NamedTuple):
    """One way to make a call."""

    price: float  # `ns`, and the time that its DRAM traffic takes once more: of two equals, the one that moves less
    ns: float
    l1_bytes: int  # of a core, beside operands and results: circular buffers and temporaries
    programs: int
    scratch: Scratch
    is_view: bool  # the result lies in the first operand's storage
    call: DeviceOp  # with its config


class Tuner:
    """Remembers its answers, since the layers of a model repeat."""

    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self._options: dict[Any, list[Option]] = {}
        self._verdicts: dict[Any, bool] = {}
        self._shardings: dict[Any, list[Memory]] = {}
        self._arrangements: dict[Any, list[Mapping[int, Memory]]] = {}
        self._moves: dict[tuple[TensorSpec, TensorSpec], Option | None] = {}

    def options(self, op: Any, specs: Specs, spent: tuple[int, ...] = ()) -> list[Option]:
        """From the cheapest to the one that takes least L1; none where ttnn refuses these memories.

        The call may destroy the operands at the positions `spent`.
        """
        key = _key(op, specs), spent
        if (found := self._options.get(key)) is None:
            call = op.moved(specs)
            found = self._options[key] = self._search(call.consuming(spent) if spent else call)
        return found

    def accepts(self, op: Any, specs: Specs) -> bool:
        """Under any config. The op's own is tried first, which spares most searches."""
        key = _key(op, specs)
        if key not in self._verdicts:
            self._verdicts[key] = bool(self.price(op.moved(specs)) or self.options(op, specs))
        return self._verdicts[key]

    def shardings(self, op: Any, specs: Specs) -> list[Memory]:
        """The sharded memories in which the op could leave its result at no extra cost."""
        key = _key(op, specs)
        if key not in self._shardings:
            self._shardings[key] = list(op.moved(specs).shardings(self.chip))
        return self._shardings[key]

    def arrangements(self, op: Any, specs: Specs) -> list[Mapping[int, Memory]]:
        key = _key(op, specs)
        if key not in self._arrangements:
            self._arrangements[key] = list(op.moved(specs).arrangements(self.chip))
        return self._arrangements[key]

    def move(self, source: TensorSpec, result: TensorSpec) -> Option | None:
        """A copy into another memory."""
        if (source, result) not in self._moves:
            self._moves[source, result] = self.price(ToMemoryConfig(source, results=(Value(0, result),)))
        return self._moves[source, result]

    def price(self, call: DeviceOp) -> Option | None:
        try:
            taken = call.scratch(self.chip)
        except DeviceError:
            return None
        cost = estimate(call, self.chip)
        price = cost.ns + cost.dram_bytes / self.chip.dram_gb_per_s
        l1_bytes = taken.circular_buffer_bytes + taken.l1_bytes
        return Option(price, cost.ns, l1_bytes, cost.programs, taken, call.shares_storage, call)

    def _search(self, call: DeviceOp) -> list[Option]:
        priced: list[Option] = []
        for group in call.candidates(self.chip):
            found = [option for ladder in group for option in self._descend(ladder)]
            best = min(found, key=lambda option: option.price, default=None)
            if priced and not (best and best.price < min(option.price for option in priced)):
                break
            priced += found
            if best and best.l1_bytes <= TIGHT_SHARE * self.chip.l1_usable_bytes:
                break
        front: list[Option] = []
        for option in sorted(priced, key=lambda option: (option.price, option.l1_bytes)):
            if not front or option.l1_bytes < front[-1].l1_bytes:
                front.append(option)
        return front

    def _descend(self, ladder: Iterable[DeviceOp]) -> Iterator[Option]:
        for call in ladder:
            if option := self.price(call):
                yield option
                if option.l1_bytes <= SMALL_SHARE * self.chip.l1_usable_bytes:
                    return


def _key(op: Op, specs: Specs) -> tuple[Any, ...]:
    return (op.name, op.properties, *[specs.get(tensor, tensor.spec) for tensor in (*op.operands, *op.results)])
