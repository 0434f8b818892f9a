"""Stands in for tt-xla's package of this name. It is a single module, so Python prefers that package if it is there.

Scripts import it to register the backend `tt` of torch.compile, which ttc's entry point has done already.
"""

import ttc  # noqa: F401  (it registers the device `tt`)


def __getattr__(name: str) -> object:
    raise AttributeError(f"ttc's tt_torch has no '{name}'; docs/tt-xla.md says what to use in its place")
