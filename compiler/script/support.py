"""What a script holds beside its program, so that it needs no ttc. Each file goes in whole."""

import ast
from importlib import resources

_HOST = "ttc.runtime.host.by_name"
_RENAMED = "host_kernels"  # the package's name in a script


def support_source() -> str:
    return (resources.files("ttc.runtime.devices.ttnn") / "support.py").read_text(encoding="utf-8").rstrip()


def host_source() -> str:
    """Defines `on_host`, for a program that has host ops or prepares weights."""
    files: dict[str, str] = {}
    _collect(_HOST, files)
    lines = ["HOST_FILES = {"]
    for name, source in sorted(files.items()):
        text = source.replace("from ttc.", f"from {_RENAMED}.").replace("\\", "\\\\").replace("'''", r"\'\'\'")
        lines.append(f"\"{_RENAMED}/{name}\": '''{text}''',")
    return "\n".join([*lines, "}", f'on_host = host_kernels(HOST_FILES, "{_RENAMED}{_HOST.removeprefix("ttc")}")'])


def _collect(module: str, files: dict[str, str]) -> None:
    """The module's source, its package's, and those of the modules of ttc that it imports."""
    path = module.removeprefix("ttc.").replace(".", "/")
    for name in f"{path}.py", f"{path}/__init__.py":
        if name not in files and (file := resources.files("ttc") / name).is_file():
            files[name] = file.read_text(encoding="utf-8")
            _collect(module.rpartition(".")[0], files)
            for node in ast.walk(ast.parse(files[name])):
                if isinstance(node, ast.ImportFrom) and node.module and node.module.startswith("ttc."):
                    for imported in node.module, *(f"{node.module}.{alias.name}" for alias in node.names):
                        _collect(imported, files)
