"""A program's ops as the statements of a script's `prepare` and `forward`."""

from __future__ import annotations

import base64
import contextlib
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ttc.compiler.script.text import INDENT, call_lines, literal, source_comment
from ttc.runtime import host
from ttc.runtime.devices.ttnn import configs
from ttc.runtime.devices.ttnn.calls import STAGED_OPERANDS, translate
from ttc.runtime.devices.ttnn.expressions import Call, Expression, Input, Name, OpenDevice
from ttc.runtime.errors import CompileError
from ttc.runtime.hardware.mesh import ONE_CHIP, Mesh
from ttc.runtime.hardware.tensors import STAGED, TensorSpec
from ttc.runtime.host.callbacks import is_callback
from ttc.runtime.program import Operation, Region, Value

_MOST_NESTED_LOOPS = 20  # Python's limit
_LARGEST_LISTED_CONSTANT = 16
_HELPERS_WITH_PARTS = ("upload", "stage", "download", "on_host")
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

    def __init__(self, main: Region, mesh: Mesh = ONE_CHIP) -> None:
        self.mesh, self.on_mesh = mesh, mesh.size > 1
        self.names = {value.id: f"inputs[{index}]" for index, value in enumerate(main.arguments)}
        self.configs: list[str] = []
        self.constants: list[str] = []
        self.helpers: set[str] = set()  # of script_support
        self.kernels: set[str] = set()  # of the host
        self._config_names: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        self.prepare, self.forward = Body(self), Body(self)

    def new_name(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem]}"

    def helper(self, name: str) -> str:
        name = f"{name}_parts" if self.on_mesh and name in _HELPERS_WITH_PARTS else name
        self.helpers.add(name)
        return name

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
        self.constants.append(f'{name} = {self.helper("constant")}({_form(array.dtype.name, array.shape)}, "{packed}")')
        return name


class Body:
    """The lines of one function. A tensor is freed when its last name goes, so `del` stands for a deallocate."""

    def __init__(self, script: Script) -> None:
        self.lines: list[str] = []
        self._script, self._names = script, script.names
        self._indent, self._loops, self._remark = INDENT, 0, ""
        self._borrowed: set[int] = set()  # values whose names belong to a loop or to the caller

    def write(self, region: Region) -> list[str]:
        """Gives the names of the region's results."""
        for op in region.operations:
            if op.name == "ttnn.deallocate":
                self._delete(op.inputs)
            elif op.name == "ttcore.load_cached":
                self._script.prepare._weight(op)
            else:
                self._locate(op)
                _WRITERS.get(op.name, Body._host_op if op.name.startswith("ttir.") else Body._device_op)(self, op)
        return self._names_of(region.results)

    def _line(self, text: str) -> None:
        self.lines.append(self._indent + text)

    def _locate(self, op: Operation) -> None:
        if op.location and (remark := source_comment(op.location)) != self._remark:
            self._line(remark)
            self._remark = remark

    def _names_of(self, values: Iterable[Value]) -> list[str]:
        return [self._names[value.id] for value in values]

    def _define(self, values: Sequence[Value]) -> list[str]:
        self._names.update({value.id: self._script.new_name("x") for value in values})
        return self._names_of(values)

    def _assign(self, target: str, function: str, arguments: Sequence[str]) -> None:
        self.lines += call_lines(f"{target} = {function}(", arguments, self._indent)

    def _move(self, targets: Sequence[str], sources: Sequence[str]) -> None:
        if moves := [pair for pair in zip(targets, sources) if pair[0] != pair[1]]:
            self._line(" = ".join(", ".join(side) for side in zip(*moves)))

    def _delete(self, values: Iterable[Value]) -> None:
        owned = self._names_of(value for value in values if value.id not in self._borrowed)
        for name in dict.fromkeys(name for name in owned if name.isidentifier()):
            if self.lines and self.lines[-1].startswith(f"{self._indent}del "):
                self.lines[-1] += f", {name}"
            else:
                self._line(f"del {name}")

    def _delete_results(self, region: Region) -> None:
        made = {value.id for op in region.operations for value in op.results}
        self._delete(value for value in region.results if value.id in made)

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

    def _device_op(self, op: Operation) -> None:
        call, inputs = translate(op), self._names_of(op.inputs)
        results = self._define(op.results)
        for index, value in enumerate(op.inputs):
            if value.spec.memory == STAGED:
                inputs[index] += f'["{results[0]}"]'
        if call.path == "conv2d":
            staged = [call.keywords.get(name) for name in STAGED_OPERANDS]
            kept = [inputs[at.index] if at and op.inputs[at.index].spec.memory == STAGED else "_" for at in staged]
            results.append(f"({', '.join(kept)})")
        function, arguments = f"ttnn.{call.path}", self._script.arguments(call, inputs)
        if call.path == "generic_op":
            function = self._script.helper("launch_kernel")
            arguments[-1] = f"sources={self._script.kernel(call.keywords['sources'])}"
        elif call.path == "point_to_point":
            function = self._script.helper(call.path)
        self._assign(", ".join(results), function, arguments)

    def _host_op(self, op: Operation) -> None:
        script, kernel = self._script, op.attributes.get("target", op.name)
        if is_callback(kernel):
            cause = "a stand-alone script cannot call back into the Python program that was compiled"
            raise CompileError(cause, location=op.location, remedy="Remove its jax.debug.print and other callbacks.")
        host.check(op)
        if op.name == "ttir.constant":
            array = host.run(op, [])[0]
            self._line(f"{self._define(op.results)[0]} = {script.constant(array)}")
            return
        script.kernels.add(kernel)
        operands = ", ".join(
            f"{literal(key)}: " + (f"[{', '.join(self._names_of(v))}]" if isinstance(v, list) else self._names[v.id])
            for key, v in op.operands.items()
        )
        forms = ", ".join(f"({_form(value.spec.dtype, value.spec.shape)})" for value in op.results)
        arguments = [literal(op.name), f"[{forms}]", f"{{{operands}}}", literal(op.attributes)]
        self._assign(f"[{', '.join(self._define(op.results))}]", script.helper("on_host"), arguments)

    def _partition(self, op: Operation) -> None:
        ranks = self._script.mesh.ranks(op.attributes.get("cluster_axis"))
        arguments = [self._names[op.inputs[0].id], literal(op.attributes["dim"]), literal(ranks)]
        self._assign(self._define(op.results)[0], self._script.helper("own_parts"), arguments)

    def _put(self, target: str, array: str, spec: TensorSpec) -> None:
        form = [spec.shape, configs.dtype(spec.dtype), configs.layout(spec.layout)]
        place = [] if spec.memory == STAGED else [OpenDevice(), configs.memory_config(spec.memory)]
        function = self._script.helper("upload" if place else "stage")
        place = place or [OpenDevice()] * self._script.on_mesh
        self._assign(target, function, [array, *map(self._script.source, form + place)])

    def _upload(self, op: Operation) -> None:
        self._put(self._define(op.results)[0], self._names[op.inputs[0].id], op.result)

    def _download(self, op: Operation) -> None:
        arguments = [self._names[op.inputs[0].id], _form(op.result.dtype, op.result.shape)]
        self._assign(self._define(op.results)[0], self._script.helper("download"), arguments)

    def _weight(self, op: Operation) -> None:
        (region,) = op.regions
        self._locate(op)
        self._names.update(zip((value.id for value in region.arguments), self._names_of(op.inputs)))
        (array,) = self.write(region)
        target = self._names[op.results[0].id] = f"weights.{self._script.new_name('w')}"
        if op.result.on_device:
            self._put(target, array, op.result)
        else:
            self._line(f"{target} = {array}")
        self._delete(value for each in region.operations for value in each.results)

    def _while(self, op: Operation) -> None:
        (condition, body), trip_count = op.regions, op.attributes.get("trip_count")
        carried = self._define(op.results)
        self._move(carried, self._names_of(op.inputs))
        for region in op.regions:
            self._names.update(zip((value.id for value in region.arguments), carried))
        self._borrowed.update(value.id for value in condition.arguments)
        count = "" if trip_count is None else literal(trip_count)
        with self._block(f"for _ in {self._script.helper('trips')}({count}):", op):
            if trip_count is None:
                (predicate,) = self.write(condition)
                self._line(
                    f"done = {self._script.helper('HAS_VALUES')} and not {self._script.helper('scalar')}({predicate})"
                )
                self._delete_results(condition)
                with self._block("if done:", op):
                    self._line("break")
            self._move(carried, self.write(body))
            self._delete_results(body)

    def _case(self, op: Operation) -> None:
        index, results = self._names[op.inputs[0].id], self._define(op.results)
        with self._block(f"for branch in {self._script.helper('branches')}({index}, {len(op.regions)}):", op):
            for number, region in enumerate(op.regions):
                with self._block(f"{'elif' if number else 'if'} branch == {number}:", op):
                    self._move(results, self.write(region))
                    self._delete_results(region)


def _form(dtype: str, shape: Sequence[int]) -> str:
    return f"{literal(dtype)}, {literal(tuple(shape))}"


_WRITERS = {
    "ttcore.load": Body._upload,
    "ttnn.to_device": Body._upload,
    "ttcore.store": Body._download,
    "ttnn.from_device": Body._download,
    "ttir.mesh_partition": Body._partition,
    "ttcore.while": Body._while,
    "ttcore.case": Body._case,
}
