"""Files of a Hugging Face model, from a folder or from the hub."""

import json
import os
from pathlib import Path
from typing import Any

from ttc.runtime.errors import InputError


def find(source: str | os.PathLike[str], name: str) -> Path | None:
    """None if the model is there but has no such file."""
    if (folder := Path(source).expanduser()).is_dir():
        return folder / name if (folder / name).is_file() else None

    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(str(source), name))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.HFValidationError:
        raise InputError(f"there is no folder {source}", remedy="Give a folder, or a hub name: owner/model.") from None
    except OSError as error:
        raise InputError(
            f"{source} is no folder, and cannot be had from the Hugging Face hub: {str(error).splitlines()[0]}",
            remedy="Check the name and the connection.",
        ) from None


def fetch(source: str | os.PathLike[str], name: str) -> Path:
    if path := find(source, name):
        return path
    raise InputError(f"{source} has no {name}", remedy="Give a model in Hugging Face's format.")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return {**json.loads(path.read_bytes())}
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot read {path} as JSON: {error}", remedy="Download or save it again.") from None


def load_tokenizer(source: str | os.PathLike[str]) -> Any:
    """From a tokenizer.json, a folder or the hub. It neither pads nor truncates."""
    from tokenizers import Tokenizer

    path = Path(source) if os.path.isfile(source) else fetch(source, "tokenizer.json")
    settings = read_json(path) | {"padding": None, "truncation": None}
    try:
        tokenizer = Tokenizer.from_str(json.dumps(settings))
    except Exception as error:  # the library raises nothing narrower
        raise InputError(f"{path} is not a tokenizer: {error}", remedy="Give a tokenizer.json.") from None
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # a step that tokenizers 1.0 added
