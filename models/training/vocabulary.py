"""Text to tokens and back."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from ttc.hardware.errors import InputError
from ttc.models.nn.hub import load_tokenizer, read_tokenizer


class Vocabulary(Protocol):
    size: int

    def encode(self, text: str) -> np.ndarray: ...

    def decode(self, tokens: Sequence[int]) -> str: ...

    def describe(self) -> dict[str, Any]:
        """What a checkpoint keeps of it."""

    def continues(self, saved: Mapping[str, Any]) -> bool:
        """Whether each token of the vocabulary that is so described has the same number in this one."""

    def as_tokenizer(self) -> dict[str, Any]:
        """The content of a tokenizer.json."""


class Characters:
    """The characters that are `numbered` already, and then the text's others, in the order of their code points."""

    def __init__(self, text: str, numbered: str = "") -> None:
        self._characters = numbered + "".join(sorted(set(text) - set(numbered)))
        self.size = len(self._characters)

    def encode(self, text: str) -> np.ndarray:
        if unknown := sorted(set(text) - set(self._characters)):
            raise InputError(
                f"the training text does not have the character {unknown[0]!r}",
                remedy="Take it out of sample.prompt.",
            )
        known, given = (np.frombuffer(part.encode("utf-32-le"), "<u4") for part in (self._characters, text))
        order = np.argsort(known).astype(np.int32)
        return order[np.searchsorted(known[order], given)]

    def decode(self, tokens: Sequence[int]) -> str:
        return "".join(self._characters[token] for token in tokens)

    def describe(self) -> dict[str, Any]:
        return {"characters": self._characters}

    def continues(self, saved: Mapping[str, Any]) -> bool:
        return "characters" in saved and self._characters.startswith(saved["characters"])

    def as_tokenizer(self) -> dict[str, Any]:
        numbers = {character: number for number, character in enumerate(self._characters)}
        model = {"type": "BPE", "vocab": numbers, "merges": []}
        return {"version": "1.0", "added_tokens": [], "model": model, "decoder": {"type": "Fuse"}}


class HuggingFaceTokenizer:
    """From a tokenizer.json, a folder that has one, or a model on the hub."""

    def __init__(self, source: str) -> None:
        self._source, self._tokenizer = source, load_tokenizer(source)
        self.size = max(self._tokenizer.get_vocab().values()) + 1

    def encode(self, text: str) -> np.ndarray:
        return np.array(self._tokenizer.encode(text, add_special_tokens=False).ids, np.int32)

    def decode(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(list(tokens), skip_special_tokens=False)

    def describe(self) -> dict[str, Any]:
        return {"tokenizer": self._source, "tokens": self.size, "tokens_digest": self._digest(self.size)}

    def continues(self, saved: Mapping[str, Any]) -> bool:
        if "tokens" not in saved:  # ttc 0.1 kept the name alone
            return saved.get("tokenizer") == self._source
        return saved["tokens_digest"] == self._digest(saved["tokens"])

    def as_tokenizer(self) -> dict[str, Any]:
        return read_tokenizer(self._source)[1]

    def _digest(self, count: int) -> str:
        tokens = sorted((number, token) for token, number in self._tokenizer.get_vocab().items() if number < count)
        return hashlib.sha256(json.dumps(tokens).encode()).hexdigest()
