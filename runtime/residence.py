"""The DRAM that the entries of a binary need together: each one's weights and state stay while the others run."""

from collections.abc import Hashable, Iterator

from ttc.hardware.errors import CompileError
from ttc.hardware.plan import plan_memory
from ttc.hardware.program import Load, Loading, LoadWeight, Program, Store, Value
from ttc.hardware.targets import target_named
from ttc.hardware.tensors import bank_bytes
from ttc.hardware.tracing import as_run
from ttc.hardware.wording import size_text
from ttc.runtime.bundle import Bundle, Wiring


class EntriesTooLarge(CompileError):
    """Each fits alone."""


def require_room(bundle: Bundle) -> None:
    """Each entry has been planned alone."""
    chip = target_named(next(iter(bundle.entries.values())).target).chip
    limit = chip.dram_usable_bytes * chip.dram_banks
    if len(bundle.entries) > 1 and (needed := peak_dram_bytes(bundle)) > limit:
        raise EntriesTooLarge(
            f"the entries do not fit in DRAM together: they need {size_text(needed)} of {size_text(limit)}",
            remedy="With weight_sharding=always, they keep each weight in one form. "
            "Or try less state, a lower precision, more chips, or a target with more DRAM.",
        )


def peak_dram_bytes(bundle: Bundle) -> int:
    """A trace keeps the room of its temporaries, while untraced entries take turns in theirs."""
    resident: dict[Hashable, int] = {}
    kept, shared = 0, 0
    for program in bundle.entries.values():
        own, run = dict(_resident(program, bundle)), as_run(program)
        working = max(0, plan_memory(run).peak_dram_bytes - sum(own.values()))
        kept, shared = (kept, max(shared, working)) if run is program else (kept + working, shared)
        resident |= own
    return sum(resident.values()) + kept + shared


def _resident(program: Program, bundle: Bundle) -> Iterator[tuple[Hashable, int]]:
    chip, wiring, main = target_named(program.target).chip, Wiring(program, bundle.state), program.main
    names: dict[Value, Hashable] = {main.arguments[at]: name for at, name in wiring.read.items()}
    written = {value: name for name, value in wiring.updates(main.results).items()}
    for op in main.operations:
        if isinstance(op, LoadWeight):
            names[op.results[0]] = op.weight
        if isinstance(op, Store) and op.results[0] in written:
            yield (written[op.results[0]],), bank_bytes(op.input, chip) * chip.dram_banks
        elif isinstance(op, Loading) and op.result.on_device and all(value in names for value in op.inputs):
            sources = tuple(names[value] for value in op.inputs)
            is_state = isinstance(op, Load) and isinstance(sources[0], str)
            yield sources if is_state else (op.key, op.result, sources), bank_bytes(op.result, chip) * chip.dram_banks
