"""`torch.compile(model, backend="tt")`. PyTorch finds `backend` by its entry point; importing this loads nothing."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ttc.frontends.extras import needs_extra
from ttc.frontends.torch.recorders import recording

__all__ = ["backend", "recording"]


def backend(
    graph: Any, example_inputs: Sequence[Any], *, options: Mapping[str, Any] | None = None, mode: str | None = None
) -> Callable[..., Any]:
    """Compile one graph that Dynamo captured. `mode` tunes PyTorch's own compiler, and means nothing here."""
    with needs_extra("torch"):
        from ttc.frontends.torch_options import Settings

        settings = Settings.resolve(options or {})
        if any(getattr(x, "is_xla", False) for x in example_inputs):
            from ttc.frontends.torch_xla.dynamo import compile_for_xla_tensors

            return compile_for_xla_tensors(graph, example_inputs, options or {})
        from ttc.frontends.torch.dynamo import compile_graph

    return compile_graph(graph, example_inputs, settings)
