"""Layers that reduce whole axes. Each result keeps those axes, with a size of 1."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from ...ir.op import Op
from ...ir.ops.arg_max import ArgMax
from ...ir.ops.elementwise import EVERY_VALUE
from ...ir.ops.pooling import MaxPool, Mean, Sum
from ...ir.spans import Padding, Window
from ...ir.tensors import STORED_OFFSET, Shape
from ..layouts import Axis, Blocks, blocks_after_reshape, blocks_in_place
from .builder import GraphBuilder, Quantization, Value
from .layers import Result, check_factor, held_as_pixels, requantize, reshape
from .tables import look_up


def mean(
    builder: GraphBuilder,
    source: Value,
    over: Collection[int],
    result: Result,
    pool: Window | None = None,
) -> Value:
    """`pool` is the file's own window, if the file wrote this mean as a pool of the whole map."""
    check_factor(source.quantization.scale / result.quantization.scale)
    return _reduce(builder, lambda window: Mean(window, result.clamp), source, over, result, pool)


def total(builder: GraphBuilder, source: Value, over: Collection[int], result: Result) -> Value:
    check_factor(source.quantization.scale / result.quantization.scale)
    return _reduce(builder, lambda window: Sum(window, result.clamp), source, over, result)


def largest(builder: GraphBuilder, source: Value, over: Collection[int], result: Result) -> Value:
    kept = Result(result.name, source.quantization)
    return requantize(builder, _reduce(builder, MaxPool, source, over, kept), result)


def smallest(builder: GraphBuilder, source: Value, over: Collection[int], result: Result) -> Value:
    def inverted(value: Value, name: str) -> Value:
        return look_up(builder, value, ~EVERY_VALUE, name, source.quantization)

    kept = Result(f"{result.name}/largest", source.quantization)
    flipped = _reduce(builder, MaxPool, inverted(source, f"{result.name}/inverted"), over, kept)
    return requantize(builder, inverted(flipped, result.name), result)


LAYERS: dict[str, Callable[[GraphBuilder, Value, Collection[int], Result], Value]] = {
    "mean": mean,
    "sum": total,
    "max": largest,
    "min": smallest,
}


def _reduce(
    builder: GraphBuilder,
    make: Callable[[Window], Op],
    source: Value,
    over: Collection[int],
    result: Result,
    pool: Window | None = None,
) -> Value:
    value = builder.held(source.untransposed)
    axes = [Axis(source.dimensions[axis], axis in over) for axis in source.inverse]
    dimensions = tuple(1 if axis.reduced else axis.size for axis in axes)
    height, width, channels = shape = builder.shape_of(value)
    reduced_axes = [axis for axis in axes if axis.reduced and axis.size > 1]
    if width > 1 and reduced_axes == axes[-1:] == [Axis(channels, reduced=True)]:
        # A pool is quick across a pixel's channels and slow from pixel to pixel, so swap them.
        value = reshape(builder, value, shape).transposed((0, 2, 1))
        value = builder.held_as(value, Shape(height, channels, width))
        axes = [Axis(height), Axis(channels, reduced=True), Axis(width)]
    blocks = blocks_in_place(builder.shape_of(value), axes) or blocks_after_reshape(axes)
    window = _over_whole_axes(blocks, axes)
    if pool and pool.rows.taps == blocks.rows and pool.columns.taps == blocks.columns:
        window = pool
    reduced = builder.add(
        result.name,
        make(window),
        [builder.held_as(value, blocks.source)],
        blocks.result(blocks.source.channels),
        result.quantization,
        dimensions,
    )
    return reduced.transposed(source.axes)


def _over_whole_axes(blocks: Blocks, axes: Sequence[Axis]) -> Window:
    """The blocks' window. Where it covers a whole axis, it grows if the input is resized."""
    height, width, _ = blocks.source
    is_whole = [1 < blocks.rows == height, 1 < blocks.columns == width]
    if [axis.size for axis in axes] == [1, *blocks.source]:
        is_whole = [axis.reduced for axis in axes[1:3]]  # This holds for a length of 1 too.
    spans = zip((blocks.window.rows, blocks.window.columns), is_whole, strict=True)
    return Window(*(replace(s, rule=Padding("whole")) if whole else s for s, whole in spans))


def arg_max(builder: GraphBuilder, source: Value, name: str, smallest: bool = False) -> Value:
    """Finds the index of the largest or smallest value along the last axis.

    Among over 256 values an index takes two bytes, so the result can only be an output.
    """
    *outer, choices = source.dimensions
    pixels = held_as_pixels(builder, source)
    shape = builder.shape_of(pixels)._replace(channels=1 + (choices > 256))
    indices = Quantization(1.0, -STORED_OFFSET)
    return builder.add(name, ArgMax(smallest), [pixels], shape, indices, (*outer, 1))
