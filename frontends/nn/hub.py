"""Files of a Hugging Face model, from a folder or from the hub."""

import os
from pathlib import Path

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
