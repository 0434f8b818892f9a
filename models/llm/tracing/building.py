"""Compiles each entry of a language model, and links them with its weights and its tokenizer."""

import contextlib
import os
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import transformers
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from ttc.compiler.options import Options
from ttc.compiler.pipeline import compile_source
from ttc.frontends.request import Request
from ttc.hardware.errors import CompileError, InputError, TtcError
from ttc.hardware.program import Program
from ttc.hardware.targets import TILE, target_named
from ttc.models.llm.description import DECODE, DESCRIPTION_FILE, TOKENIZER_FILE, Description
from ttc.models.llm.tracing import loading
from ttc.models.llm.tracing.entries import Entries
from ttc.models.llm.tracing.exporting import stablehlo_of
from ttc.models.llm.tracing.rehearsal import rehearse
from ttc.models.llm.tracing.sharding import layout_for
from ttc.models.llm.tracing.ternary import ternary_layers
from ttc.models.llm.tracing.weights import Weights
from ttc.runtime.api import CompiledProgram
from ttc.runtime.linking import link

PREFILL_LENGTHS = (32, 128, 512)
USUAL_CONTEXT = 2048
_ATTENTION_CHUNK = 4 * TILE  # a longer cache is read fastest in whole chunks of this many positions

_DEPENDS_ON_VALUES = DataDependentOutputException, DynamicOutputShapeException, GuardOnDataDependentSymNode

Progress = Callable[[str], object]  # takes the name of the stage that begins


@dataclass(frozen=True)
class Sizes:
    users: int = 1
    context: int | None = None

    def __post_init__(self) -> None:
        for name, size, least in ("users", self.users, 1), ("context", self.context, 2):
            if size is not None and (not isinstance(size, int) or size < least):
                raise InputError(f"{name} cannot be {size!r}", remedy=f"Give a whole number, {least} or more.")

    def context_for(self, config: Any) -> int:
        most = getattr(config.get_text_config(decoder=True), "max_position_embeddings", None) or 0
        if self.context and 0 < most < self.context:
            raise InputError(f"the model has {most} positions, so its context cannot be {self.context}")
        return self.context or (min(most, USUAL_CONTEXT) if most > 0 else USUAL_CONTEXT)


def loaded(model: Any, tokenizer: Any, sizes: Sizes, dtype: str | None, progress: Progress) -> tuple[Any, Any]:
    """`model` is a folder, an id on the Hugging Face hub, or loaded already."""
    if isinstance(model, transformers.PreTrainedModel):
        if tokenizer is None or dtype or model.device.type != "cpu":
            raise InputError("a loaded model needs its tokenizer, keeps its own dtype, and must be on the CPU")
        return model, _checked(tokenizer)
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"cannot compile a {type(model).__name__}", remedy="Give a model of transformers, or its id.")
    source, dtype = os.fspath(model), Request(dtype=dtype).dtype or "bfloat16"
    config = loading.load_config(source)
    sizes.context_for(config)  # what can be refused is, before the weights are fetched
    tokenizer = _checked(loading.load_tokenizer(source) if tokenizer is None else tokenizer)
    progress("loading the weights")
    return loading.load_model(source, config, dtype), tokenizer


class Compilation:
    """Of one model's entries."""

    def __init__(self, model: Any, users: int, context: int, options: Options) -> None:
        step = TILE if context <= 2 * _ATTENTION_CHUNK else _ATTENTION_CHUNK
        self.cache_length, self.weights, self._options = -(-context // step) * step, Weights(model), options
        self.prefill_lengths = tuple(length for length in PREFILL_LENGTHS if length <= self.cache_length)
        self.vocabulary = model.get_input_embeddings().weight.shape[0]
        self.traced = entries = Entries(model, users, self.cache_length, target_named(options.target).chips)
        with _exporting(model):
            self.state, self.recurrent = entries.find_state()
        self.entries = {entry.name: entry for entry in entries.all(self.state, self.recurrent, self.prefill_lengths)}
        self._layout = layout_for(self.weights, self.state, entries.chips)

    def program(self, name: str) -> Program:
        with _exporting(self.weights.model):
            source = stablehlo_of(self.entries[name], self.weights, self._layout, self.vocabulary + self.cache_length)
        # Only decoding uses every weight.
        options = self._options if name == DECODE else replace(self._options, allow_unmatched_weights=True)
        program = compile_source(source, options, name=name)
        if self._layout:  # the first entry chooses the mesh's shape for all
            self._layout = replace(self._layout, rows=program.mesh.shape[0])
        return program


def build(model: Any, tokenizer: Any, sizes: Sizes, options: Options, progress: Progress) -> CompiledProgram:
    context, programs = sizes.context_for(model.config), {}
    with _fixed_for_export(model, context):
        compilation = Compilation(model, sizes.users, context, options)
        with _exporting(model):
            rehearse(compilation.traced, compilation.state)
        for number, name in enumerate(compilation.entries, 1):
            progress(f"compiling {name}, entry {number} of {len(compilation.entries)}")
            programs[name] = compilation.program(name)
    description = Description(
        name=_name_of(model),
        users=sizes.users,
        context=context,
        cache_length=compilation.cache_length,
        vocabulary=compilation.vocabulary,
        prefill_lengths=compilation.prefill_lengths,
        is_recurrent=bool(compilation.recurrent),
        stop_tokens=_stop_tokens(model, tokenizer),
        chat_template=_default(tokenizer.chat_template),
        special_tokens={name: text for name, text in tokenizer.special_tokens_map.items() if isinstance(text, str)},
    )
    texts = {DESCRIPTION_FILE: description.model_dump_json(), TOKENIZER_FILE: tokenizer.backend_tokenizer.to_str()}
    files = {name: text.encode() for name, text in texts.items()}
    return link(programs, weights=compilation.weights, state=dict.fromkeys(compilation.state), files=files)


def _checked(tokenizer: Any) -> Any:
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"a binary cannot hold a {type(tokenizer).__name__}", remedy="Give a tokenizer.json.")
    if len(tokenizer) <= len(tokenizer.all_special_tokens) + 1:  # transformers makes one up where there are no files
        raise InputError("the model has no tokenizer", remedy="Save one in its folder.")
    return tokenizer


def _name_of(model: Any) -> str:
    """A client sees it, so a folder gives only its last part."""
    source = model.name_or_path
    return (os.path.basename(os.path.abspath(source)) if os.path.isdir(source) else source) or model.config.model_type


def _default(templates: str | dict[str, str] | None) -> str | None:
    return templates.get("default") if isinstance(templates, dict) else templates


def _stop_tokens(model: Any, tokenizer: Any) -> frozenset[int]:
    named = getattr(getattr(model, "generation_config", None), "eos_token_id", None)
    tokens = [*(named if isinstance(named, list | tuple) else [named]), tokenizer.eos_token_id]
    return frozenset(token for token in tokens if token is not None)


@contextlib.contextmanager
def _fixed_for_export(model: Any, context: int) -> Iterator[None]:
    """Stops dropout, and rotary embeddings that follow the longest sequence in the batch; finds ternary layers."""
    with contextlib.ExitStack() as undo:
        undo.callback(model.train, model.training)
        model.eval()
        undo.enter_context(ternary_layers(model))
        for module in model.modules():
            if (kind := getattr(module, "rope_type", None)) in ("dynamic", "longrope"):
                steady = module.config.rope_parameters.get("original_max_position_embeddings")
                if kind == "longrope" and context > steady:
                    cause = f"the model changes its rotary embedding after {steady} tokens, for all users at once"
                    raise CompileError(cause, remedy=f"Give a context of at most {steady}.")
                undo.callback(setattr, module, "rope_type", kind)
                module.rope_type = "default"
        yield


@contextlib.contextmanager
def _exporting(model: Any) -> Iterator[None]:
    refusal = f"{type(model).__name__} cannot be exported"
    try:
        yield
    except TtcError as error:
        raise CompileError(f"{refusal}: {error.cause}", location=error.location, remedy=error.remedy) from error
    except MemoryError:
        raise
    except Exception as error:  # the model's code may raise anything
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename.startswith(os.path.dirname(transformers.__file__))]
        location = f"{own[-1].filename}:{own[-1].lineno}:1" if own else ""
        cause = loading.first_line(error)
        if isinstance(error, _DEPENDS_ON_VALUES):
            cause = f"a shape or a branch depends on a tensor's values ({cause})"
        raise CompileError(f"{refusal}: {cause}", location=location) from error
