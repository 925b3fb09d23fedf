"""Operations with a filter for each output channel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..int8 import layers, movement
from ..int8.builder import GraphBuilder, Value
from ..int8.layers import Filters, Result, Slide
from ..int8.upsampling import Spread, transposed_convolution
from ..layouts import check_size, image_shape
from ..problems import Problem
from .steps import Floats, Operation
from .windows import taps

Reals = NDArray[np.floating]
# A nearly dead channel takes a coarser scale, to keep its numbers in the kernels' range.
_MAX_BIAS = 2.0**29
_LEAST_FACTOR = 2.0**-28


@dataclass(frozen=True, eq=False)
class Weighted(Operation):
    """Output channels come first in `weights`. `scales` holds any that the model states."""

    weights: Reals
    bias: Reals
    scales: Reals | None

    clamps = True

    def __post_init__(self) -> None:
        if not (np.isfinite(self.weights).all() and np.isfinite(self.bias).all()):
            raise Problem("A weight is infinite or not a number", "Train the model again.")

    def then(self, scale: Reals, offset: Reals) -> Self:
        """The same operation, with each channel then scaled and offset."""
        return replace(
            self,
            weights=(self.weights.T * scale).T,
            bias=self.bias * scale + offset,
            scales=None if self.scales is None else self.scales * scale,
        )

    def after(self, scale: Reals, offset: Reals) -> Self:
        """The operation that equals this one applied to `scale * x + offset`, for each channel.

        An offset is right only where there is no padding.
        """
        outputs, depth = len(self.weights), self.weights.shape[-1]
        grouped = self.weights.reshape(len(scale) // depth, -1, depth)
        shifts = grouped * offset.reshape(-1, 1, depth)
        return replace(
            self,
            weights=(grouped * scale.reshape(-1, 1, depth)).reshape(self.weights.shape),
            bias=self.bias + shifts.reshape(outputs, -1).sum(axis=1),
        )

    def reach(self, sources: Sequence[Value]) -> Any:
        return None

    @property
    def steps(self) -> Reals:
        """The scale of each channel's int8 weights."""
        largest = np.abs(self.weights).reshape(len(self.weights), -1).max(axis=1)
        return np.abs(largest / 127 if self.scales is None else self.scales).astype(np.float64)

    def filters(self, source_scale: float, result: Result) -> Filters:
        least = np.maximum(np.abs(self.bias) / _MAX_BIAS, result.quantization.scale * _LEAST_FACTOR)
        scales = np.maximum(self.steps, least / source_scale)
        weights = np.rint(self.weights.T / scales).T
        bias = np.rint(self.bias / (scales * source_scale)).astype(np.int32)
        factors = scales * source_scale / result.quantization.scale
        return Filters(np.ascontiguousarray(weights, np.int16), bias, factors)


@dataclass(frozen=True, eq=False)
class Dense(Weighted):
    """It works along the last axis."""

    def evaluate(self, *values: Floats) -> Any:
        return values[0] @ self.weights.T.astype(np.float32, copy=False) + self.bias

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        (source,) = sources
        filters = self.filters(source.quantization.scale, result)
        value = layers.dense(builder, source, filters, result)
        return layers.reshape(builder, value, (*source.dimensions[:-1], len(self.weights)))


@dataclass(frozen=True, eq=False)
class Conv(Weighted):
    """`weights` is outputs x rows x columns x inputs per group."""

    rows: Slide
    columns: Slide

    def evaluate(self, *values: Floats) -> Any:
        outputs, depth = len(self.weights), self.weights.shape[3]
        groups = values[0].shape[-1] // depth
        weights = self.weights.astype(np.float32, copy=False)
        filters = weights.reshape(groups, -1, *weights.shape[1:]).transpose(2, 3, 0, 4, 1)
        sums: Any = self.bias.astype(np.float32)
        for row, column, under in taps(values[0], self.rows, self.columns):
            pixels, tap = under.reshape(-1, groups, depth), filters[row, column]
            if depth == 1:
                products = pixels * tap[:, 0]
            else:
                products = (pixels.swapaxes(0, 1) @ tap).swapaxes(0, 1)
            sums = sums + products.reshape(1, *under.shape[:2], outputs)
        return sums

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        filters = self.filters(sources[0].quantization.scale, result)
        return layers.convolution(builder, sources[0], filters, self.rows, self.columns, result)


@dataclass(frozen=True, eq=False)
class TransposedConv(Weighted):
    """Each input pixel adds its filter to the result. A slide's padding crops that result."""

    rows: Slide
    columns: Slide

    def evaluate(self, *values: Floats) -> Any:
        height, width, channels = image_shape(values[0].shape)
        rows, columns = self.rows, self.columns
        shape = (1, (height - 1) * rows.stride + 1, (width - 1) * columns.stride + 1, channels)
        check_size(shape)
        spread = np.zeros(shape, np.float32)
        spread[:, :: rows.stride, :: columns.stride] = values[0]
        rows, columns = (
            Slide(s.taps, 1, s.dilation, s.span.extent - 1, s.span.extent - 1 - min(0, s.after))
            for s in (rows, columns)
        )
        whole = Conv(self.weights[:, ::-1, ::-1], self.bias, None, rows, columns).evaluate(spread)
        down, across = (
            slice(s.before, -max(0, s.after) or None) for s in (self.rows, self.columns)
        )
        return whole[:, down, across]

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        (source,), slides = sources, (self.rows, self.columns)
        filters = self.filters(source.quantization.scale, result)
        outputs, _, _, depth = self.weights.shape
        groups = source.dimensions[3] // depth
        # The layer knows neither dilation nor groups, so zeros stand between the weights.
        extents = (slide.span.extent for slide in slides)
        weights = np.zeros((groups, outputs // groups, *extents, groups, depth), np.int16)
        for group, own in enumerate(np.split(filters.weights, groups)):
            weights[group, :, :: self.rows.dilation, :: self.columns.dilation, group] = own
        filters = filters._replace(weights=weights.reshape(outputs, *weights.shape[2:4], -1))
        spreads, kept = [], {}
        for axis, slide in enumerate(slides, 1):
            whole = (source.dimensions[axis] - 1) * slide.stride + slide.span.extent - slide.after
            # The layer crops no more than its windows overlap. A slice does the rest.
            cropped = min(slide.before, max(0, slide.span.extent - slide.stride))
            spreads.append(Spread(slide.stride, cropped, whole - cropped))
            kept[axis] = np.arange(slide.before, whole) - cropped
        value = transposed_convolution(builder, source, filters, spreads[0], spreads[1], result)
        return movement.take(builder, value, kept, result.name)
