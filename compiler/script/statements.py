"""A program's ops as the statements of a script's `prepare` and `forward`."""

from __future__ import annotations

import base64
import contextlib
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ttc.compiler.script.text import INDENT, call_lines, literal, source_comment
from ttc.dialects import ttir
from ttc.hardware.errors import CompileError
from ttc.hardware.expressions import Call, Expression, Input, Name, OpenDevice
from ttc.hardware.mesh import Mesh
from ttc.hardware.ops import DeviceOp, settings
from ttc.hardware.ops.generic import GenericOp
from ttc.hardware.ops.layouts import FromDevice, ToDevice
from ttc.hardware.program import HostOp, Load, LoadCached, Operation, Region, Store, While
from ttc.hardware.tensors import STAGED
from ttc.hardware.walker import Walker
from ttc.runtime import host
from ttc.runtime.host.callbacks import is_callback

_MOST_NESTED_LOOPS = 20  # Python's limit
_LARGEST_LISTED_CONSTANT = 16
_CONFIG_NAMES = {
    "MeshCoordinate": "CHIP",
    "MemoryConfig": "SHARDS",
    "WormholeComputeKernelConfig": "COMPUTE",
    "Conv2dConfig": "CONV",
    "Conv2dSliceConfig": "SLICES",
    "Op2DSliceConfig": "SLICES",
    "SDPAProgramConfig": "ATTENTION",
    "UnaryWithParam": "ACTIVATION",
    "num_cores_to_corerangeset": "CORES",
}


class Script:
    """What the two functions share."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh, self.has_host_ops = mesh, False
        self.configs: list[str] = []
        self.constants: list[str] = []
        self._config_names: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        self.prepare, self.forward = Body(self), Body(self)

    def new_name(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem]}"

    def source(self, expression: Expression, inputs: Sequence[str] = (), *, in_config: bool = False) -> str:
        match expression:
            case Name(path):
                return f"ttnn.{path}"
            case Input(index):
                return inputs[index]
            case OpenDevice():
                return "device"
            case Call(path) if in_config:
                return f"ttnn.{path}({', '.join(self.arguments(expression, in_config=True))})"
            case Call():
                return self._config(expression)
            case list():
                return f"[{', '.join(self.source(item, inputs, in_config=in_config) for item in expression)}]"
        return literal(expression)

    def arguments(self, call: Call, inputs: Sequence[str] = (), *, in_config: bool = False) -> list[str]:
        given = [*(("", value) for value in call.arguments), *((f"{k}=", v) for k, v in call.keywords.items())]
        return [prefix + self.source(value, inputs, in_config=in_config) for prefix, value in given]

    def _config(self, call: Call) -> str:
        """Equal configs share a name at the top of the script, so that one edit tunes every layer."""
        if (key := repr(call)) not in self._config_names:
            name = self._config_names[key] = self.new_name(f"{_CONFIG_NAMES.get(call.path, 'MATMUL')}_")
            self.configs += call_lines(f"{name} = ttnn.{call.path}(", self.arguments(call, in_config=True))
        return self._config_names[key]

    def kernel(self, sources: Sequence[str]) -> str:
        """The name of the C++ of a kernel's threads, a line of it on each line."""
        if (key := repr(sources)) not in self._config_names:
            name = self._config_names[key] = self.new_name("KERNEL_")
            files = ("\n".join(INDENT + literal(line) for line in text.splitlines(True) or [""]) for text in sources)
            self.constants.append(f"{name} = [\n" + ",\n\n".join(files) + ",\n]")
        return self._config_names[key]

    def constant(self, array: np.ndarray) -> str:
        if array.size <= _LARGEST_LISTED_CONSTANT and array.size and array.dtype.isbuiltin == 1:
            return f"np.array({literal(array)}, {literal(array.dtype.name)})"
        name, packed = self.new_name("CONSTANT_"), base64.b64encode(zlib.compress(array.tobytes(), 1)).decode()
        self.constants.append(f'{name} = constant({_form(array.dtype.name, array.shape)}, "{packed}")')
        return name


class Body(Walker[str]):
    """The lines of one function. A tensor is freed when its last name goes, so `del` stands for a deallocate."""

    def __init__(self, script: Script) -> None:
        super().__init__()
        self.lines: list[str] = []
        self._script, self._indent, self._loops, self._remark = script, INDENT, 0, ""
        self._borrowed: set[int] = set()  # values whose names belong to a loop

    def step(self, op: Operation, inputs: list[str]) -> Sequence[str]:
        if isinstance(op, LoadCached):
            return [self._script.prepare._weight(op, inputs)]
        self._locate(op)
        results = self._new_names(op)
        usual: Any = Body._host_op if isinstance(op, HostOp) else Body._device_op
        _WRITERS.get(op.name, usual)(self, op, inputs, results)
        return results

    def free(self, value_id: int) -> None:
        if value_id not in self._borrowed:
            self._delete([self.values[value_id]])

    def _line(self, text: str) -> None:
        self.lines.append(self._indent + text)

    def _locate(self, op: Operation) -> None:
        if op.location and (remark := source_comment(op.location)) != self._remark:
            self._line(remark)
            self._remark = remark

    def _new_names(self, op: Operation) -> list[str]:
        return [self._script.new_name("x") for _ in op.results]

    def _assign(self, target: str, function: str, arguments: Sequence[str]) -> None:
        self.lines += call_lines(f"{target} = {function}(", arguments, self._indent)

    def _move(self, targets: Sequence[str], sources: Sequence[str]) -> None:
        if moves := [pair for pair in zip(targets, sources) if pair[0] != pair[1]]:
            self._line(" = ".join(", ".join(side) for side in zip(*moves)))

    def _delete(self, names: Iterable[str]) -> None:
        for name in dict.fromkeys(filter(str.isidentifier, names)):
            if self.lines and self.lines[-1].startswith(f"{self._indent}del "):
                self.lines[-1] += f", {name}"
            else:
                self._line(f"del {name}")

    def _delete_own(self, region: Region, results: Sequence[str]) -> None:
        self._delete(name for value, name in zip(region.results, results) if value in region.own_results)

    @contextlib.contextmanager
    def _block(self, header: str, op: Operation) -> Iterator[None]:
        is_loop = header.startswith("for ")
        if is_loop and self._loops == _MOST_NESTED_LOOPS:
            cause = f"Python cannot nest more than {_MOST_NESTED_LOOPS} loops and branches"
            raise CompileError(cause, location=op.location, remedy="Compile to a binary instead.")
        self._line(header)
        outer, start = (self._indent, self._loops), len(self.lines)
        self._indent, self._loops = self._indent + INDENT, self._loops + is_loop
        yield
        if all(line.lstrip().startswith("#") for line in self.lines[start:]):
            self._line("pass")
        self._indent, self._loops = outer

    def _device_op(self, op: DeviceOp, inputs: list[str], results: list[str]) -> None:
        call = op.expression()
        for index, value in enumerate(op.inputs):
            if value.spec.memory == STAGED:
                inputs[index] += f'["{results[0]}"]'
        if call.staged:
            kept = [inputs[at.index] if at and op.inputs[at.index].spec.memory == STAGED else "_" for at in call.staged]
            results = [*results, f"({', '.join(kept)})"]
        function, arguments = call.wrapper or f"ttnn.{call.path}", self._script.arguments(call, inputs)
        if isinstance(op, GenericOp):
            arguments[-1] = f"sources={self._script.kernel(call.keywords['sources'])}"
        self._assign(", ".join(results), function, arguments)

    def _host_op(self, op: Operation, inputs: list[str], results: list[str]) -> None:
        if is_callback(op.attributes.get("target", op.name)):
            cause = "a stand-alone script cannot call back into the Python program that was compiled"
            raise CompileError(cause, location=op.location, remedy="Remove its jax.debug.print and other callbacks.")
        host.check(op)
        self._script.has_host_ops, names = True, dict(zip(op.inputs, inputs))
        operands = ", ".join(
            f"{literal(key)}: " + (f"[{', '.join(names[x] for x in v)}]" if isinstance(v, list) else names[v])
            for key, v in op.operands.items()
        )
        forms = ", ".join(f"({_form(value.spec.dtype, value.spec.shape)})" for value in op.results)
        arguments = [literal(op.name), f"[{forms}]", f"{{{operands}}}", literal(op.attributes)]
        self._assign(f"[{', '.join(results)}]", "on_host", arguments)

    def _constant(self, op: Operation, inputs: list[str], results: list[str]) -> None:
        self._line(f"{results[0]} = {self._script.constant(host.run(op, [])[0])}")

    def _partition(self, op: Operation, inputs: list[str], results: list[str]) -> None:
        ranks = self._script.mesh.ranks(op.attributes.get("cluster_axis"))
        self._assign(results[0], "own_parts", [inputs[0], literal(op.attributes["dim"]), literal(ranks)])

    def _upload(self, op: Operation, inputs: list[str], results: list[str]) -> None:
        spec = op.result
        if isinstance(op, Load) and (how := op.arrangement):
            inputs = [f"arranged({inputs[0]}, {how.shape}, {how.order}, {how.padding(spec.shape)})"]
        form = [spec.shape, settings.dtype(spec.dtype), settings.layout(spec.layout), OpenDevice()]
        place = [] if spec.memory == STAGED else [settings.memory_config(spec.memory)]
        self._assign(results[0], "upload" if place else "stage", [inputs[0], *map(self._script.source, form + place)])

    def _download(self, op: Operation, inputs: list[str], results: list[str]) -> None:
        if isinstance(op, Store) and (how := op.arrangement):
            read = f"download({inputs[0]}, {_form(op.result.dtype, op.input.shape)})"
            self._assign(results[0], "restored", [read, *map(literal, (how.ordered, how.order, op.result.shape))])
        else:
            self._assign(results[0], "download", [inputs[0], _form(op.result.dtype, op.result.shape)])

    def _weight(self, op: Operation, inputs: list[str]) -> str:
        self._locate(op)
        (array,), target = self.run(op.regions[0], inputs), f"weights.{self._script.new_name('w')}"
        if op.result.on_device:
            self._upload(op, [array], [target])
        else:
            self._line(f"{target} = {array}")
        self._delete([*self.values.values(), array])
        self.values.clear()
        return target

    def loop(self, op: While, initial: list[str]) -> Sequence[str]:
        (condition, body), trip_count, carried = op.regions, op.trip_count, self._new_names(op)
        self._locate(op)
        self._move(carried, initial)
        self._borrowed.update(value.id for value in condition.arguments)
        with self._block(f"for _ in trips({'' if trip_count is None else literal(trip_count)}):", op):
            if trip_count is None:
                (predicate,) = self.run(condition, list(carried))
                self._line(f"done = HAS_VALUES and not scalar({predicate})")
                self._delete_own(condition, [predicate])
                with self._block("if done:", op):
                    self._line("break")
            self._run_into(carried, body, list(carried))
        return carried

    def branch(self, op: Operation, inputs: list[str]) -> Sequence[str]:
        results = self._new_names(op)
        self._locate(op)
        with self._block(f"for branch in branches({inputs[0]}, {len(op.regions)}):", op):
            for number, region in enumerate(op.regions):
                with self._block(f"{'elif' if number else 'if'} branch == {number}:", op):
                    self._run_into(results, region, [])
        return results

    def _run_into(self, targets: Sequence[str], region: Region, arguments: list[str]) -> None:
        results = self.run(region, arguments)
        self._move(targets, results)
        self._delete_own(region, results)


def _form(dtype: str, shape: Sequence[int]) -> str:
    return f"{literal(dtype)}, {literal(tuple(shape))}"


_WRITERS = {
    Load.name: Body._upload,
    ToDevice.name: Body._upload,
    Store.name: Body._download,
    FromDevice.name: Body._download,
    ttir.MeshPartition.name: Body._partition,
    ttir.Constant.name: Body._constant,
}
