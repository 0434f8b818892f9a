"""A model of transformers through `torch.compile`, against eager float32."""

import inspect
import os
import time
from typing import Any

import numpy as np
import torch
import transformers

from ttc.frontends.torch import backend, recording
from ttc.hardware.errors import InputError
from ttc.models.zoo.catalog import RANDOM, SMALL
from ttc.models.zoo.measuring import FEW_VALUES, Stage, Trial, describe, picture
from ttc.models.zoo.results import Setup

IMAGE_SIZE = 224
AUDIO_SAMPLES = 16000  # a second
CALIBRATION_IMAGES = 8
NORM_SHIFT = 0.5  # at 0, roundings grow so from layer to layer that eager bfloat16 itself has a PCC of 0.98


def _pretrained(name: str) -> Any:
    """In the class that its config names, with its head. Code in a repository is never run."""
    name = os.path.expanduser(name)
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    named = getattr(transformers, (config.architectures or [""])[0], None)
    is_model = isinstance(named, type) and issubclass(named, transformers.PreTrainedModel)
    kind: Any = named if is_model else transformers.AutoModel
    return kind.from_pretrained(name, config=config, dtype=torch.float32, trust_remote_code=False)


def _random(name: str) -> Any:
    """Weights of a size that keeps the signal alive, and no bias, gain or table left at 0 or 1, where a fault hides."""
    class_name, sizes = SMALL[name]
    kind = getattr(transformers, class_name)
    model = kind(kind.config_class(**sizes))
    norms = [module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    for module in model.modules():
        if isinstance(module, torch.nn.Conv2d | torch.nn.Linear):
            torch.nn.init.normal_(module.weight, std=module.weight[0].numel() ** -0.5)
    for norm in norms:
        norm.reset_parameters()
        norm.bias.fill_(NORM_SHIFT)
    for parameter in model.parameters():
        if parameter.ndim == 1 or not parameter.any():
            parameter += 0.1 * torch.randn_like(parameter)
    if norms:  # without true statistics the image fades out, and the result is that of the biases alone
        model.eval()
        for norm in norms:
            norm.train().momentum = 1
        _call(model, model, _inputs(model, CALIBRATION_IMAGES, 0), torch.float32)
    return model


def _inputs(model: Any, batch: int, length: int) -> dict[str, np.ndarray]:
    """What its task takes: tokens, an image or sound, and the tokens of a decoder."""
    config, generator = model.config, np.random.default_rng(0)
    taken, main = inspect.signature(model.forward).parameters, model.main_input_name
    is_dual = hasattr(model, "get_text_features") and hasattr(model, "get_image_features")

    def tokens(part: Any) -> np.ndarray:
        count = min(length, max(getattr(part, "max_position_embeddings", None) or 0, 0) or length)
        return generator.integers(0, part.vocab_size, (batch, count))

    inputs = {}
    if main == "input_ids" or is_dual:
        text = config.get_text_config()
        ids = inputs["input_ids"] = tokens(text)
        last = ids.shape[1] * 7 // 8  # padding follows it
        if isinstance(end := getattr(text, "eos_token_id", None), int) and end < text.vocab_size:
            ids[ids == end] = (end + 1) % text.vocab_size
            ids[:, last] = end  # some classifiers read their result there
        if "attention_mask" in taken:
            inputs["attention_mask"] = np.tile(np.arange(ids.shape[1]) <= last, (batch, 1)).astype(np.int64)
    if main == "pixel_values" or is_dual:
        vision = getattr(config, "vision_config", None) or getattr(config, "encoder", None) or config
        size = getattr(vision, "image_size", None) or IMAGE_SIZE
        image = (getattr(vision, "num_channels", 3), *((size, size) if isinstance(size, int) else size))
        inputs["pixel_values"] = picture(generator, (batch, *image))
    elif main == "input_features" and hasattr(config, "num_mel_bins"):
        inputs[main] = 0.5 * picture(generator, (batch, config.num_mel_bins, 2 * config.max_source_positions))
    elif main == "input_values":
        shape = (config.max_length, config.num_mel_bins) if hasattr(config, "num_mel_bins") else (AUDIO_SAMPLES,)
        inputs[main] = generator.standard_normal((batch, *shape), np.float32)
    if not inputs:
        raise InputError(
            f"cannot tell what to give a {type(model).__name__}, which takes '{main}'",
            remedy="Export it with inputs of your own, and use `ttc check`.",
        )
    if "decoder_input_ids" in taken:
        inputs["decoder_input_ids"] = tokens(config.get_text_config(decoder=True))
    return inputs


def _call(function: Any, model: Any, inputs: dict[str, np.ndarray], dtype: torch.dtype) -> list[np.ndarray]:
    tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
    tensors = {name: x.to(dtype) if x.is_floating_point() else x for name, x in tensors.items()}
    flags = {"use_cache": False} if "use_cache" in inspect.signature(model.forward).parameters else {}
    output = function(**tensors, **flags)
    results = output.values() if isinstance(output, dict) else output if isinstance(output, tuple) else [output]
    return [x.float().numpy() for x in results if isinstance(x, torch.Tensor)]


def _convert(model: Any, dtype: torch.dtype) -> None:
    """As `from_pretrained(dtype=...)` does, which leaves alone what the model computes itself, such as frequencies."""
    saved = model.state_dict().keys()
    computed = {name: x for name, x in model.named_buffers(remove_duplicate=False) if name not in saved}
    model.to(dtype)
    for name, buffer in computed.items():
        owner, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(owner), attribute, buffer)


@torch.no_grad()
def try_transformers(name: str, setup: Setup, stage: Stage) -> Trial:
    torch.manual_seed(0)
    model = (_random(name.removeprefix(RANDOM)) if name.startswith(RANDOM) else _pretrained(name)).eval()
    stage("running on the CPU")
    inputs = _inputs(model, 1, setup.length)
    expected = _call(model, model, inputs, torch.float32)
    if 0 < (count := sum(x.size for x in expected)) < FEW_VALUES:  # a classifier with few classes
        inputs = _inputs(model, -(-FEW_VALUES // count), setup.length)
        expected = _call(model, model, inputs, torch.float32)
    _convert(model, dtype := getattr(torch, setup.dtype))
    stage("compiling")
    times = [time.process_time()]

    def compiled(program: object) -> None:
        times.append(time.process_time())
        stage("running")

    with recording(compiled) as programs:
        results = _call(torch.compile(model, backend=backend, options=dict(setup.options)), model, inputs, dtype)
    if not programs:
        raise InputError("torch.compile captured no graph, so all of the model ran on the CPU")
    return Trial(describe(inputs), expected, results, programs, times[-1] - times[0])
