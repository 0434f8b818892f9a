"""Turns the work that programs do on their weights and constants into the weights of a binary.

Nothing is computed here: each `Weight` is prepared when its bytes are asked for, so one at a time is in memory.
"""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ttc.hardware.mesh import Mesh, Sharding
from ttc.hardware.packing import pack, packed_size
from ttc.hardware.program import Load, LoadCached, LoadWeight, Operation, Program, Value, Weight
from ttc.hardware.tensors import HOST, TensorSpec
from ttc.runtime import parts
from ttc.runtime.bundle import Bundle, with_inputs
from ttc.runtime.conversion import as_input, same_bits

MOST_GROWTH = 32  # times as many elements as it is made from, as in a table of sines: it is made when it is loaded
REPEATED = 1.25  # times as many elements in several forms as in their sources: the file would hold some twice
MINOR_SHARE = 1 / 64  # of a form, for a source such as a scale, which does not tie it to the others that use it
_SAMPLES = 64


@dataclass(frozen=True, eq=False)
class _Source:
    """A named weight, or a constant."""

    name: str
    spec: TensorSpec
    read: Callable[[], np.ndarray]


@dataclass(frozen=True)
class _Argument:
    source: _Source
    part: TensorSpec
    sharding: Sharding | None

    def block(self, position: int) -> int:
        return self.sharding.blocks[position] if self.sharding else 0

    def read(self, position: int) -> np.ndarray:
        return self.sharding.part(self.source.read(), position) if self.sharding else self.source.read()


@dataclass(eq=False)
class _Form:
    """A weight as some op loads it."""

    weight: Weight
    sources: list[_Source]
    is_stored: bool = True

    @property
    def size(self) -> int:
        return self.weight.spec.size * self.weight.part_count


@dataclass
class _Shelf:
    """All that is found in the entries of one binary."""

    named: Mapping[str, np.ndarray]
    sources: dict[Hashable, list[_Source]] = field(default_factory=lambda: defaultdict(list))
    forms: dict[Hashable, _Form] = field(default_factory=dict)
    plain: dict[_Argument, Weight] = field(default_factory=dict)
    form_of: dict[int, _Form] = field(default_factory=dict)  # by the op's id
    needed_plain: set[_Source] = field(default_factory=set)

    def arguments(self, program: Program) -> dict[Value, _Argument]:
        found = {}
        for at, name in enumerate(program.input_names):
            if name in self.named:
                spec, value = program.inputs[at], program.main.arguments[at]
                if not (known := self.sources[name]):
                    known.append(_Source(name, spec, functools.partial(_named, self.named, name, spec)))
                sharding = program.input_shardings[at] if program.input_shardings else None
                found[value] = _Argument(known[0], value.spec, sharding)
        return found

    def constant(self, array: np.ndarray) -> _Source:
        """Entries are compiled one by one, so each has its own copy of a model's constants."""
        spec = TensorSpec(array.shape, array.dtype.name)
        alike = self.sources[spec, array.flat[:: max(1, array.size // _SAMPLES)].tobytes()]
        if not (found := next((x for x in alike if x.read() is array or same_bits(x.read(), array)), None)):
            alike.append(found := _Source("", spec, lambda: array))
        return found

    def survey(self, program: Program) -> None:
        arguments = self.arguments(program)
        for op in program.main.walk():
            if isinstance(op, Load | LoadCached) and all(value in arguments for value in op.inputs):
                self.form_of[id(op)] = self._form(op, [arguments[value] for value in op.inputs], program.mesh)
            elif arguments:
                self.needed_plain.update(arguments[value].source for value in _used_by(op) if value in arguments)
        self.needed_plain.update(arguments[value].source for value in program.main.results if value in arguments)

    def _form(self, op: Load | LoadCached, arguments: Sequence[_Argument], mesh: Mesh) -> _Form:
        spec = op.result._replace(memory=HOST)
        key = op.key, getattr(op, "arrangement", None), spec, tuple(arguments)
        if key not in self.forms:
            steps = [step for region in op.regions for step in region.operations]
            sources = [x.source for x in arguments] + [
                self.constant(x) for x in map(_constant_of, steps) if x is not None
            ]
            cuts = [mesh.ranks(step.attributes.get("cluster_axis")) for step in steps if step.name == parts.PARTITION]
            kinds = [(*(x.block(at) for x in arguments), *(ranks[at] for ranks in cuts)) for at in range(mesh.size)]
            name = ", ".join(x.source.name for x in arguments)
            weight = _weight(name, spec, kinds, functools.partial(_prepared, op, arguments, mesh))
            self.forms[key] = _Form(weight, list(dict.fromkeys(sources)))
        return self.forms[key]

    def choose(self) -> None:
        """Where a weight is needed in several forms, as a tied embedding is, the file holds it as it was given."""
        for forms in _families(list(self.forms.values())):
            sources = {source for form in forms for source in form.sources}
            growth = sum(form.size for form in forms) / max(1, sum(source.spec.size for source in sources))
            is_larger = sum(form.weight.size for form in forms) > sum(packed_size(x.spec) for x in sources)
            is_repeated = len(forms) > 1 and growth > REPEATED and is_larger
            if not sources or growth > MOST_GROWTH or is_repeated or sources & self.needed_plain:
                for form in forms:
                    form.is_stored = False

    def rewritten(self, program: Program) -> Program:
        arguments = self.arguments(program)
        body = [self._operation(op, arguments, program.mesh) for op in program.main.operations]
        used = {*(value for op in body for value in _used_by(op)), *program.main.results} if arguments else set()
        loads = [
            LoadWeight(self._plain(x, program.mesh), results=(value,))
            for value, x in arguments.items()
            if value in used
        ]
        kept = [at for at, value in enumerate(program.main.arguments) if value not in arguments]
        main = dataclasses.replace(program.main, operations=(*loads, *body))
        return with_inputs(dataclasses.replace(program, main=main), kept)

    def _operation(self, op: Operation, arguments: Mapping[Value, _Argument], mesh: Mesh) -> Operation:
        form = self.form_of.get(id(op))
        if form and form.is_stored:
            steps = tuple(step.name for region in op.regions for step in region.operations)
            return LoadWeight(form.weight, steps, results=op.results, location=op.location)
        if form and isinstance(op, Load) and not op.arrangement and _same_bytes(op.input, op.result):
            return LoadWeight(self._plain(arguments[op.inputs[0]], mesh), results=op.results, location=op.location)
        if isinstance(op, LoadCached):  # the writer stores an array once
            (region,) = op.regions
            steps_once = tuple(map(self._with_shared_constant, region.operations))
            return dataclasses.replace(op, regions=(dataclasses.replace(region, operations=steps_once),))
        return op

    def _with_shared_constant(self, step: Operation) -> Operation:
        if (array := _constant_of(step)) is None:
            return step
        return dataclasses.replace(step, attributes={"value": self.constant(array).read()})  # type: ignore[call-arg]

    def _plain(self, argument: _Argument, mesh: Mesh) -> Weight:
        if argument not in self.plain:
            blocks = [argument.block(position) for position in range(mesh.size)]
            self.plain[argument] = _weight(argument.source.name, argument.part, blocks, argument.read)
        return self.plain[argument]


def with_stored_weights(bundle: Bundle, weights: Mapping[str, np.ndarray]) -> Bundle:
    """The inputs that have the name of one of `weights` leave their entries."""
    shelf = _Shelf(weights)
    for program in bundle.entries.values():
        shelf.survey(program)
    shelf.choose()
    return dataclasses.replace(bundle, entries={name: shelf.rewritten(each) for name, each in bundle.entries.items()})


def _named(weights: Mapping[str, np.ndarray], name: str, spec: TensorSpec) -> np.ndarray:
    return as_input(np.asarray(weights[name]), spec, f"the weight '{name}'")


def _same_bytes(a: TensorSpec, b: TensorSpec) -> bool:
    return (a.dtype, a.layout) == (b.dtype, b.layout)


def _constant_of(step: Operation) -> np.ndarray | None:
    return step.attributes["value"] if step.name == "ttir.constant" else None


def _used_by(op: Operation) -> Iterator[Value]:
    yield from op.inputs
    for region in () if isinstance(op, LoadCached) else op.regions:
        yield from region.results
        yield from (value for inner in region.operations for value in _used_by(inner))


def _weight(name: str, spec: TensorSpec, kinds: Sequence[Hashable], at: Callable[[int], np.ndarray]) -> Weight:
    """Positions of the mesh that are of one kind hold the same part. `at` gives a position's values."""
    blocks = tuple(map(list(dict.fromkeys(kinds)).index, kinds))
    return Weight(name, spec, blocks, lambda block: pack(at(blocks.index(block)), spec))


def _prepared(op: Load | LoadCached, arguments: Sequence[_Argument], mesh: Mesh, position: int) -> np.ndarray:
    arrays = [argument.read(position) for argument in arguments]
    if isinstance(op, Load):
        return op.arrangement.apply(arrays[0], op.result.shape) if op.arrangement else arrays[0]
    return parts.prepare_part(op.regions[0], mesh, position, arrays)[0]


def _families(forms: Sequence[_Form]) -> Iterator[list[_Form]]:
    """The groups of forms that are joined by their sources."""
    main = {form: [x for x in form.sources if x.spec.size >= MINOR_SHARE * form.size] for form in forms}
    users = defaultdict(list)
    for form in forms:
        for source in main[form]:
            users[source].append(form)
    seen = set()
    for first in (form for form in forms if form not in seen):
        family = [first]
        seen.add(first)
        for form in family:
            for other in (other for source in main[form] for other in users.pop(source, ()) if other not in seen):
                seen.add(other)
                family.append(other)
        yield family
