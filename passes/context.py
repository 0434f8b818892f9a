"""What a pass knows beside the function that it changes."""

from dataclasses import dataclass, field

from ttc.runtime.hardware.mesh import ONE_CHIP, Mesh, Sharding
from ttc.runtime.hardware.targets import Chip, Target
from ttc.runtime.program import Note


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

    @property
    def chip(self) -> Chip:
        return self.target.chip
