"""A model's tensors while it is imported: what holds each one, and what is still to be done."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...ir.tensors import Int8Array, Int64Array, Shape
from ..layouts import Dimensions


class Quantization(NamedTuple):
    scale: float = 1.0
    zero_point: int = 0


TRUTH = Quantization(1.0, -128)  # a bool is 0 or 1


def levels_of(quantization: Quantization) -> NDArray[np.float32]:
    """The real value of each int8 value, from -128 up."""
    steps = np.arange(-128, 128) - quantization.zero_point
    with np.errstate(over="ignore"):
        return (steps * quantization.scale).astype(np.float32)


def quantization_for(low: float, high: float) -> Quantization:
    """The finest one that spans the range, and zero, which padding needs."""
    low, high = min(float(low), 0.0), max(float(high), 0.0)
    scale = float(np.float32((high - low) / 255)) or 1 / 255
    return Quantization(scale, min(round(-low / scale), 255) - 128)


class Border(NamedTuple):
    """Real zeros around a node's values, which no node holds yet."""

    top: int
    left: int
    inside: Shape


class Constant(NamedTuple):
    """An operand that the model file holds."""

    values: Int8Array
    quantization: Quantization

    @property
    def dimensions(self) -> Dimensions:
        return tuple(self.values.shape)


@dataclass(frozen=True)
class Value:
    """A tensor as the model sees it. `node` holds its values in order, under any shape.

    With an `order`, the tensor is `untransposed` with its axes in that order. No node does the
    transposing until a reader needs it, so a channels-first model costs nothing more.
    A uint8 or float32 value is held as int8, as `Port` describes.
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
        """Which axis of `untransposed` each axis is."""
        return self.order or tuple(range(len(self.dimensions)))

    @property
    def inverse(self) -> tuple[int, ...]:
        """Which axis each axis of `untransposed` is."""
        return tuple(np.argsort(self.axes).tolist())

    @property
    def untransposed(self) -> Value:
        return self.transposed(self.inverse)

    def transposed(self, order: Sequence[int]) -> Value:
        axes = tuple(self.axes[axis] for axis in order)
        dimensions = tuple(self.dimensions[axis] for axis in order)
        return replace(self, dimensions=dimensions, order=axes * (list(axes) != sorted(axes)))

    def positions(self) -> Int64Array:
        """Where `untransposed` has each value."""
        return np.arange(self.size).reshape(self.untransposed.dimensions).transpose(self.axes)
