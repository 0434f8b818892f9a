"""Text to tokens and back."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ttc.frontends.nn.hub import load_tokenizer
from ttc.runtime.errors import InputError


class Vocabulary(Protocol):
    size: int

    def encode(self, text: str) -> np.ndarray: ...

    def decode(self, tokens: Sequence[int]) -> str: ...

    def describe(self) -> dict[str, str]:
        """What a checkpoint keeps of it."""


class Characters:
    """The characters of a text, in the order of their code points."""

    def __init__(self, text: str) -> None:
        self._characters = "".join(sorted(set(text)))
        self.size = len(self._characters)

    def encode(self, text: str) -> np.ndarray:
        if unknown := sorted(set(text) - set(self._characters)):
            raise InputError(
                f"the training text does not have the character {unknown[0]!r}",
                remedy="Take it out of sample.prompt.",
            )
        known, given = (np.frombuffer(part.encode("utf-32-le"), "<u4") for part in (self._characters, text))
        return np.searchsorted(known, given).astype(np.int32)

    def decode(self, tokens: Sequence[int]) -> str:
        return "".join(self._characters[token] for token in tokens)

    def describe(self) -> dict[str, str]:
        return {"characters": self._characters}


class HuggingFaceTokenizer:
    """From a tokenizer.json, a folder that has one, or a model on the hub."""

    def __init__(self, source: str) -> None:
        self._source, self._tokenizer = source, load_tokenizer(source)
        self.size = max(self._tokenizer.get_vocab().values()) + 1

    def encode(self, text: str) -> np.ndarray:
        return np.array(self._tokenizer.encode(text, add_special_tokens=False).ids, np.int32)

    def decode(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(list(tokens), skip_special_tokens=False)

    def describe(self) -> dict[str, str]:
        return {"tokenizer": self._source}
