"""The `options` of `torch.compile`: the compiler's, and a few that only PyTorch has."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ttc.compiler.options import NAMES, PREFIX, Options
from ttc.compiler.tt_xla_options import in_own_terms
from ttc.hardware.errors import InputError, choices

_SWITCHES = ("tt_enable_composite_ops", "tt_enable_torch_fx_fusion_pass", "tt_compare_weights")


@dataclass(frozen=True)
class Settings:
    options: Options
    composites: bool = True
    compare_weights: bool = True

    @classmethod
    def resolve(cls, given: Mapping[str, Any]) -> Settings:
        """The compiler's options may also have the prefix that they have in JAX."""
        given = in_own_terms(given)
        explicit = {name.removeprefix(PREFIX): value for name, value in given.items() if name not in _SWITCHES}
        for name in given:
            if name not in _SWITCHES and name.removeprefix(PREFIX) not in NAMES:
                raise InputError(f"unknown option '{name}'", remedy=choices(name, [*NAMES, *_SWITCHES]))
        composites, fusion, compare_weights = (_switch(name, given.get(name, True)) for name in _SWITCHES)
        if not (composites and fusion):  # else the compiler would find the layers again in their parts
            explicit["enable_layer_fusion"] = False
        return cls(Options.resolve(explicit), composites, compare_weights)


def _switch(name: str, value: Any) -> bool:
    text = str(value).lower()
    if text not in ("true", "false", "1", "0"):
        raise InputError(f"'{value}' is not a value of {name}", remedy="Give True or False.")
    return text in ("true", "1")
