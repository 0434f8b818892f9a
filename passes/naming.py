"""How the option `weight_formats`, the frontends and the passes spell weights and their formats."""

import re

EXACT = "exact"  # any format that holds a weight as the program has it
WEIGHT_FORMATS = ("bfloat4_b", "bfloat8_b", "bfloat16", EXACT)  # narrowest first
CONSTANT_NAMES = "ttir.constant_names"  # an attribute of the entry function: names, by the digests of constants


def dotted(path: str) -> str:
    """params['layers'][0].w -> params.layers.0.w, without the signs that lie between rules."""
    parts = re.split(r"[.\[\]]", re.sub(r"['\"]", "", path.strip()))
    return re.sub(r"[,;=#\s]", "_", ".".join(filter(None, parts)))
