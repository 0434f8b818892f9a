"""What a pass knows beside the function that it changes."""

from dataclasses import dataclass, field

from ttc.hardware.mesh import ONE_CHIP, Mesh, Sharding
from ttc.hardware.program import Note
from ttc.hardware.targets import Chip, Target


@dataclass(frozen=True)
class PassContext:
    target: Target
    level: int = 2
    host_fallback: bool = True
    math_fidelity: str = "auto"
    bfp8_activations: bool = False
    bfp8_weights: bool = False
    notes: list[Note] = field(default_factory=list)
    mesh: Mesh = ONE_CHIP
    input_shardings: tuple[Sharding, ...] = ()
    output_shardings: tuple[Sharding, ...] = ()
    layer_fusion: bool = True
    precision: str = "accurate"

    @property
    def assumes_finite(self) -> bool:
        """Whether the user has given leave to multiply a value by 0, or add a mask to it, in order to drop it."""
        return self.precision != "accurate"

    @property
    def compresses_weights(self) -> bool:
        return self.bfp8_weights or self.bfp8_activations

    @property
    def chip(self) -> Chip:
        return self.target.chip
