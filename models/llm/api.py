"""`ttc.llm`. Each function imports only the extra that it needs."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ttc.frontends.extras import needs_extra
from ttc.models.llm.sources import check_source

if TYPE_CHECKING:
    from ttc.compiler.options import Options
    from ttc.models.llm.model import LanguageModel

# Without a trace, a token waits for the host. With one form of each weight, prefill and decoding share it in DRAM.
_DEFAULTS = {"enable_trace": True, "weight_sharding": "always"}


def compile(
    model: str | os.PathLike[str] | Any,
    tokenizer: Any = None,
    *,
    users: int = 1,
    context: int | None = None,
    dtype: str | None = None,
    progress: Callable[[str], object] = lambda stage: None,
    **options: Any,
) -> "LanguageModel":
    """Compile a causal language model: an id on the Hugging Face hub, a folder, or a loaded model with its tokenizer.

    `users` answers run at once, each of at most `context` tokens with its prompt. `progress` gets the name of each
    stage that begins. The options are those of docs/options.md.
    """
    resolved = resolve_options(options)
    if isinstance(model, str | os.PathLike):
        check_source(os.fspath(model))
        progress("reading the model")
    with needs_extra("llm"):
        from ttc.models.llm.model import LanguageModel
        from ttc.models.llm.tracing import building
    sizes = building.Sizes(users, context)
    model, tokenizer = building.loaded(model, tokenizer, sizes, dtype, progress)
    return LanguageModel(building.build(model, tokenizer, sizes, resolved, progress))


def resolve_options(given: Mapping[str, Any]) -> "Options":
    from ttc.compiler.options import VARIABLES, Options

    return Options.resolve(
        {name: value for name, value in _DEFAULTS.items() if not os.getenv(VARIABLES[name])} | {**given}
    )


def load(path: str | os.PathLike[str], device: str | None = None) -> "LanguageModel":
    """Open a language model's .ttnn file. `device` is as for `ttc.load`."""
    with needs_extra("serve"):
        from ttc.models.llm.model import LanguageModel
    from ttc.runtime import api

    return LanguageModel(api.load(path, device))
