"""Runs answers side by side, each in a place of the binary's cache. They join and leave at any token."""

import threading
from collections import deque
from dataclasses import dataclass

import numpy as np

from ttc.models.llm.answer import Answer
from ttc.models.llm.description import CLEAR, DECODE, SAMPLE, Description, prefill_entry
from ttc.runtime.api import CompiledProgram

# A draw outside the nucleus halves, on average, the weight that is left outside, so this many are never all needed.
_MOST_DRAWS = 64
_NO_FLOOR = -(2.0**100)


@dataclass
class _Place:
    answer: Answer
    filled: int = 0  # how many of its tokens the cache holds

    @property
    def unread(self) -> int:
        """The prompt's tokens that the cache lacks, but for the last, whose decoding gives the answer's first."""
        return len(self.answer.prompt_tokens) - 1 - self.filled

    @property
    def next_token(self) -> int:
        return self.answer.prompt_tokens[self.filled] if self.unread >= 0 else self.answer.tokens[-1]


class Batch:
    def __init__(self, program: CompiledProgram, description: Description) -> None:
        self._program, self._description = program, description
        self._waiting: deque[Answer] = deque()
        self._places: dict[int, _Place] = {}  # by user, in the order of joining
        self._stepping, self._queueing = threading.Lock(), threading.Lock()

    @property
    def running(self) -> int:
        return len(self._places)

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def add(self, answer: Answer) -> None:
        with self._queueing:
            self._waiting = deque(each for each in (*self._waiting, answer) if not each.finish_reason)

    def step(self) -> None:
        """Gives a token to each answer whose prompt is read. A failure ends the answers that have a place."""
        with self._stepping:
            try:
                self._free()
                self._admit()
                self._read_prompts()
                self._decode()
            except BaseException as error:
                for place in self._places.values():
                    place.answer.finish("error", error)
                self._program.state.reset()
                raise
            finally:
                self._free()

    def _free(self) -> None:
        self._places = {user: place for user, place in self._places.items() if not place.answer.finish_reason}

    def _admit(self) -> None:
        for user in range(self._description.users):
            if user not in self._places and (answer := self._next_waiting()):
                self._places[user] = _Place(answer)
                if self._description.is_recurrent:
                    self._program.entries[CLEAR](np.int32(user))

    def _next_waiting(self) -> Answer | None:
        with self._queueing:
            while self._waiting:
                if not (answer := self._waiting.popleft()).finish_reason:
                    return answer
        return None

    def _read_prompts(self) -> None:
        """One chunk for each prompt, so that a long one does not stall the other answers.

        A recurrent state would take in the decoding steps between chunks, so it gets all its whole chunks at once.
        Decoding then reads the rest.
        """
        for user, place in self._places.items():
            while length := self._chunk_length(place):
                tokens = np.zeros((1, length), np.int32)
                count = min(length, place.unread)  # the cache's rows of padding are hidden until they are overwritten
                tokens[0, :count] = place.answer.prompt_tokens[place.filled : place.filled + count]
                self._program.entries[prefill_entry(length)](tokens, np.int32(user), np.int32(place.filled // length))
                place.filled += count
                if not self._description.is_recurrent:
                    break

    def _chunk_length(self, place: _Place) -> int:
        """0 for none. A chunk starts at a multiple of its length, and ends within the cache."""
        room = self._description.cache_length - place.filled
        lengths = [each for each in self._description.prefill_lengths if each <= room and place.filled % each == 0]
        whole = max((each for each in lengths if each <= place.unread), default=0)
        if self._description.is_recurrent or place.unread <= 0:
            return whole
        return min((each for each in lengths if each >= place.unread), default=whole)

    def _decode(self) -> None:
        is_recurrent = self._description.is_recurrent
        ready = {user: place for user, place in self._places.items() if place.unread <= 0 or is_recurrent}
        if not ready:
            return
        tokens, positions = np.zeros((2, self._description.users), np.int32)
        for user, place in self._places.items():  # one that is not ready writes the row that its next chunk overwrites
            tokens[user], positions[user] = place.next_token, place.filled
        likeliest = self._program.entries[DECODE](tokens, positions)
        answers = {user: place.answer for user, place in ready.items() if place.unread <= 0}
        drawn = self._draw({user: answer for user, answer in answers.items() if not answer.settings.is_greedy})
        for place in ready.values():
            place.filled += 1
        for user, answer in answers.items():
            answer.add(int(drawn.get(user, likeliest[user])))

    def _draw(self, answers: dict[int, Answer]) -> dict[int, int]:
        """A token outside the nucleus is drawn again, from the likelier ones. See tracing/sampling.py."""
        users, drawn = self._description.users, dict[int, int]()
        sharpness, floors = np.ones(users, np.float32), np.full(users, _NO_FLOOR, np.float32)
        for _ in range(_MOST_DRAWS):
            if not (pending := {user: answer for user, answer in answers.items() if user not in drawn}):
                break
            randoms = np.zeros((users, 2), np.float32)
            for user, answer in pending.items():
                sharpness[user], randoms[user] = 1 / answer.settings.temperature, answer.random.random(2, np.float32)
            tokens, logits, likelier = self._program.entries[SAMPLE](sharpness, floors, randoms)
            for user, answer in pending.items():
                if answer.settings.top_p == 1 or likelier[user] < answer.settings.top_p:
                    drawn[user] = tokens[user]
                else:
                    floors[user] = logits[user]
        return drawn
