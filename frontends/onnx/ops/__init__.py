"""One function for each ONNX op, or family of ops. An op that ONNX defines by others needs none."""

from ttc.frontends.onnx.ops import (  # noqa: F401  (each registers its ops)
    constants,
    control,
    decoders,
    elementwise,
    indexing,
    layers,
    microsoft,
    movement,
    quantised,
    random,
    recurrent,
    reductions,
    runtime_quantised,
    sampling,
    signals,
    windows,
)
