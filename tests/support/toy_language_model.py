"""A language model's entries in NumPy, for tests of what drives them. It needs no PyTorch.

Its next token is a hash of all tokens so far, so any row of the cache that is wrong or stale changes the text.
"""

import threading
import zlib
from types import SimpleNamespace

import numpy as np
import tokenizers

from ttc.models.llm.description import DESCRIPTION_FILE, TOKENIZER_FILE, Description
from ttc.models.llm.model import LanguageModel

TEMPLATE = "{% for m in messages %}<{{ m.role }}>{{ m.content }}{{ eos_token }}{% endfor %}<assistant>"
END = 256


def byte_tokenizer():
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({letter: n for n, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<end>"])
    return tokenizer


def next_token(tokens):
    return zlib.crc32(np.int32(tokens).tobytes()) % END


def continuation(tokens, count):
    tokens = list(tokens)
    for _ in range(count):
        tokens.append(next_token(tokens))
    return tokens[-count:]


class Toy:
    """`script` replaces the hash. Decoding waits while `may_decode` is cleared, and raises `failure` once."""

    def __init__(self, users=2, is_recurrent=False, template=TEMPLATE, script=None):
        description = Description(
            **{"name": "toy/model", "users": users, "context": 150, "cache_length": 160, "vocabulary": END + 1},
            **{"prefill_lengths": (32, 128), "is_recurrent": is_recurrent, "stop_tokens": {END}},
            **{"chat_template": template, "special_tokens": {"eos_token": "<end>"}},
        )
        self.rows, self.is_recurrent = [[] if is_recurrent else [0] * 160 for _ in range(users)], is_recurrent
        self.script, self.failure, self.may_decode = script and iter(script), None, threading.Event()
        self.may_decode.set()
        self.entries = {"decode": self.decode, "sample": self.sample, "clear": lambda user: self.rows[user].clear()}
        self.entries |= {"prefill_32": self.prefill, "prefill_128": self.prefill}
        texts = {DESCRIPTION_FILE: description.model_dump_json(), TOKENIZER_FILE: byte_tokenizer().to_str()}
        self.files, self.state = {name: text.encode() for name, text in texts.items()}, SimpleNamespace(reset=tuple)
        self.model = LanguageModel(self)

    def _write(self, user, start, tokens):
        """Gives what the last of the tokens sees."""
        assert start + len(tokens) <= 160
        if self.is_recurrent:
            start = len(self.rows[user])
        self.rows[user][start : start + len(tokens)] = tokens
        return self.rows[user][: start + len(tokens)]

    def prefill(self, tokens, user, chunk):
        self._write(user, chunk * tokens.size, list(tokens[0]))

    def decode(self, tokens, positions):
        assert self.may_decode.wait(30)
        if failure := self.failure:
            self.failure = None
            raise failure
        seen = [self._write(user, position, [token]) for user, (token, position) in enumerate(zip(tokens, positions))]
        return [next(self.script)] * len(seen) if self.script else list(map(next_token, seen))

    def sample(self, sharpness, floors, randoms):
        """Nearly uniform over the letters from "A", of which a later one is likelier."""
        lowest = np.maximum(floors + 1, 0)
        letters = np.floor(lowest + randoms[:, 0] * (26 - lowest))
        return 32 + letters.astype(np.int32), letters, (25 - letters) / 26
