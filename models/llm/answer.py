"""One prompt's answer, as it grows."""

from collections.abc import Callable, Collection

import numpy as np

from ttc.models.llm.settings import Settings
from ttc.models.llm.text import Decoder, Stopper


class Answer:
    """`finish_reason` is None while it grows, and then "stop", "length", "cancelled" or "error"."""

    def __init__(
        self, prompt_tokens: list[int], settings: Settings, room: int, decoder: Decoder, stop_tokens: Collection[int]
    ) -> None:
        self.prompt_tokens, self.settings = prompt_tokens, settings
        self.tokens: list[int] = []  # with the stop token, if one has ended it
        self.pieces: list[str] = []
        self.finish_reason: str | None = None
        self.error: BaseException | None = None
        self.on_change: Callable[[], object] = lambda: None  # called on the thread that makes the change
        # Its own generator, so that its neighbours in the batch cannot change what it draws.
        self.random = np.random.default_rng(None if settings.seed is None else settings.seed % 2**64)
        self._most = min(room, settings.max_tokens or room)
        self._decoder, self._stopper, self._stop_tokens = decoder, Stopper(settings.stop), stop_tokens

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def add(self, token: int) -> None:
        if self.finish_reason:
            return
        self.tokens.append(token)
        is_stop = token in self._stop_tokens
        is_last = is_stop or len(self.tokens) == self._most
        text = "" if is_stop else self._decoder.add(token)
        if is_last:
            piece = self._stopper.add(text + self._decoder.rest()) + self._stopper.held
        else:
            piece = self._stopper.add(text)
        if piece:
            self.pieces.append(piece)
        if is_stop or self._stopper.has_stopped:
            self.finish("stop")
        elif is_last:
            self.finish("length")
        else:
            self.on_change()

    def finish(self, reason: str, error: BaseException | None = None) -> None:
        """Any thread may call it. The batch frees the answer's place at its next step."""
        if not self.finish_reason:
            self.error, self.finish_reason = error, reason
            self.on_change()
