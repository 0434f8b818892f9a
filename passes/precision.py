"""What each value of the option `precision` means."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Precision:
    """What passes may give up for speed. A format of "" leaves a tensor as the program has it."""

    weights: str = ""  # of matrix products
    gated_weights: str = ""  # of the gate and up products of a language model's gated MLP
    convolution_weights: str = ""
    caches: str = ""  # of keys and values
    activations: str = ""
    math_fidelity: str = "HiFi4"  # the most that `auto` chooses
    assumes_finite: bool = False  # a value may be multiplied by 0, or have a mask added, in order to drop it
    assumes_positions_in_cache: bool = False  # for a sliding window, and for a chunk of a prompt
    rounds_angles: bool = False  # of a rotary embedding, from float32 to bfloat16
    follows_requests: bool = True  # of a product, for more precision
    keeps_float32: bool = True  # in softmax and norms, where ttnn's own keep 10 bits
    repeats_few_heads: bool = True  # in decoding, where ttnn would else take the chip's rough exponential
    roughens_encoders: bool = False  # their attention takes sums of 16 bits and the chip's rough exponential
    is_rough: bool = False  # layers of many rows take one pass, sums of 16 bits, and the chip's rough gelu and exp


_BALANCED = Precision(
    weights="bfloat8_b",
    gated_weights="bfloat8_b",
    convolution_weights="bfloat8_b",
    caches="bfloat8_b",
    activations="bfloat8_b",
    assumes_finite=True,
    rounds_angles=True,
    assumes_positions_in_cache=True,
    follows_requests=False,
    repeats_few_heads=False,
    roughens_encoders=True,
)
PRECISIONS = {
    "accurate": Precision(),
    "balanced": _BALANCED,
    "fast": replace(
        _BALANCED,
        gated_weights="bfloat4_b",
        math_fidelity="HiFi2",
        keeps_float32=False,
        is_rough=True,
    ),
}
