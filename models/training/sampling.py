"""What the model makes of the config's prompt or inputs."""

from typing import Any

import numpy as np

from ttc.hardware.errors import InputError
from ttc.models.training.config import Sample
from ttc.models.training.data import Dataset, TextData
from ttc.models.training.randomness import Stream, generator
from ttc.models.training.trainer import Trainer


def prompt_tokens(dataset: Dataset) -> list[int]:
    """Without a prompt, the text's first token."""
    if not isinstance(dataset, TextData) or not (settings := dataset.config.sample):
        return []
    tokens = dataset.vocabulary.encode(settings.prompt) if settings.prompt else dataset.tokens[:1]
    if not len(tokens):
        raise InputError("the tokenizer makes no tokens of sample.prompt", remedy="Give another prompt.")
    return tokens.tolist()


def sample(trainer: Trainer, settings: Sample) -> dict[str, Any]:
    """Entries for the step's row of metrics."""
    dataset = trainer.dataset
    if not isinstance(dataset, TextData):
        if not settings.inputs:
            return {}
        return {"predictions": trainer.predict(np.array(settings.inputs, np.float32))[:, 0].tolist()}
    tokens, length = prompt_tokens(dataset), trainer.config.data.sequence
    random = generator(trainer.config.seed, Stream.SAMPLE, trainer.step)
    for _ in range(settings.tokens):
        window = tokens[-length:]
        padded = np.array([window + [0] * (length - len(window))], np.int32)  # so that one program serves
        logits = trainer.predict(padded, len(window) - 1)[: dataset.vocabulary.size]
        likeliest = np.argsort(-logits, kind="stable")[: settings.top_k]
        noise = settings.temperature * random.gumbel(size=len(logits))
        tokens.append(int(likeliest[np.argmax((logits + noise)[likeliest])]))
    return {"sample": dataset.vocabulary.decode(tokens)}
