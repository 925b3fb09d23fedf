"""The cycles that each op takes, on one mid-sized tensor with seeded weights."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ...frontend.floats.planes import Plane
from ...frontend.floats.steps import Operation
from ...frontend.floats.warping import Warp
from ...frontend.int8 import activations, arithmetic, layers, movement, reductions, upsampling
from ...frontend.int8.builder import Constant, GraphBuilder, Quantization, Value
from ...frontend.int8.layers import Filters, Result, Slide
from ...frontend.layouts import CHANNELS_FIRST, CHANNELS_LAST, Dimensions
from ...frontend.tflite.operators import OPERATORS
from ...ir.graph import Graph
from ...ir.ops.features import QuantizeFeatures
from ...ir.ops.grouped_tables import GroupedLookup
from ...ir.ops.pooling import AveragePool, MaxPool
from ...ir.program import Program
from ..profile import profile_program
from .parts import Request, Row

_SIDE, _CHANNELS = 24, 32
_SHAPE = (1, _SIDE, _SIDE, _CHANNELS)
_GIVEN = Quantization(0.02, 3)
_KEPT, _RESULT = Result("op", _GIVEN), Result("op", Quantization(0.037, -5))
_DOUBLED = np.arange(2 * _SIDE) / 2 - 0.25
_NEAREST = np.arange(2 * _SIDE) // 2

Make = Callable[[GraphBuilder, Value], Value]


def _noise(*shape: int) -> Any:
    return np.random.default_rng(shape).integers(-127, 128, shape, np.int16)


def _filters(*shape: int, wide: bool = False) -> Filters:
    weights = _noise(*shape)
    weights.flat[0] += 128 * wide * np.sign(weights.flat[0])
    factor = 1 / (200 * np.sqrt(weights[0].size))
    return Filters(weights, np.zeros(shape[0], np.int32), np.full(shape[0], factor))


def _conv(size: int, depth: int, builder: GraphBuilder, source: Value, wide: bool = False) -> Value:
    filters = _filters(_CHANNELS, size, size, depth, wide=wide)
    rows, columns = (Slide(size).padded_same(side) for side in source.dimensions[1:3])
    return layers.convolution(builder, source, filters, rows, columns, _RESULT)


def _conv_1d(builder: GraphBuilder, source: Value) -> Value:
    signal = layers.reshape(builder, source, (1, 1, _SIDE * _SIDE, _CHANNELS))
    filters = _filters(_CHANNELS, 1, 5, _CHANNELS)
    return layers.convolution(builder, signal, filters, Slide(1), Slide(5), _RESULT)


def _transposed_conv(builder: GraphBuilder, source: Value) -> Value:
    filters, spread = _filters(8, 3, 3, _CHANNELS), upsampling.Spread(2, 0, 2 * _SIDE)
    return upsampling.transposed_convolution(builder, source, filters, spread, spread, _RESULT)


def _pool(kind: type[MaxPool | AveragePool], slide: Slide) -> Make:
    return lambda builder, source: layers.pool(builder, kind, source, slide, slide, _KEPT)


def _pair(kind: str, result: Result = _RESULT) -> Make:
    """The other operand is the first one's top row, so that the data differs."""
    return lambda b, x: arithmetic.binary(
        b, kind, x, movement.take(b, x, {1: [0]}, "operand"), result
    )


def _by_channel(kind: str, channels: int = _CHANNELS) -> Make:
    constant = Constant(_noise(channels).astype(np.int8), _GIVEN)
    shape = (1, _SIDE, _SIDE * _CHANNELS // channels, channels)
    return lambda b, x: arithmetic.binary(b, kind, layers.reshape(b, x, shape), constant, _RESULT)


def _grouped_tables(builder: GraphBuilder, source: Value) -> Value:
    op = GroupedLookup(_noise(4, 256).astype(np.int8), np.arange(_CHANNELS, dtype=np.uint8) % 4)
    return builder.add("op", op, [source], builder.shape_of(source), _GIVEN, source.dimensions)


def _after_sum(then: Make) -> Make:
    """The other operand is the first one upside down, so that it has the same shape."""

    def make(builder: GraphBuilder, source: Value) -> Value:
        flipped = movement.take(builder, source, {1: range(_SIDE)[::-1]}, "operand")
        return then(builder, arithmetic.binary(builder, "add", source, flipped, _KEPT))

    return make


def _shuffle(builder: GraphBuilder, source: Value) -> Value:
    order = np.arange(_CHANNELS).reshape(2, -1).T
    return movement.take(builder, source, {3: order}, "op")


def _with_constant(builder: GraphBuilder, source: Value) -> Value:
    constant = Constant(_noise(*_SHAPE).astype(np.int8), _GIVEN)
    parts = [source, movement.written_out(builder, constant, "op")]
    return movement.concatenate(builder, parts, 3, _KEPT)


def _plane(builder: GraphBuilder, source: Value) -> Value:
    plane = layers.reshape(builder, source, (1, 96, 192, 1))
    operation = Plane(_noise(1, 1, 9, 9) / 500, np.zeros(1), None, fills_border=True)
    return operation.lower(builder, [plane], _RESULT)


def _warp(builder: GraphBuilder, source: Value) -> Value:
    features = movement.take(builder, source, {1: [0], 2: [0]}, "operand")
    turn = np.array([0.8, 0.3, 0, -0.3, 0.8, 0])
    operation = Warp(_SIDE, _SIDE, False, False, np.zeros((6, _CHANNELS)), turn)
    return operation.lower(builder, [source, features], _KEPT)


def _lowered(operation: Operation, builder: GraphBuilder, source: Value) -> Value:
    return operation.lower(builder, [source], _RESULT)


_LAYERS: dict[str, Make] = {
    "convolution 1x1": partial(_conv, 1, _CHANNELS),
    "convolution 3x3": partial(_conv, 3, _CHANNELS),
    "convolution 3x3, 4 groups": partial(_conv, 3, _CHANNELS // 4),
    "convolution 1-D, 5 taps": _conv_1d,
    "convolution 1x1, uint8 weights": partial(_conv, 1, _CHANNELS, wide=True),
    "depthwise 3x3": partial(_conv, 3, 1),
    "fully connected": lambda b, x: layers.dense(b, x, _filters(4, x.size), _RESULT),
    "transposed convolution 3x3": _transposed_conv,
    "feature plane 9x9": _plane,
    "max pool 2x2": _pool(MaxPool, Slide(2, 2)),
    "max pool 3x3, stride 2": _pool(MaxPool, Slide(3, 2, after=1)),
    "average pool 2x2": _pool(AveragePool, Slide(2, 2)),
    "mean of a map": lambda b, x: reductions.mean(b, x, (1, 2), _RESULT),
    "mean of channels": lambda b, x: reductions.mean(b, x, (3,), _RESULT),
    "maximum of a map": lambda b, x: reductions.largest(b, x, (1, 2), _KEPT),
    "table": lambda b, x: activations.hard_swish(b, x, _RESULT),
    "table for each channel": _by_channel("mul", 3),
    "table for each group of channels": _grouped_tables,
    "add": _pair("add"),
    "add a constant": _by_channel("add"),
    "add two maps": _after_sum(lambda b, x: x),
    "add two maps, then a table": _after_sum(lambda b, x: activations.hard_swish(b, x, _RESULT)),
    "add two maps, then a constant": _after_sum(_by_channel("add")),
    "multiply": _pair("mul"),
    "divide": _pair("div"),
    "squared difference": _pair("squared_difference"),
    "maximum": _pair("maximum", _KEPT),
    "minimum": _pair("minimum", _KEPT),
    "PReLU": _by_channel("prelu"),
    "softmax": lambda b, x: layers.softmax(b, x, 1, Result("op", layers.PROBABILITIES)),
    "log softmax": lambda b, x: layers.log_softmax(b, x, Result("op", layers.LOG_PROBABILITIES)),
    "L2 normalisation": lambda b, x: layers.unit_length(b, x, Result("op", layers.UNIT_RANGE)),
    "arg max": lambda b, x: reductions.arg_max(b, x, "op"),
    "concatenate": lambda b, x: movement.concatenate(b, [x, x], 3, _KEPT),
    "concatenate a constant": _with_constant,
    "slice channels": lambda b, x: movement.take(b, x, {3: range(_CHANNELS // 2)}, "op"),
    "pad channels": lambda b, x: movement.pad(b, x, [(0, 0)] * 3 + [(0, 16)], "op"),
    "shuffle channels": _shuffle,
    "transpose": lambda b, x: x.transposed(CHANNELS_FIRST),
    "resize nearest, 2x": lambda b, x: movement.take(b, x, {1: _NEAREST, 2: _NEAREST}, "op"),
    "resize bilinear, 2x": lambda b, x: upsampling.resize_bilinear(b, x, _DOUBLED, _DOUBLED, "op"),
    "spatial transformer": _warp,
    **{k.lower(): partial(_lowered, each.example) for k, each in OPERATORS.items() if each.example},
}
# These time the layer that reads the frame.
_INPUTS = {
    f"{dtype} input{', channels first' * planar}": (dtype, planar)
    for dtype in ("int8", "float32")
    for planar in (False, True)
}
_BY_FEATURE = "float32 input, a range for each feature"
_INPUTS[_BY_FEATURE] = ("float32", False)
OP_NAMES = (*_LAYERS, *_INPUTS)


def op_graph(name: str) -> Graph:
    dtype, planar = _INPUTS.get(name, ("int8", False))
    shape: Dimensions = (1, 3, 64, 96) if planar else _SHAPE
    builder = GraphBuilder("input", shape, dtype, _GIVEN, planar)
    if dtype == "int8":
        value = layers.int8_input(builder, "input")
    elif name == _BY_FEATURE:
        ends = np.geomspace(0.5, 8, _CHANNELS)
        value = builder.convert_frame("input", QuantizeFeatures(-ends, ends), builder.frame, _GIVEN)
    else:
        value = layers.requantize(builder, builder.frame, Result("input", _GIVEN))
    value = value.transposed(CHANNELS_LAST) if planar else value
    return builder.finish([("output", _LAYERS[name](builder, value) if name in _LAYERS else value)])


def benchmark_ops(request: Request) -> Iterator[Row]:
    """A row for each op, with its kernels' cycles in the emulator. Each reads 18,432 values."""
    for name in request.each(filter(request.wants, OP_NAMES)):
        graph = op_graph(name)
        timed = profile_program(Program(graph), request.options)["layers"][name in _LAYERS :]
        cycles = sum(layer["cycles"] for layer in timed if layer["name"] != "operand")
        values = graph.nodes[1].tensor.shape.size
        yield {
            "op": name,
            "macs": graph.macs,
            "cycles": cycles,
            "cycles_per_value": round(cycles / values, 1),
            "cycles_per_mac": round(cycles / graph.macs, 2) if graph.macs >= values else None,
        }
