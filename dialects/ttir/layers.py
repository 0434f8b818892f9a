"""Matrix products, convolution, pooling and attention."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray as Array

from ttc.dialects.kit import Op, Tensor, TensorOp, from_result
from ttc.hardware import shapes
from ttc.hardware.arithmetic import UNARY
from ttc.hardware.dtypes import TILE_FLOATS
from ttc.hardware.tensors import Shape, TensorSpec
from ttc.hardware.values import formulas
from ttc.hardware.windows import Image

PRECISIONS = (None, "high", "highest")
HIDING = -9e8  # a mask of at most this hides its key: it swallows any ordinary score
# ttnn divides the mask by the scale. A finite value must stay so, or a row that is hidden whole would give NaN.
LOWEST_FINITE = -(2.0**100)


def _finish(product: Array, bias: Array | None = None, activation: str = "", **roundings: str) -> Array:
    total = product if bias is None else product + bias
    return UNARY[activation].formula(total) if activation else total


class Matmul(TensorOp, name="ttir.matmul"):
    """`b` has the batch dimensions of `a`, or none.

    `precision` is "high" or "highest" where the program asks for more than the matrix unit gives. It is "exact" for
    operands that the compiler has cut to fit that unit, which no option may then narrow. `weight_format` is the
    device format of `b`, where that is not its usual one.
    """

    a: Tensor
    b: Tensor
    dtype: str = from_result()
    transpose_a: bool = False
    transpose_b: bool = False
    precision: str | None = None
    weight_format: str | None = None

    def infer(self) -> TensorSpec:
        self.require(self.precision in (*PRECISIONS, "exact"), f"has no precision '{self.precision}'")
        self.require(self.weight_format in (None, *TILE_FLOATS), f"has no weight_format '{self.weight_format}'")
        shape = shapes.product(self, self.a.shape, self.b.shape, self.transpose_a, self.transpose_b)
        return TensorSpec(shape, self.dtype)


class Linear(Matmul, name="ttir.linear"):
    """activation(a @ b + bias), where `bias` is a vector and `activation` names a unary op."""

    bias: Tensor | None = None
    activation: str | None = None

    def infer(self) -> TensorSpec:
        spec = super().infer()
        self.require(not self.bias or self.bias.shape == spec.shape[-1:], f"needs a bias of {spec.shape[-1:]}")
        return spec

    @staticmethod
    def reference(a: Array, b: Array, transpose_a: bool, transpose_b: bool, **others: Any) -> Array:
        return _finish((a.mT if transpose_a else a) @ (b.mT if transpose_b else b), **others)


class Conv2d(TensorOp, name="ttir.conv2d"):
    """Images are [batch, height, width, channels] and `weight` is [out, in / groups, height, width].

    `padding` is top, bottom, left, right. `precision` is as for a matmul.
    """

    input: Tensor
    weight: Tensor
    stride: Shape
    padding: Shape
    dilation: Shape
    groups: int
    bias: Tensor | None = None
    activation: str | None = None
    precision: str | None = None

    def infer(self) -> TensorSpec:
        self.require(self.precision in PRECISIONS, f"has no precision '{self.precision}'")
        (batch, height, width, channels), (out, group_channels, *window) = self.input.shape, self.weight.shape
        fits = channels == group_channels * self.groups and out % self.groups == 0
        self.require(fits, f"cannot convolve {self.input.spec} with {self.weight.spec} in {self.groups} groups")
        sides = tuple((side - 1) * step + 1 for side, step in zip((height, width), getattr(self, "spacing", (1, 1))))
        size = shapes.windows(self, sides, tuple(window), self.stride, self.padding, self.dilation)
        return TensorSpec((batch, *size, out), self.input.dtype)

    @staticmethod
    def reference(
        input: Array, weight: Array, stride: Shape, padding: Shape, dilation: Shape, groups: int, **others: Any
    ) -> Array:
        out, channels, *kernel = weight.shape
        windows = Image.of(input.shape, tuple(kernel), stride, padding, dilation).over(input, 0)
        weights = weight.reshape(groups, out // groups, channels, -1).transpose(3, 0, 2, 1).copy()
        total: Any = 0
        for (row, column), matrices in zip(np.ndindex(*kernel), weights):
            total = total + windows[:, :, :, row, column].reshape(-1, groups, channels).swapaxes(0, 1) @ matrices
        return _finish(total.swapaxes(0, 1).reshape(-1, out), **others)


class SpacedConv2d(Conv2d, name="ttir.spaced_conv2d"):
    """The pixels of its image first move `spacing` apart, with zeros between them, as in a transposed convolution."""

    spacing: Shape = (1, 1)

    @staticmethod
    def reference(input: Array, spacing: Shape, **others: Any) -> Array:  # type: ignore[override]
        sides = ((side - 1) * step + 1 for side, step in zip(input.shape[1:3], spacing))
        spaced = np.zeros((len(input), *sides, input.shape[3]), input.dtype)
        spaced[:, :: spacing[0], :: spacing[1]] = input
        return Conv2d.reference(spaced, **others)


class Pool2d(TensorOp):
    input: Tensor
    kernel: Shape
    stride: Shape
    padding: Shape

    def infer(self) -> TensorSpec:
        batch, height, width, channels = self.input.shape
        size = shapes.windows(self, (height, width), self.kernel, self.stride, self.padding)
        return TensorSpec((batch, *size, channels), self.input.dtype)


class MaxPool2d(Pool2d, name="ttir.max_pool2d"):
    @staticmethod
    def reference(input: Array, kernel: Shape, stride: Shape, padding: Shape) -> Array:
        lowest = -np.inf if input.dtype.kind == "f" else input.min()
        return Image.of(input.shape, kernel, stride, padding).pooled(input, np.maximum, lowest)


class MaxPoolGradient(TensorOp, name="ttir.max_pool2d_gradient"):
    """Each element of `gradient` goes to the first pixel of its window that no later one beats."""

    input: Tensor
    gradient: Tensor
    kernel: Shape
    stride: Shape
    padding: Shape

    def infer(self) -> TensorSpec:
        batch, height, width, channels = self.input.shape
        size = shapes.windows(self, (height, width), self.kernel, self.stride, self.padding)
        fits = self.gradient.spec == TensorSpec((batch, *size, channels), self.input.dtype)
        self.require(fits, f"needs a gradient for each window, not {self.gradient.spec}")
        return self.input.spec

    @staticmethod
    def reference(input: Array, gradient: Array, kernel: Shape, stride: Shape, padding: Shape) -> Array:
        image, places = Image.of(input.shape, kernel, stride, padding), np.arange(input.size).reshape(input.shape)
        values, where = image.over(input, 0), image.over(places, -1)
        best, choice = np.zeros_like(gradient), np.full(gradient.shape, -1)
        for tap in ((slice(None),) * 3 + tap for tap in np.ndindex(*kernel)):
            wins = (where[tap] >= 0) & ((choice < 0) | ~(best >= values[tap]))
            best, choice = np.where(wins, values[tap], best), np.where(wins, where[tap], choice)
        return np.bincount(choice.reshape(-1), gradient.reshape(-1), input.size)


class AvgPool2d(Pool2d, name="ttir.avg_pool2d"):
    """The sum of each window over `divisor`."""

    divisor: int = 1

    @staticmethod
    def reference(input: Array, kernel: Shape, stride: Shape, padding: Shape, divisor: int) -> Array:
        return Image.of(input.shape, kernel, stride, padding).pooled(input, np.add, 0) / divisor


class SplitHeads(Op, name="ttir.split_query_key_value_and_split_heads"):
    """From [batch, positions, width] to query, key and value, each [batch, heads, positions, size]."""

    input: Tensor
    num_heads: int
    num_kv_heads: int

    def infer(self) -> Sequence[TensorSpec]:
        batch, positions, width = self.input.shape
        size = shapes.heads(self, width, self.num_heads, self.num_kv_heads)
        counts = self.num_heads, self.num_kv_heads, self.num_kv_heads
        return [TensorSpec((batch, count, positions, size), self.input.dtype) for count in counts]

    @staticmethod
    def reference(input: Array, num_heads: int, num_kv_heads: int) -> list[Array]:
        heads = input.reshape(*input.shape[:2], num_heads + 2 * num_kv_heads, -1).swapaxes(1, 2)
        return np.split(heads, [num_heads, num_heads + num_kv_heads], axis=1)


class ConcatenateHeads(TensorOp, name="ttir.concatenate_heads"):
    input: Tensor

    def infer(self) -> TensorSpec:
        batch, heads, positions, size = self.input.shape
        return TensorSpec((batch, positions, heads * size), self.input.dtype)

    @staticmethod
    def reference(input: Array) -> Array:
        return input.swapaxes(1, 2)


class RotaryEmbedding(TensorOp, name="ttir.rotary_embedding"):
    """x * cos + [-x2, x1] * sin, for heads. The angles are [1, 1, positions, size], or [batch, 1, 1, size].

    x1 and x2 are the halves of the first `width` elements, or if `interleaved`, the even and the odd ones.
    """

    input: Tensor
    cos: Tensor
    sin: Tensor
    interleaved: bool | None = None
    width: int | None = None

    def infer(self) -> TensorSpec:
        batch, _, positions, size = self.input.shape
        allowed = [(1, 1, positions, size)] + [(batch, 1, 1, size)] * (positions == 1)
        self.require(self.cos.shape == self.sin.shape and self.cos.shape in allowed, f"needs angles of {allowed[0]}")
        return self.input.spec

    @staticmethod
    def reference(input: Array, cos: Array, sin: Array, **pairing: Any) -> Array:
        return input * cos + formulas.turned(input, **pairing) * sin


class Attention(TensorOp, name="ttir.scaled_dot_product_attention"):
    """softmax(query key' * scale + attention_mask) value. The mask has rank 4 and broadcasts.

    With `replaces_scores`, the mask takes the place of the scores that it hides, so their keys may hold anything.
    In place of a mask, each user's first query may see the keys up to that user's `last`, and each next query one more;
    all of these are in range. With that or `is_causal`, a query sees only the last `window` of them. `slots` are the
    users' places in larger keys and values; where a user has several, their positions follow each other.
    """

    query: Tensor
    key: Tensor
    value: Tensor
    scale: float
    is_causal: bool = False
    attention_mask: Tensor | None = None
    replaces_scores: bool | None = None
    window: int | None = None
    last: Tensor | None = None
    slots: Tensor | None = None

    def infer(self) -> TensorSpec:
        query = shapes.resized(self.query.shape, 0, self.key.shape[0]) if self.slots else self.query.shape
        shapes.attention(self, query, self.key.shape, self.value.shape)
        self.require(not self.window or self.is_causal or self.last, "has a window, but nothing for it to end at")
        return self.query.spec

    @staticmethod
    def reference(
        query: Array,
        key: Array,
        value: Array,
        scale: float,
        is_causal: bool,
        attention_mask: Array | float = 0,
        replaces_scores: bool = False,
        window: int | None = None,
        last: Array | None = None,
        slots: Array | None = None,
    ) -> Array:
        key, value = (x if slots is None else formulas.in_slots(x, slots.reshape(len(query), -1)) for x in (key, value))
        key, value = (x.repeat(query.shape[1] // x.shape[1], axis=1) for x in (key, value))
        scores = query @ key.swapaxes(-1, -2) * scale + attention_mask
        if replaces_scores:
            scores = np.where(attention_mask <= HIDING, attention_mask, scores)
        if is_causal or last is not None:
            own = np.arange(query.shape[2])[:, None] + (0 if last is None else last.reshape(-1, 1, 1, 1))
            scores = np.where(formulas.visible(own, key.shape[2], window), scores, -np.inf)
        return formulas.softmax(scores, -1) @ value
