"""Random numbers, which are not those that ttnn would draw, and an optimiser's step."""

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.tensors import Shape
from ttc.passes.legalize.tenstorrent.plain import require, uniform
from ttc.passes.legalize.tenstorrent.ttir.registry import reads


@reads("rand")
def rand(*, size: Shape, low: float = 0, high: float = 1, seed: int = 0) -> Tensor:
    return build.add(build.multiply(uniform(size, seed), high - low), low)


@reads("dropout")
def dropout(x: Tensor, *, prob: float = 0, scale: float = 1, seed: int = 0, use_per_device_seed: bool = True) -> Tensor:
    return build.where(build.less(uniform(x.shape, seed), prob), 0, build.multiply(x, scale))


@reads("adamw")
def adamw(
    *given: Tensor | None,
    lr: float,
    beta1: float,
    beta2: float,
    beta1_pow: float,
    beta2_pow: float,
    epsilon: float,
    weight_decay: float,
    stochastic_rounding: bool = False,
) -> list[Tensor]:
    """Takes the weight, its gradient, both moments, and AMSGrad's largest second one. Gives all but the gradient."""
    require(not stochastic_rounding, "cannot round at random")
    weight, gradient, first, second, *largest = (build.cast(x, "float32") for x in given if x)
    first = build.add(build.multiply(first, beta1), build.multiply(gradient, 1 - beta1))
    second = build.add(build.multiply(second, beta2), build.multiply(build.multiply(gradient, gradient), 1 - beta2))
    largest = [build.maximum(x, second) for x in largest]
    root = build.elementwise(ttir.Sqrt, build.divide((*largest, second)[0], 1 - beta2_pow))
    step = build.divide(build.multiply(first, lr / (1 - beta1_pow)), build.add(root, epsilon))
    return [build.subtract(build.multiply(weight, 1 - lr * weight_decay), step), first, second, *largest]
