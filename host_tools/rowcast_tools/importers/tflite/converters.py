"""One converter for each supported TFLite operator."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import tflite

from ...graph import Int8Array
from ...ops import AveragePool, MaxPool
from .. import layers
from ..builder import Value
from ..layers import Filters, Slide
from ..layouts import image_shape
from ..problems import Problem
from .operands import Operands
from .tensors import EDGE_DTYPES, constant, dtype_problem, weight_scales


class Converter(NamedTuple):
    """`dtypes` are those that the operator's first input and its output may have."""

    convert: Callable[[Operands], Value]
    dtypes: tuple[str, ...] = ("int8",)


def _weights(operands: Operands, rank: int) -> Int8Array:
    weights = constant(operands.tensor(1), "weights", "int8")
    if weights.ndim != rank:
        raise Problem(f"Weights have the shape {list(weights.shape)}, not rank {rank}")
    return weights


def _filters(
    operands: Operands, weights: Int8Array, axis: int = 0, precision: type[np.floating] = np.float64
) -> Filters:
    """`axis` holds the output channels in the file. Scales multiply in `precision`."""
    outputs = len(weights)
    # A bias's scale is implied, so its own scale and quantised axis play no part.
    tensor = operands.optional(2)
    bias = constant(tensor, "bias", "int32").ravel() if tensor else np.zeros(outputs, np.int32)
    if len(bias) != outputs:
        raise Problem(f"A bias has {len(bias)} values for {outputs} channels")
    scales = weight_scales(operands.tensor(1), axis).astype(precision)
    with np.errstate(over="ignore"):
        products = (scales * precision(operands.source().quantization.scale)).astype(np.float64)
    factors = products / operands.result.quantization.scale
    return Filters(weights, bias, np.broadcast_to(factors, outputs).copy())


def _slides(operands: Operands, taps: tuple[int, ...], dilated: bool) -> tuple[Slide, Slide]:
    shape = image_shape(operands.source().dimensions)
    padding = operands.choice("Padding", tflite.Padding)
    if padding not in ("SAME", "VALID"):
        raise Problem(f"The padding is {padding}, not SAME or VALID")

    def slide(axis: str, taps: int, size: int) -> Slide:
        dilation = operands.positive(f"Dilation{axis}Factor") if dilated else 1
        valid = Slide(taps, operands.positive(f"Stride{axis}"), dilation)
        return valid.padded_same(size) if padding == "SAME" else valid

    return slide("H", taps[0], shape.height), slide("W", taps[1], shape.width)


def _convolve(operands: Operands, filters: Filters) -> Value:
    rows, columns = _slides(operands, filters.weights.shape[1:3], dilated=True)
    source = operands.source()
    return layers.convolution(operands.builder, source, filters, rows, columns, operands.result)


def _conv(operands: Operands) -> Value:
    return _convolve(operands, _filters(operands, _weights(operands, 4)))


def _depthwise(operands: Operands) -> Value:
    weights = _weights(operands, 4)
    if len(weights) != 1:
        raise Problem(f"Depthwise weights have the shape {list(weights.shape)}")
    return _convolve(operands, _filters(operands, weights.transpose(3, 1, 2, 0).copy(), axis=3))


def _fully_connected(operands: Operands) -> Value:
    if operands.operator.options.get("WeightsFormat"):
        raise Problem("FULLY_CONNECTED has shuffled weights", "Export the default weights format.")
    weights = _weights(operands, 2)
    # TFLite Micro multiplies per-tensor scales in float32 here, and nowhere else.
    precision = np.float32 if len(operands.tensor(1).scales) == 1 else np.float64
    filters = _filters(operands, weights, precision=precision)
    value = layers.dense(operands.builder, operands.source(), filters, operands.result)
    return _as_declared(operands, value)


def _pool(kind: type[MaxPool | AveragePool], operands: Operands) -> Value:
    taps = operands.positive("FilterHeight"), operands.positive("FilterWidth")
    rows, columns = _slides(operands, taps, dilated=False)
    return layers.pool(operands.builder, kind, operands.source(), rows, columns, operands.result)


def _mean(operands: Operands) -> Value:
    source, axes = operands.source(), constant(operands.tensor(1), "axes", "int32")
    rank = len(source.dimensions)
    if axes.min() < -rank or axes.max() >= rank:
        raise Problem(f"MEAN names an axis that {list(source.dimensions)} lacks")
    over = np.unique(axes % rank).tolist()
    return _as_declared(operands, layers.mean(operands.builder, source, over, operands.result))


def _add(operands: Operands) -> Value:
    first, second = operands.source(0), operands.source(1)
    if second.dtype != first.dtype:
        raise dtype_problem(second.dtype)
    return layers.add(operands.builder, first, second, operands.result)


def _moved(operands: Operands) -> Value:
    """The source of an operator that copies bytes, whatever scale its output declares."""
    source = operands.source()
    if source.dtype != operands.output.dtype:
        raise Problem(f"{operands.operator.kind} turns {source.dtype} into {operands.output.dtype}")
    if source.dtype != "int8":
        return source
    return operands.builder.reinterpreted(source, operands.result.quantization)


def _pad(operands: Operands) -> Value:
    source, amounts = _moved(operands), constant(operands.tensor(1), "paddings", "int32", "int64")
    rank = len(source.dimensions)
    if amounts.shape != (rank, 2):
        raise Problem(f"PAD has {list(amounts.shape)} paddings for a tensor of rank {rank}")
    if rank not in (3, 4) or amounts[0].any() or amounts[-1].any():
        raise Problem(
            "PAD is supported on rows and columns only",
            "To add channels, use a 1x1 convolution.",
        )
    rows, *columns = ((before, after) for before, after in amounts[1:-1].tolist())
    if columns:
        return layers.pad(source, rows, columns[0])
    batch, steps, channels = source.dimensions
    upright = layers.reshape(operands.builder, source, (batch, steps, 1, channels))
    return _as_declared(operands, layers.pad(upright, rows, (0, 0)))


def _reshape(operands: Operands) -> Value:
    return _as_declared(operands, _moved(operands))


def _as_declared(operands: Operands, value: Value) -> Value:
    return layers.reshape(operands.builder, value, operands.output.dimensions)


def _softmax(operands: Operands) -> Value:
    beta = operands.operator.options.get("Beta", 0.0)
    return layers.softmax(operands.builder, operands.source(), beta, operands.result)


def _quantize(operands: Operands) -> Value:
    if operands.output.dtype == "float32":
        raise Problem("QUANTIZE has a float32 output")
    value = layers.requantize(operands.builder, operands.source(), operands.result)
    return replace(value, dtype=operands.output.dtype)


def _dequantize(operands: Operands) -> Value:
    return replace(operands.source(), dtype="float32")


CONVERTERS = {
    "ADD": Converter(_add),
    "AVERAGE_POOL_2D": Converter(partial(_pool, AveragePool)),
    "CONV_2D": Converter(_conv),
    "DEPTHWISE_CONV_2D": Converter(_depthwise),
    "DEQUANTIZE": Converter(_dequantize, EDGE_DTYPES),
    "FULLY_CONNECTED": Converter(_fully_connected),
    "MAX_POOL_2D": Converter(partial(_pool, MaxPool)),
    "MEAN": Converter(_mean),
    "PAD": Converter(_pad),
    "QUANTIZE": Converter(_quantize, EDGE_DTYPES),
    "RESHAPE": Converter(_reshape, EDGE_DTYPES),
    "SOFTMAX": Converter(_softmax),
}
