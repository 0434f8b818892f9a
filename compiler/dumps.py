"""Keeps a program's IR after each pass, and its binary, in a folder of its own."""

from __future__ import annotations

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from jaxlib.mlir import ir

from ttc.dialects.kit import Module
from ttc.hardware.errors import InputError
from ttc.hardware.program import Program
from ttc.passes.legalize.module import module_name
from ttc.runtime import binary
from ttc.runtime.files import write_atomically


@dataclass
class Dumps:
    folder: Path | None
    count: int = 0

    @classmethod
    def start(cls, root: str, source: ir.Module) -> Dumps:
        if not root:
            return cls(None)
        try:
            Path(root).mkdir(parents=True, exist_ok=True)
            self = cls(Path(tempfile.mkdtemp(prefix=re.sub(r"\W", "_", module_name(source))[:60] + "-", dir=root)))
        except OSError as error:
            raise InputError(f"cannot keep dumps in {root}: {error.strerror}") from error
        self._keep("input", str(source.operation.get_asm(enable_debug_info=True)))
        return self

    def keep_ir(self, stage: str, module: Module) -> None:
        if self.folder:
            self._keep(stage, module.text(locations=True))

    def keep_binary(self, program: Program) -> None:
        if self.folder:
            binary.save(program, self.folder / "program.ttnn")

    def _keep(self, stage: str, text: str) -> None:
        assert self.folder
        with write_atomically(self.folder / f"{self.count:02}-{stage}.mlir") as stream:
            stream.write(text.encode())
        self.count += 1
