"""Finds a model's files: on this computer, or on the Hugging Face hub."""

import glob
from collections.abc import Sequence
from pathlib import Path

from ttc.hardware.errors import InputError

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")  # with an index after them, where they are split
_USUAL_ONNX = ("model.onnx", "encoder_model.onnx")


def _onnx_among(files: Sequence[str], model: str) -> str | None:
    """None where there are weights for transformers."""
    if "config.json" in files and any(name.startswith(_WEIGHTS) for name in files):
        return None
    found = [name for name in files if name.endswith(".onnx")]
    if not found:
        raise InputError(f"{model} holds neither a config.json with weights for transformers, nor an ONNX file")
    return min(found, key=lambda name: (Path(name).name not in _USUAL_ONNX, len(name), name))


def _files_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for pattern in ("*", "*/*") for path in folder.glob(pattern)]


def find_onnx(model: str) -> Path | None:
    """The ONNX file that a name stands for, downloaded where need be; None for a model of transformers."""
    path = Path(model).expanduser()
    if path.is_dir():
        chosen = _onnx_among(_files_in(path), model)
        return path / chosen if chosen else None
    if path.is_file():
        if path.suffix.lower() != ".onnx":
            raise InputError(f"{model} is no ONNX file", remedy="Give the model's folder, or use `ttc check`.")
        return path
    repository, _, chosen = model.partition(":")
    if repository.startswith((".", "/", "~")) or repository.endswith(".onnx"):
        raise InputError(f"there is no file or folder {model}")
    from huggingface_hub import list_repo_files, snapshot_download

    try:
        files = list_repo_files(repository)
    except Exception as error:  # the client raises the errors of its HTTP library too
        try:
            files = _files_in(Path(snapshot_download(repository, local_files_only=True, allow_patterns="config.json")))
        except Exception:
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"{repository} is no folder, and the Hugging Face hub does not give it: {reason}"
            ) from None
    if chosen and chosen not in files:
        raise InputError(f"{repository} has no file {chosen}")
    if not (chosen := chosen or _onnx_among(files, model)):
        return None
    return Path(snapshot_download(repository, allow_patterns=f"{glob.escape(chosen)}*"), chosen)  # and its data
