"""Loads a model and its tokenizer with transformers' own code alone, never with a repository's."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import torch
import transformers

from ttc.hardware.errors import InputError, TtcError


def load_config(source: str) -> Any:
    with _reading(source, "config"):
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
    if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING or config.is_encoder_decoder:
        raise InputError(f"{source} is a '{config.model_type}', which is no causal language model")
    return config


def load_tokenizer(source: str) -> Any:
    with _reading(source, "tokenizer"):
        return transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)


def load_model(source: str, config: Any, dtype: str) -> Any:
    # A config may name kernels on the hub, which transformers would fetch and run.
    implementations = {"attn_implementation": "eager", "experts_implementation": "eager"}
    with _reading(source, "weights"):
        model, report = transformers.AutoModelForCausalLM.from_pretrained(
            source,
            config=config,
            dtype=getattr(torch, dtype),
            trust_remote_code=False,
            output_loading_info=True,
            **implementations,
        )
    if missing := sorted(report["missing_keys"]):  # transformers has filled them with random numbers
        raise InputError(f"{source} lacks {len(missing)} of the model's weights, such as {missing[0]}")
    with contextlib.suppress(ValueError):  # a model whose attention is not the usual one keeps its own
        model.set_attn_implementation("sdpa")
    return model.eval()


@contextlib.contextmanager
def _reading(source: str, part: str) -> Iterator[None]:
    try:
        yield
    except (TtcError, MemoryError):
        raise
    except Exception as error:  # transformers passes on whatever its parsers and the hub's client meet
        if "trust_remote_code" in str(error):
            raise InputError(f"{source} needs code from its repository, which ttc never runs") from None
        is_local = os.path.isdir(source) or part != "config"
        remedy = "" if is_local else "There is no such file or folder either. Check the name and the connection."
        raise InputError(f"cannot load the {part} of {source}: {first_line(error)}", remedy=remedy) from error


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
