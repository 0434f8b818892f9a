"""Builds a thread's ops, and turns them into the records that a binary holds."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from ttc.dialects.kit import Block, Tensor
from ttc.dialects.kit.draft import Draft
from ttc.dialects.kit.graph import Builder
from ttc.dialects.kit.locations import describe
from ttc.dialects.ttkernel.ops import INTEGER, OPS, End, ThreadOp
from ttc.hardware.kernels.ir import Instruction
from ttc.hardware.kernels.ops import LOOP, LOOPS, SIGNATURES
from ttc.hardware.tensors import Shape

Operand = Tensor | int


class ThreadBuilder:
    """It hands out as many DST registers as are asked for. A pass then gives them real ones."""

    def __init__(self, module: Builder | None = None) -> None:
        self.location, self._registers = "", itertools.count()
        self._block = (module or Draft()).new_block((), "")

    def emit(self, name: str, *operands: Any, attributes: tuple[Shape, ...] = ()) -> Any:
        """Gives the op, which is also its result."""
        with self._block.at_end(self.location):
            return OPS[name](*operands, *attributes)

    def tile(self, name: str, *operands: Operand, attributes: tuple[Shape, ...] = ()) -> int:
        """An op that writes a new register, which it gives."""
        register = next(self._registers)
        self.emit(name, *operands, register, attributes=attributes)
        return register

    @contextlib.contextmanager
    def loop(self, start: Operand, stop: Operand, step: Operand = 1, kind: str = LOOP) -> Iterator[Tensor]:
        outer, location = self._block, self.location
        self._block = outer.module.new_block([INTEGER], location)
        yield self._block.arguments[0]
        body, self._block, self.location = self.finish(), outer, location
        self.emit(kind, start, stop, step, (body,))

    def share(self, count: Operand) -> contextlib.AbstractContextManager[Tensor]:
        """A loop over this core's part of `count` pieces of work."""
        return self.loop(self.emit("work_begin", count), self.emit("work_end", count))

    def pack(self, packed: Sequence[tuple[int, int]]) -> None:
        """Pushes each register into its buffer, and gives up DST with all that it holds."""
        self.emit("tile_regs_commit")
        self.emit("tile_regs_wait")
        for register, buffer in packed:
            self.emit("cb_reserve_back", buffer, 1)
            self.emit("pack_tile", register, buffer)
            self.emit("cb_push_back", buffer, 1)
        self.emit("tile_regs_release")

    def multicast(
        self,
        buffer: int,
        count: int,
        cores: tuple[Operand, Operand, Operand],
        semaphore: int,
        fetch: Callable[[], None],
    ) -> None:
        """Fills reserved tiles on a rectangle of cores. Its first core fetches them, and sends once all have room.

        `cores` are the first, the last, and how many they are. It takes this semaphore and the next.
        """
        (first, last, number), ready, valid = cores, semaphore, semaphore + 1
        is_receiver = self.emit("arith.minsi", self.emit("arith.subi", self.emit("core_index"), first), 1)
        with self.loop(0, is_receiver):
            self.emit("semaphore_set", valid, 0)
            self.emit("semaphore_increment", ready, first)
            self.emit("semaphore_wait", valid, 1)
        with self.loop(is_receiver, 1):
            fetch()
            with self.loop(1, self.emit("arith.minsi", number, 2)):
                self.emit("semaphore_wait", ready, self.emit("arith.subi", number, 1))
                self.emit("semaphore_set", ready, 0)
                self.emit("noc_async_multicast", buffer, count, first, last)
                self.emit("semaphore_set", valid, 1)
                self.emit("semaphore_multicast", valid, first, last)

    def finish(self) -> Block:
        with self._block.at_end(self.location):
            End()
        return self._block

    def replay(self, body: Sequence[Instruction], values: dict[str, Any]) -> None:
        """The inverse of `recorded`."""
        for each in body:
            self.location, operands = each.location, [values.get(x, x) for x in each.operands]
            if each.name in LOOPS:
                start, stop, step = operands
                with self.loop(start, stop, step, each.name) as values[each.result]:
                    self.replay(each.body, values)
            else:
                values[each.result] = self.emit(each.name, *operands, attributes=each.attributes)


def recorded(block: Block, names: dict[Tensor, str]) -> tuple[Instruction, ...]:
    """`names` are those of the values so far, and grow."""
    body = []
    for op in cast("list[ThreadOp]", block.body):
        count, result = len(SIGNATURES[op.kind].operands), ""
        given = [getattr(op, name) for name in op.fields]
        operands = tuple([names.get(x, "") if isinstance(x, Tensor) else x for x in given[:count]])
        for value in op.blocks[0].arguments if op.blocks else op.results:
            result = names[value] = f"v{len(names)}"
        lists, nested = ((), recorded(op.blocks[0], names)) if op.blocks else (tuple(given[count:]), ())
        body.append(Instruction(op.kind, operands, result, lists, nested, describe(op.location)))
    return tuple(body)
