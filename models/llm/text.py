"""Tokens as text, piece by piece."""

from collections.abc import Sequence

from tokenizers import Tokenizer

_UNFINISHED = "\N{REPLACEMENT CHARACTER}"


class Decoder:
    """Holds back the bytes of a character until it is whole.

    A token's text depends on its neighbours, as tokenizers drop a text's first space. So each is decoded behind the
    tokens of the last piece, and the first ones behind `before`.
    """

    def __init__(self, tokenizer: Tokenizer, before: Sequence[int] = ()) -> None:
        self._tokenizer, self._before = tokenizer, list(before)
        self._held: list[int] = []

    def add(self, token: int) -> str:
        self._held.append(token)
        piece = self.rest()
        if not piece or piece.endswith(_UNFINISHED):
            return ""
        self._before, self._held = self._held, []
        return piece

    def rest(self) -> str:
        return self._tokenizer.decode(self._before + self._held)[len(self._tokenizer.decode(self._before)) :]


class Stopper:
    """Ends a text before its first stop string, and holds back what may become one."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops, self.held, self.has_stopped = stops, "", False

    def add(self, piece: str) -> str:
        text, self.held = self.held + piece, ""
        if found := [text.index(stop) for stop in self._stops if stop in text]:
            self.has_stopped = True
            return text[: min(found)]
        may_begin = (at for at in range(len(text)) if any(stop.startswith(text[at:]) for stop in self._stops))
        end = next(may_begin, len(text))
        self.held = text[end:]
        return text[:end]
