"""Examples, in an order that the seed and the step decide."""

import abc
import hashlib
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from ttc.hardware.errors import InputError
from ttc.models.training.config import Config
from ttc.models.training.randomness import Stream, generator
from ttc.models.training.vocabulary import Characters, HuggingFaceTokenizer, Vocabulary


class Batch(NamedTuple):
    """Each is [micro-batches, batch, ...]."""

    inputs: np.ndarray
    targets: np.ndarray


class Dataset(abc.ABC):
    """Epochs follow one another without a gap, each shuffled anew, so every batch is full."""

    examples: int
    """In an epoch."""
    digest: str

    def __init__(self, config: Config) -> None:
        self.config = config
        self._epoch, self._order = -1, np.zeros(0, int)

    @property
    def steps(self) -> int:
        config = self.config
        return config.steps or -(-(config.epochs or 1) * self.examples // (config.batch * config.accumulation))

    def batch(self, step: int) -> Batch:
        """For the step that follows `step` others."""
        count = self.config.accumulation * self.config.batch
        places = [self._place(index) for index in range(step * count, (step + 1) * count)]
        return self._read(np.reshape(places, (self.config.accumulation, -1)))

    def batch_shapes(self) -> Batch:
        leading, example = (self.config.accumulation, self.config.batch), self._read(np.zeros(1, int))
        return jax.tree.map(lambda part: jax.ShapeDtypeStruct(leading + part.shape[1:], part.dtype), example)

    def validation_batches(self) -> list[Batch]:
        """The same each time, spread evenly over what is held out."""
        if not self.config.validation.fraction:
            return []
        count = self.config.validation.batches * self.config.batch
        places = np.linspace(*self._held_out(), count).round().astype(int)
        return [self._read(part) for part in places.reshape(-1, 1, self.config.batch)]

    def _place(self, index: int) -> int:
        epoch, offset = divmod(index, self.examples)
        if epoch != self._epoch:
            self._epoch, self._order = epoch, self._shuffle(generator(self.config.seed, Stream.ORDER, epoch))
        return self._order[offset]

    @abc.abstractmethod
    def _shuffle(self, random: np.random.RandomState) -> np.ndarray:
        """The places of an epoch's examples."""

    @abc.abstractmethod
    def _held_out(self) -> tuple[int, int]:
        """The first and the last place for validation."""

    @abc.abstractmethod
    def _read(self, places: np.ndarray) -> Batch: ...


class LinearData(Dataset):
    """Standard normal inputs, and a linear function of them."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        data, random = config.data, generator(config.seed, Stream.EXAMPLES)
        self.examples = data.examples - int(np.ceil(data.examples * config.validation.fraction))
        if not self.examples:
            raise InputError("validation takes all of the examples", remedy="Raise data.examples.")
        inputs = random.standard_normal((data.examples, len(data.coefficients or [])))
        targets = inputs @ np.array(data.coefficients) + data.intercept + random.normal(0, data.noise, data.examples)
        self._inputs, self._targets = inputs.astype(np.float32), targets[:, None].astype(np.float32)
        self.digest = ""  # the config says it all

    def _shuffle(self, random: np.random.RandomState) -> np.ndarray:
        return random.permutation(self.examples)

    def _held_out(self) -> tuple[int, int]:
        return self.examples, len(self._inputs) - 1

    def _read(self, places: np.ndarray) -> Batch:
        return Batch(self._inputs[places], self._targets[places])


class TextData(Dataset):
    """An epoch cuts the text into windows, from a random offset. The end of the text is held out."""

    def __init__(self, config: Config, characters: str = "") -> None:
        super().__init__(config)
        text, self._length = _read_text(Path(config.data.path or "")), config.data.sequence
        tokenizer = config.data.tokenizer or config.model.name or "characters"
        self.vocabulary: Vocabulary = (
            Characters(text, characters) if tokenizer == "characters" else HuggingFaceTokenizer(tokenizer)
        )
        self.tokens = self.vocabulary.encode(text)
        self.digest = hashlib.sha256(
            self.vocabulary.decode(range(self.vocabulary.size)).encode() + self.tokens.data
        ).hexdigest()
        self._end = len(self.tokens) - int(len(self.tokens) * config.validation.fraction)
        self._require_a_window(self._end, "training", "")
        if config.validation.fraction:
            self._require_a_window(len(self.tokens) - self._end, "validation", ", or validation.fraction: 0")
        self.examples = max(self._end // self._length - 1, 1)

    def _require_a_window(self, tokens: int, purpose: str, other_remedy: str) -> None:
        if tokens <= self._length:
            raise InputError(
                f"{self.config.data.path} gives {tokens} tokens for {purpose}, and an example takes {self._length + 1}",
                remedy=f"Use a longer text, a smaller data.sequence{other_remedy}.",
            )

    def _shuffle(self, random: np.random.RandomState) -> np.ndarray:
        offset = random.randint(self._end - self.examples * self._length)
        return offset + self._length * random.permutation(self.examples)

    def _held_out(self) -> tuple[int, int]:
        return self._end, len(self.tokens) - self._length - 1

    def _read(self, places: np.ndarray) -> Batch:
        indices = places[..., None] + np.arange(self._length)
        return Batch(self.tokens[indices], self.tokens[indices + 1])


def _read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", remedy="Name a text file: data.path=FILE") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 at byte {error.start}", remedy="Save it as UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{path} has NUL characters, as UTF-16 and binary files do", remedy="Save it as UTF-8 text.")
    return text


def load_dataset(config: Config, characters: str = "") -> Dataset:
    """`characters` are those that have their numbers already."""
    return LinearData(config) if config.is_regression else TextData(config, characters)
