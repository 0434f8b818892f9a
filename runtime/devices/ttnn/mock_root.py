"""The files and variables that make ttnn open its mock device.

ttnn compiles each op's kernels even for a mock, with a RISC-V compiler that its wheel lacks. The mock runs none of
them, so its runtime root holds a shell script in the compiler's place, which links every kernel to the same tiny ELF.
"""

import hashlib
import json
import struct
import tempfile
from pathlib import Path
from typing import NamedTuple

from ttc.hardware.errors import DeviceError
from ttc.hardware.targets import TARGETS, Chip, Target
from ttc.runtime.devices.ttnn.clusters import describe_cluster
from ttc.runtime.devices.ttnn.environment import MOCK_SYSTEM, QUIET, cache_folder, package_folder

_COMPILER = "runtime/sfpi/compiler/bin/riscv-tt-elf-g++"
_LINKED_FOLDERS = ("tt_metal", "ttnn", "runtime/hw")


def mock_environment(chip: Chip | Target) -> dict[str, str]:
    """For one chip or a whole target. Builds the runtime root in the user's cache, unless it is there already."""
    target = chip if isinstance(chip, Target) else next(known for known in TARGETS.values() if known.chip == chip)
    package = package_folder()
    files = {_COMPILER: _compiler_script(), "cluster.yaml": _cluster_text(Target(target.name, target.chip))}
    if target.chips > 1:
        files["system.yaml"] = _cluster_text(target)
    identity = repr((package, (package / "__init__.py").stat().st_mtime_ns, files))
    root = cache_folder() / "mock" / hashlib.sha256(identity.encode()).hexdigest()[:16]
    try:
        if not root.exists():
            _build(root, package, files)
    except OSError as error:
        raise DeviceError(
            f"cannot write the mock device's files to {root.parent}: {error.strerror}",
            remedy="Set XDG_CACHE_HOME to a folder that you can write to.",
        ) from None
    return {
        **QUIET,
        MOCK_SYSTEM: str(root / "system.yaml") if target.chips > 1 else "",
        "TT_METAL_MOCK_CLUSTER_DESC_PATH": str(root / "cluster.yaml"),
        "TT_METAL_RUNTIME_ROOT": str(root),
        "TT_METAL_CACHE": str(root / "kernels"),  # a card must never find these stand-ins in its own cache
        "TT_METAL_LOGS_PATH": str(root / "logs"),
        "OMPI_MCA_btl": "self",  # or MPI listens on a port
    }


def _cluster_text(target: Target) -> str:
    return json.dumps(describe_cluster(target), indent=2)


def _build(root: Path, package: Path, files: dict[str, str]) -> None:
    """Under another name first, so that a process sees the whole root or none."""
    root.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
        partial = Path(scratch, "root")
        (partial / _COMPILER).parent.mkdir(parents=True)
        for name, text in files.items():
            (partial / name).write_text(text)
        (partial / _COMPILER).chmod(0o755)
        for folder in _LINKED_FOLDERS:
            (partial / folder).symlink_to(package / folder)
        try:
            partial.rename(root)
        except OSError:
            if not root.exists():  # else another process was quicker
                raise


def _compiler_script() -> str:
    """Only shell built-ins: it runs a dozen times for each new op."""
    elf = "".join(f"\\{byte:03o}" for byte in _kernel_elf())
    return f"""#!/bin/sh
for argument; do
  case $argument in --version) echo "riscv-tt-elf-g++ (a stand-in for the mock device)"; exit ;; esac
  case $flag in -o) output=$argument ;; -MF) dependencies=$argument ;; esac
  flag=$argument
done
if [ -n "$dependencies" ]; then echo "$output:" > "$dependencies"; fi
case $output in *.elf) printf '{elf}' ;; esac > "$output"
"""


class _Section(NamedTuple):
    name: bytes
    kind: int
    data: bytes
    flags: int = 0
    address: int = 0
    link: int = 0
    info: int = 0
    entry_bytes: int = 0


def _kernel_elf() -> bytes:
    """A 32-bit RISC-V executable with one call and its relocation, which ttnn's loader insists on."""
    progbits, symtab, strtab, rela = 1, 2, 3, 4
    executable_flags, info_link_flag, global_symbol, jal_relocation = 0x6, 0x40, 0x10, 17
    text_index, symbols_index, names_index = 1, 3, 4
    address, call_next, return_ = 0x10000, 0x004000EF, 0x00008067
    names = b"\0.text\0.rela.text\0.symtab\0.strtab\0_start\0"
    header, segment, section_header = struct.Struct("<16sHHIIIIIHHHHHH"), struct.Struct("<8I"), struct.Struct("<10I")

    def name_at(name: bytes) -> int:
        return names.index(b"\0" + name + b"\0") + 1

    code = struct.pack("<II", call_next, return_)
    relocation = struct.pack("<IIi", address, 1 << 8 | jal_relocation, 4)
    start = struct.pack("<IIIBBH", name_at(b"_start"), address, 0, global_symbol, 0, text_index)
    sections = (
        _Section(b".text", progbits, code, executable_flags, address),
        _Section(b".rela.text", rela, relocation, info_link_flag, 0, symbols_index, text_index, len(relocation)),
        _Section(b".symtab", symtab, bytes(len(start)) + start, link=names_index, info=1, entry_bytes=len(start)),
        _Section(b".strtab", strtab, names + bytes(-len(names) % 4)),
    )
    first = header.size + segment.size
    body, table = b"", bytes(section_header.size)
    for part in sections:
        place = part.flags, part.address, first + len(body), len(part.data)
        table += section_header.pack(name_at(part.name), part.kind, *place, part.link, part.info, 4, part.entry_bytes)
        body += part.data
    identity, executable, risc_v, loadable, read_and_execute = b"\x7fELF\1\1\1", 2, 243, 1, 5
    offsets = header.size, first + len(body)
    sizes = header.size, segment.size, 1, section_header.size, len(sections) + 1, names_index
    return (
        header.pack(identity, executable, risc_v, 1, address, *offsets, 0, *sizes)
        + segment.pack(loadable, first, address, address, len(code), len(code), read_and_execute, 4)
        + body
        + table
    )
