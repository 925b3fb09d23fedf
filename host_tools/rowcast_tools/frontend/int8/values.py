"""A model's tensors during import: the node that holds each, and the moves still to be made."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...ir.ops.elementwise import quantize
from ...ir.tensors import Int8Array, Int64Array, Shape, Tensor
from ..layouts import Dimensions


class Quantization(NamedTuple):
    scale: float = 1.0
    zero_point: int = 0

    def quantize(self, reals: NDArray[np.floating]) -> Int8Array:
        """The nearest int8 values, rounded as TFLite's QUANTIZE rounds them."""
        return quantize(reals.astype(np.float32), Tensor(Shape(1, 1, 1), *self))


TRUTH = Quantization(1.0, -128)  # a bool is 0 or 1


def levels_of(quantization: Quantization) -> NDArray[np.float32]:
    """The real value of each int8 value, from -128 up."""
    steps = np.arange(-128, 128) - quantization.zero_point
    with np.errstate(over="ignore"):
        return (steps * quantization.scale).astype(np.float32)


def quantization_for(low: float, high: float) -> Quantization:
    """The finest quantisation that spans the range. It includes zero, which padding needs."""
    low, high = min(float(low), 0.0), max(float(high), 0.0)
    scale = float(np.float32((high - low) / 255)) or 1 / 255
    return Quantization(scale, min(round(-low / scale), 255) - 128)


class Border(NamedTuple):
    """Zero padding around a node's values that has not been written into a node yet."""

    top: int
    left: int
    inside: Shape


class Constant(NamedTuple):
    """An operand whose values are stored in the model file."""

    values: Int8Array
    quantization: Quantization

    @property
    def dimensions(self) -> Dimensions:
        return tuple(self.values.shape)


@dataclass(frozen=True)
class Value:
    """A tensor as the model sees it. `node` holds its values in order, though in any shape.

    If it has an `order`, the tensor is `untransposed` with its axes in that order. No node does the
    transposing until a reader needs it, so a channels-first model costs nothing more. A uint8 or
    float32 value is held as int8, as `Port` describes.
    """

    node: int
    dimensions: Dimensions
    quantization: Quantization
    dtype: str = "int8"
    border: Border | None = None
    order: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.dimensions)

    @property
    def axes(self) -> tuple[int, ...]:
        """For each axis, its place in `untransposed`."""
        return self.order or tuple(range(len(self.dimensions)))

    @property
    def inverse(self) -> tuple[int, ...]:
        """For each axis of `untransposed`, its place in this value."""
        return tuple(np.argsort(self.axes).tolist())

    @property
    def untransposed(self) -> Value:
        return self.transposed(self.inverse)

    def transposed(self, order: Sequence[int]) -> Value:
        axes = tuple(self.axes[axis] for axis in order)
        dimensions = tuple(self.dimensions[axis] for axis in order)
        return replace(self, dimensions=dimensions, order=axes * (list(axes) != sorted(axes)))

    def positions(self) -> Int64Array:
        """For each value, its flat index in `untransposed`."""
        return np.arange(self.size).reshape(self.untransposed.dimensions).transpose(self.axes)
