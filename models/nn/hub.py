"""Files of a Hugging Face model, from a folder or from the hub."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ttc.frontends.extras import needs_extra
from ttc.hardware.errors import InputError


def fetch(source: str | os.PathLike[str], *names: str) -> Path:
    """One of the files that the model has under these names. One in the cache comes first, as it needs no network."""
    folder = Path(source).expanduser()
    paths = (folder / name for name in names) if folder.is_dir() else _downloads(str(source), names)
    if path := next(filter(Path.is_file, paths), None):
        return path
    raise InputError(f"{source} has no {names[0]}", remedy="Give a model in Hugging Face's format.")


def _downloads(source: str, names: Sequence[str]) -> Iterator[Path]:
    with needs_extra("train"):
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        for name in sorted(names, key=lambda name: not isinstance(try_to_load_from_cache(source, name), str)):
            with contextlib.suppress(errors.RemoteEntryNotFoundError):
                yield Path(hf_hub_download(source, name))
    except errors.HFValidationError:
        raise InputError(f"there is no folder {source}", remedy="Give a folder, or a hub name: owner/model.") from None
    except OSError as error:
        raise InputError(
            f"{source} is no folder, and cannot be had from the Hugging Face hub: {str(error).splitlines()[0]}",
            remedy="Check the name and the connection.",
        ) from None


def read_json(path: Path) -> dict[str, Any]:
    try:
        return {**json.loads(path.read_bytes())}
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot read {path} as JSON: {error}", remedy="Download or save it again.") from None


def read_tokenizer(source: str | os.PathLike[str]) -> tuple[Path, dict[str, Any]]:
    path = Path(source) if os.path.isfile(source) else fetch(source, "tokenizer.json")
    return path, read_json(path) | {"padding": None, "truncation": None}


def load_tokenizer(source: str | os.PathLike[str]) -> Any:
    """From a tokenizer.json, a folder or the hub. It neither pads nor truncates."""
    with needs_extra("train"):
        from tokenizers import Tokenizer

    path, settings = read_tokenizer(source)
    try:
        tokenizer = Tokenizer.from_str(json.dumps(settings))
    except Exception as error:  # the library raises nothing narrower
        raise InputError(f"{path} is not a tokenizer: {error}", remedy="Give a tokenizer.json.") from None
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # a step that tokenizers 1.0 added
