"""What a compilation does with an error. One that is the compiler's own fault leaves a reproducer behind."""

import contextlib
import dataclasses
import gc
import importlib.metadata
import json
import os
import platform
import shlex
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import ttc
from ttc.compiler.options import VARIABLES, Options
from ttc.dialects.context import mlir_context
from ttc.hardware.errors import CompileError, TtcError
from ttc.hardware.tensors import Shape

REPRODUCER_VERSION = 1


@dataclass
class Compilation:
    """What it takes to run a compilation again, and how far it has come."""

    source: str | bytes
    name: str
    options: Options
    shapes: Sequence[Shape] | None = None
    passes: Sequence[str] | None = None  # those given to `ttc opt`; None for the whole pipeline
    stage: str = "parse"


@contextlib.contextmanager
def compiling(compilation: Compilation) -> Iterator[Compilation]:
    """Enters an MLIR context, and turns whatever goes wrong inside into a CompileError."""
    # The graph is all cycles and nearly all alive, so collections would only make compile time grow faster than it.
    collecting = gc.isenabled()
    gc.disable()
    try:
        with mlir_context():
            yield compilation
    except CompileError as error:
        error.location = error.location or compilation.name
        raise
    except RecursionError as error:
        raise CompileError(
            "the program is nested too deep", location=compilation.name, remedy="Flatten its loops or calls."
        ) from error
    except (TtcError, MemoryError):
        raise
    except Exception as error:
        raise _internal_error(compilation, error) from error
    finally:
        if collecting:
            gc.enable()


def _internal_error(compilation: Compilation, error: Exception) -> CompileError:
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{Path(*Path(place.filename).parts[-2:])}:{place.lineno}"
    try:
        folder, command = _save_reproducer(compilation, error)
        remedy = f"This is a bug in ttc. Please report it with the reproducer in {folder}\n  To repeat it: {command}"
    except Exception as failure:  # whatever it is, it must not hide the first error
        remedy = f"This is a bug in ttc. No reproducer could be saved ({failure}); set TTC_DUMP to a writable folder."
    if compilation.passes is None and compilation.options.optimization_level:
        remedy += "\n  Meanwhile, optimization_level=0 may get around it."
    return CompileError(
        f"internal compiler error in {compilation.stage}: {error!r} at {where}",
        location=compilation.name,
        remedy=remedy,
    )


def _save_reproducer(compilation: Compilation, error: Exception) -> tuple[Path, str]:
    folder = Path(tempfile.mkdtemp(prefix="ttc-reproducer-", dir=compilation.options.dump or None)).absolute()
    source = compilation.source
    model = "input.mlirbc" if isinstance(source, bytes) else "input.mlir"
    (folder / model).write_bytes(source if isinstance(source, bytes) else source.encode(errors="replace"))
    (folder / "traceback.txt").write_text("".join(traceback.format_exception(error)), "utf-8", "replace")
    facts = {
        "version": REPRODUCER_VERSION,
        "pass": compilation.stage,
        "command": _command(compilation, Path(model)),
        "options": dataclasses.asdict(compilation.options),
        "versions": {"ttc": ttc.__version__, "python": platform.python_version(), "platform": platform.platform()}
        | {package: importlib.metadata.version(package) for package in ("jax", "jaxlib", "numpy")},
    }
    (folder / "reproducer.json").write_text(json.dumps(facts, indent=2) + "\n")
    return folder, _command(compilation, folder / model, spell_defaults=False)


def _command(compilation: Compilation, model: Path, *, spell_defaults: bool = True) -> str:
    """A saved command spells out the defaults too, so that no variable of another machine's shell can change them."""
    if compilation.passes is None:
        words = ["ttc", "compile", str(model), "-o", str(model.with_name("out.ttnn"))]
    else:
        words = ["ttc", "opt", str(model), *(f"--{name}" for name in compilation.passes)]
    for name, value in dataclasses.asdict(compilation.options).items():
        is_default = value == getattr(Options(), name) and VARIABLES[name] not in os.environ
        if name != "dump" and value not in ("", None) and (spell_defaults or not is_default):
            words += ["--option", f"{name}={value}"]
    for shape in compilation.shapes or ():
        words += ["--shape", "x".join(map(str, shape)) or "scalar"]
    return shlex.join(words)
