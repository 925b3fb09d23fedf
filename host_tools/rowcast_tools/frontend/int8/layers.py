"""The layers that all model formats share. Each function adds its nodes to a `GraphBuilder`."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from ...ir.op import Op
from ...ir.ops.convolution import Convolution
from ...ir.ops.elementwise import EVERY_VALUE, Lookup, QuantizeFloats
from ...ir.ops.pooling import AveragePool, MaxPool
from ...ir.ops.softmax import LogSoftmax, Softmax
from ...ir.ops.unit_length import MAX_CHANNELS, UnitLength
from ...ir.ops.wide_channels import WideChannels
from ...ir.scaling import Clamp, Scaling
from ...ir.spans import Padding, Span, Window
from ...ir.tensors import Int8Array, Shape, Tensor
from ..layouts import (
    Axis,
    Blocks,
    Dimensions,
    blocks_in_place,
    image_shape,
    natural_shape,
    nearest_reshape,
    shape_near,
)
from ..limits import MAX_FACTOR, MAX_WINDOW
from ..problems import REQUANTIZE, Problem
from .builder import FRAME_NODE, Border, GraphBuilder, Quantization, Value
from .tables import look_up
from .values import levels_of

PROBABILITIES = Quantization(1 / 256, -128)
LOG_PROBABILITIES = Quantization(1 / 16, 127)
UNIT_RANGE = Quantization(1 / 128, 0)
_MAX_LOG_CLASSES = 2048
_POOL_SCALE_TOLERANCE = 1e-6


class Result(NamedTuple):
    """What a layer's result is called, how it is quantised, and its fused activation."""

    name: str
    quantization: Quantization
    clamp: Clamp = Clamp()


class Filters(NamedTuple):
    """A convolution's numbers. Weights have their zero point subtracted, so they may reach 255."""

    weights: NDArray[np.int8 | np.int16]
    bias: NDArray[np.int32]
    factors: NDArray[np.float64]


class Slide(NamedTuple):
    """A window's path along one axis, with the padding at each end."""

    taps: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    rule: Padding | None = None  # how the padding follows from the input's size, if it does

    @property
    def span(self) -> Span:
        rule = self.rule or Padding("fixed", self.before, self.after)
        return Span(self.taps, self.stride, self.dilation, self.before, rule=rule)

    @property
    def is_unpadded(self) -> bool:
        """Whether it has no padding, whatever the size of the input."""
        return self.span.rule == Padding()

    def outputs(self, size: int) -> int:
        return self.span.outputs(self.before + size + self.after)

    def padded(self, rule: Padding, size: int) -> Slide:
        before, after = rule.amounts(self.span, size)
        return self._replace(before=before, after=after, rule=rule)

    def tied_if_padded(self) -> Slide:
        """Ties a padded slide to this input size, for a layer that cannot take other padding."""
        return self if self.is_unpadded else self._replace(rule=Padding("tied"))

    def padded_same(self, size: int) -> Slide:
        """Pads to give ceil(size / stride) outputs, with any odd pixel at the far end."""
        return self.padded(Padding("same"), size)


def int8_input(builder: GraphBuilder, name: str) -> Value:
    """The values of a frame whose bytes are already int8."""
    table = np.arange(256, dtype=np.uint8).view(np.int8)
    return builder.convert_frame(name, Lookup(table), builder.frame, builder.frame.quantization)


def requantize(builder: GraphBuilder, source: Value, result: Result) -> Value:
    """Stores the same real values in the result's quantisation. `source` may be the frame."""
    if source.node == FRAME_NODE and builder.frame.dtype == "float32":
        return builder.convert_frame(result.name, QuantizeFloats(), source, result.quantization)
    op = requantizer(source.quantization, result.quantization, source.dtype == "float32")
    if source.node == FRAME_NODE:
        return builder.convert_frame(result.name, op, source, result.quantization)
    return look_up(builder, source, result.clamp.apply(op.table), result.name, result.quantization)


def requantizer(source: Quantization, target: Quantization, through_floats: bool = False) -> Lookup:
    centred = EVERY_VALUE.astype(np.int64) - source.zero_point
    check_factor(source.scale / target.scale)
    if through_floats:
        return Lookup(target.quantize(levels_of(source)))
    scaling = Scaling.of(min(source.scale / target.scale, 512))
    return Lookup(Clamp().apply(scaling.apply(centred) + target.zero_point))


def reshape(builder: GraphBuilder, source: Value, dimensions: Dimensions) -> Value:
    if math.prod(dimensions) != source.size:
        raise Problem(f"{list(source.dimensions)} cannot be reshaped to {list(dimensions)}")
    if dimensions == source.dimensions:
        return source
    before, after = nearest_reshape(source.dimensions, source.axes, dimensions)
    laid = tuple(dimensions[axis] for axis in after)
    value = builder.held(
        source.transposed(before), shape_near(laid, builder.shape_of(source).height)
    )
    return replace(value, dimensions=laid).transposed(np.argsort(after).tolist())


def pad(source: Value, rows: tuple[int, int], columns: tuple[int, int]) -> Value:
    """Surrounds an untransposed image with zeros. A window that reads it treats them as padding."""
    shape = image_shape(source.dimensions)
    if not any((*rows, *columns)):
        return source
    top, left, inside = source.border or Border(0, 0, shape)
    dimensions = (1, shape.height + sum(rows), shape.width + sum(columns), shape.channels)
    border = Border(top + rows[0], left + columns[0], inside)
    return replace(source, dimensions=dimensions, border=border)


def convolution(
    builder: GraphBuilder,
    source: Value,
    filters: Filters,
    rows: Slide,
    columns: Slide,
    result: Result,
) -> Value:
    """The number of groups follows from the depth of the weights."""
    weights, bias, factors = filters
    check_factor(factors.max())
    outputs, channels = len(weights), image_shape(source.dimensions).channels
    groups, spare = divmod(channels, weights.shape[3])
    if spare or outputs % groups:
        raise Problem(f"Weights of {list(weights.shape)} do not suit {channels} input channels")
    if np.abs(weights.astype(np.int32)).max() > 255:
        raise Problem("A weight is over 255 steps from its zero point", "Quantise it to 8 bits.")
    source, window, shape, dimensions = _windowed(builder, source, rows, columns, outputs)
    weights = weights.reshape(outputs, window.rows.taps, window.columns.taps, -1)
    op = Convolution(window, cast(Int8Array, weights), bias, factors, groups, result.clamp)
    return _convolve(builder, op, source, shape, dimensions, result)


def _convolve(
    builder: GraphBuilder,
    op: Convolution,
    source: Value,
    shape: Shape,
    dimensions: Dimensions,
    result: Result,
) -> Value:
    # The fast kernel takes int8 weights and modest sums. A second node does any other channels.
    is_wide = np.array([each.min() < -128 or each.max() > 127 for each in op.weights])
    tensors = builder.node_of(source).tensor, Tensor(shape, *result.quantization)
    is_wide[op.oversized(*tensors)] = True
    wide = np.flatnonzero(is_wide)
    name = f"{result.name}/narrow" if wide.size else result.name
    fitted = np.where(is_wide[:, None, None, None], 0, op.weights).astype(np.int8)
    narrow = replace(op, weights=fitted, bias=op.bias * ~is_wide)
    value = builder.add(name, narrow, [source], shape, result.quantization, dimensions)
    if not wide.size:
        return value
    rest = WideChannels(op.window, op, wide)
    return builder.add(result.name, rest, [source, value], shape, result.quantization, dimensions)


def pool(
    builder: GraphBuilder,
    kind: type[MaxPool | AveragePool],
    source: Value,
    rows: Slide,
    columns: Slide,
    result: Result,
) -> Value:
    scale, zero_point = source.quantization
    if (
        abs(scale - result.quantization.scale) > _POOL_SCALE_TOLERANCE
        or zero_point != result.quantization.zero_point
    ):
        raise Problem("A pool changes the scale or the zero point", REQUANTIZE)
    if source.order or any((rows.before, rows.after, columns.before, columns.after)):
        # A pool skips its own padding but counts a border's zeros, and one node cannot do both.
        source = builder.held(source)
    fill = None if source.border is None else zero_point
    if source.border:
        rows, columns = rows.tied_if_padded(), columns.tied_if_padded()
    channels = image_shape(source.dimensions).channels
    source, window, shape, dimensions = _windowed(builder, source, rows, columns, channels)
    op = kind(window, result.clamp, fill)
    return builder.add(result.name, op, [source], shape, result.quantization, dimensions)


def _windowed(
    builder: GraphBuilder, source: Value, rows: Slide, columns: Slide, channels: int
) -> tuple[Value, Window, Shape, Dimensions]:
    """The node to read, the window over it, and the result's shape and dimensions."""
    seen = image_shape(source.dimensions)
    if source.order:
        source = builder.held(source, seen)
    spans = (rows.span, columns.span)
    if max(rows.taps * columns.taps, *(max(s.extent, s.stride) for s in spans)) > MAX_WINDOW:
        raise Problem(f"A window or stride is over {MAX_WINDOW:,} pixels", "Use a smaller one.")
    shape = Shape(rows.outputs(seen.height), columns.outputs(seen.width), channels)
    if min(shape) < 1:
        raise Problem(f"An unpadded window is larger than its {seen} input")
    dimensions = (1, *shape)
    top, left, inside = source.border or Border(0, 0, seen)
    window = Window(
        _bordered(rows.span, top, seen.height - inside.height - top),
        _bordered(columns.span, left, seen.width - inside.width - left),
    )
    is_sequence = seen.height == shape.height == rows.taps == 1 and window.rows.padding == 0
    if is_sequence and builder.shape_of(source) != inside:
        # Exporters lay a 1-D signal along the width. Turned to run down the rows, it streams.
        window = Window(window.columns, Span())
        inside, shape = Shape(inside.width, 1, inside.channels), Shape(shape.width, 1, channels)
    return builder.held_as(replace(source, border=None), inside), window, shape, dimensions


def _bordered(span: Span, before: int, after: int) -> Span:
    """Adds a border to the span's own padding."""
    rule = Padding(span.rule.mode, span.rule.before + before, span.rule.after + after)
    return replace(span, padding=span.padding + before, rule=rule)


def dense(builder: GraphBuilder, source: Value, filters: Filters, result: Result) -> Value:
    """A fully connected layer. `outputs` x `depth` weights multiply each run of `depth` values."""
    weights, bias, factors = filters
    check_factor(factors.max())
    outputs, depth = weights.shape
    count, spare = divmod(source.size, depth)
    if spare:
        raise Problem(f"Weights of depth {depth} do not suit {list(source.dimensions)}")
    source = builder.held(source)
    shape = builder.shape_of(source)
    axes = [Axis(count), Axis(depth // shape.channels, reduced=True), Axis(shape.channels)]
    blocks = None if depth % shape.channels else blocks_in_place(shape, axes)
    blocks = blocks or Blocks(Shape(count, 1, depth), 1, 1)
    weights = weights.reshape(outputs, blocks.rows, blocks.columns, -1)
    op = Convolution(blocks.window, cast(Int8Array, weights), bias, factors, clamp=result.clamp)
    source = builder.held_as(source, blocks.source)
    return _convolve(builder, op, source, blocks.result(outputs), (count, outputs), result)


def softmax(builder: GraphBuilder, source: Value, beta: float, result: Result) -> Value:
    """A softmax over the last axis."""
    if result.quantization != PROBABILITIES:
        raise Problem("SOFTMAX's result lacks scale 1/256 and zero point -128", REQUANTIZE)
    if not 0 < beta < math.inf:
        raise Problem(f"SOFTMAX has a beta of {beta}")
    return over_channels(builder, Softmax(beta), source, result)


def log_softmax(builder: GraphBuilder, source: Value, result: Result) -> Value:
    """The logarithm of a softmax over the last axis."""
    if result.quantization != LOG_PROBABILITIES:
        raise Problem("LOG_SOFTMAX's result lacks scale 1/16 and zero point 127", REQUANTIZE)
    if natural_shape(source.dimensions).channels > _MAX_LOG_CLASSES:
        raise Problem(
            f"LOG_SOFTMAX has over {_MAX_LOG_CLASSES:,} classes", "End the model with its logits."
        )
    return over_channels(builder, LogSoftmax(), source, result)


def unit_length(builder: GraphBuilder, source: Value, result: Result) -> Value:
    """Scales each vector along the last axis to a length of 1."""
    if result.quantization != UNIT_RANGE:
        raise Problem("L2_NORMALIZATION's result lacks scale 1/128 and zero point 0", REQUANTIZE)
    if result.clamp != Clamp():
        raise Problem("L2_NORMALIZATION has a fused activation", "Make it a layer of its own.")
    if natural_shape(source.dimensions).channels > MAX_CHANNELS:
        raise Problem(f"An L2 norm is of over {MAX_CHANNELS:,} values", "End the model before it.")
    return over_channels(builder, UnitLength(), source, result)


def over_channels(builder: GraphBuilder, op: Op, source: Value, result: Result) -> Value:
    """Adds an op that works along the last axis, and whose result has its source's shape."""
    pixels = held_as_pixels(builder, source)
    shape = builder.shape_of(pixels)
    return builder.add(result.name, op, [pixels], shape, result.quantization, source.dimensions)


def held_as_pixels(builder: GraphBuilder, source: Value) -> Value:
    """The value in a node whose channels are the value's last axis."""
    source = builder.held(source)
    shape = builder.shape_of(source)
    if shape.channels != natural_shape(source.dimensions).channels:
        shape = shape_near(source.dimensions, shape.height)
    return builder.held_as(source, shape)


def check_factor(factor: float) -> None:
    if not factor < MAX_FACTOR:
        raise Problem("A result's scale is over 2**30 times finer than its input's", REQUANTIZE)
