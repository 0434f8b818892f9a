"""Tells a Hugging Face model from a file, without importing transformers."""

import os
import re

from ttc.hardware.errors import InputError

_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_FILE_ENDING = re.compile(r"\.[a-z]\w*$")  # as in model.mlir, but not in Qwen2.5-0.5B


def is_pretrained(name: str) -> bool:
    """Whether it is a folder, or reads as an id on the hub rather than as a file that is missing."""
    if os.path.lexists(name):
        return os.path.isdir(name)
    return bool(_ID.fullmatch(name)) and not _FILE_ENDING.search(name) and not os.path.isdir(os.path.dirname(name))


def check_source(name: str) -> None:
    remedy = "Give the id of a model on the Hugging Face hub, or a folder in that format."
    if os.path.isdir(name):
        if not os.path.isfile(os.path.join(name, "config.json")):
            raise InputError(f"{name} is a directory without a config.json", remedy=remedy)
    elif os.path.lexists(name) or not _ID.fullmatch(name):
        raise InputError(f"{name} is no folder, and no id of a model", remedy=remedy)
