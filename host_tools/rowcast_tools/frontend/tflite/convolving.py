"""Converters for the operators that slide a window or hold weights."""

import math
from functools import partial
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from ...ir.ops import AveragePool, MaxPool
from ..int8 import layers, upsampling
from ..int8.builder import Value
from ..int8.layers import Filters, Slide
from ..layouts import Dimensions, image_shape
from ..problems import REQUANTIZE, Problem
from .operands import Converter, Int8Operands, Operands
from .tensors import constant, stored_values, weight_scales


def _weights(operands: Int8Operands, rank: int) -> NDArray[np.int16]:
    """Less their zero point."""
    tensor = operands.tensor(1)
    weights = stored_values(tensor, "weights", "int8", "uint8", "int4")
    if weights.ndim != rank:
        raise Problem(f"Weights have the shape {list(weights.shape)}, not rank {rank}")
    zeros, limits = np.unique(tensor.zero_points), np.iinfo(weights.dtype)
    if len(zeros) > 1 or not all(limits.min <= zero <= limits.max for zero in zeros):
        raise Problem(f"Weights lack a single zero point within {tensor.dtype}", REQUANTIZE)
    if zeros.any() and tensor.dtype != "uint8" and "CONV" in operands.operator.kind:
        raise Problem("The weights tensor has a zero point other than 0", REQUANTIZE)
    return np.asarray(weights.astype(np.int16) - zeros.sum(), np.int16)


def _filters(
    operands: Int8Operands,
    weights: NDArray[Any],
    axis: int = 0,
    precision: type[np.floating] = np.float64,
    source: int = 0,
    bias_place: int = 2,
) -> Filters:
    """`axis` holds the output channels in the file. Scales multiply in `precision`."""
    outputs = len(weights)
    # A bias's scale is implied, so its own scale and quantised axis play no part.
    tensor = operands.optional(bias_place)
    bias = constant(tensor, "bias", "int32").ravel() if tensor else np.zeros(outputs, np.int32)
    if len(bias) != outputs:
        raise Problem(f"A bias has {len(bias)} values for {outputs} channels")
    scales = weight_scales(operands.tensor(1), axis).astype(precision)
    with np.errstate(over="ignore"):
        products = scales * precision(operands.source(source).quantization.scale)
    factors = products.astype(np.float64) / operands.result.quantization.scale
    return Filters(weights, bias, np.broadcast_to(factors, outputs).copy())


def slides_of(
    operands: Operands, taps: tuple[int, ...], sizes: tuple[int, ...], dilated: bool
) -> tuple[Slide, Slide]:
    padding = operands.choice("Padding", tflite.Padding)
    if padding not in ("SAME", "VALID"):
        raise Problem(f"The padding is {padding}, not SAME or VALID")

    def slide(axis: str, taps: int, size: int) -> Slide:
        dilation = operands.positive(f"Dilation{axis}Factor") if dilated else 1
        valid = Slide(taps, operands.positive(f"Stride{axis}"), dilation)
        return valid.padded_same(size) if padding == "SAME" else valid

    return slide("H", taps[0], sizes[0]), slide("W", taps[1], sizes[1])


def _convolve(operands: Int8Operands, filters: Filters) -> Value:
    source = operands.source()
    sizes = image_shape(source.dimensions)
    rows, columns = slides_of(operands, filters.weights.shape[1:3], sizes, dilated=True)
    return layers.convolution(operands.builder, source, filters, rows, columns, operands.result)


def _conv(operands: Int8Operands) -> Value:
    return _convolve(operands, _filters(operands, _weights(operands, 4)))


def _depthwise(operands: Int8Operands) -> Value:
    weights = _weights(operands, 4)
    if len(weights) != 1:
        raise Problem(f"Depthwise weights have the shape {list(weights.shape)}")
    return _convolve(operands, _filters(operands, weights.transpose(3, 1, 2, 0).copy(), axis=3))


def _transposed(operands: Int8Operands) -> Value:
    filters = _filters(operands, _weights(operands, 4), source=2, bias_place=3)
    sizes = image_shape(tuple(operands.integers(0, "output shape")))[:2]
    slides = slides_of(operands, filters.weights.shape[1:3], sizes, dilated=False)
    rows, columns = (
        upsampling.Spread(slide.stride, slide.before, size)
        for slide, size in zip(slides, sizes, strict=True)
    )
    return upsampling.transposed_convolution(
        operands.builder, operands.source(2), filters, rows, columns, operands.result
    )


def _fully_connected(operands: Int8Operands) -> Value:
    if operands.option("WeightsFormat"):
        raise Problem("FULLY_CONNECTED has shuffled weights", "Export the default weights format.")
    weights, source = _weights(operands, 2), operands.source()
    # TFLite Micro multiplies per-tensor scales in float32 here, and nowhere else.
    precision = np.float32 if len(operands.tensor(1).scales) == 1 else np.float64
    filters = _filters(operands, weights, precision=precision)
    value = layers.dense(operands.builder, source, filters, operands.result)
    kept = (*source.dimensions[:-1], len(weights))
    return operands.reshaped(value, kept if operands.option("KeepNumDims") else value.dimensions)


def check_matrix(operands: Operands, source: Dimensions) -> None:
    tensor = operands.tensor(1)
    if (
        not tensor.data
        or min(len(tensor.dimensions), len(source)) < 2
        or math.prod(tensor.dimensions[:-2]) != 1
    ):
        raise Problem(
            "BATCH_MATMUL is supported only with one constant matrix on the right",
            "Export the model without attention layers.",
        )


def _batch_matmul(operands: Int8Operands) -> Value:
    source, tensor = operands.source(), operands.tensor(1)
    check_matrix(operands, source.dimensions)
    rank = len(tensor.dimensions)
    weights = _weights(operands, rank).reshape(tensor.dimensions[-2:])
    axis = rank - 1 - bool(operands.option("AdjY"))
    weights = weights.T if axis == rank - 1 else weights
    if operands.option("AdjX"):
        *batches, rows, columns = range(len(source.dimensions))
        source = source.transposed([*batches, columns, rows])
    filters = _filters(operands, weights, axis, np.float32)
    value = layers.dense(operands.builder, source, filters, operands.result)
    return operands.reshaped(value, (*source.dimensions[:-1], len(weights)))


def _pool(kind: type[MaxPool | AveragePool], operands: Int8Operands) -> Value:
    source = operands.source()
    taps = operands.positive("FilterHeight"), operands.positive("FilterWidth")
    rows, columns = slides_of(operands, taps, image_shape(source.dimensions), dilated=False)
    return layers.pool(operands.builder, kind, source, rows, columns, operands.result)


CONVERTERS = {
    "AVERAGE_POOL_2D": Converter(partial(_pool, AveragePool), "a pool"),
    "MAX_POOL_2D": Converter(partial(_pool, MaxPool), "a pool"),
    "CONV_2D": Converter(_conv, "a convolution", "Any stride, dilation and groups; also 1-D"),
    "DEPTHWISE_CONV_2D": Converter(_depthwise, "a convolution", "Any depth multiplier"),
    "FULLY_CONNECTED": Converter(_fully_connected, "a convolution", "Over one vector or many"),
    "BATCH_MATMUL": Converter(_batch_matmul, "a convolution", "With one constant matrix"),
    "TRANSPOSE_CONV": Converter(
        _transposed, "convolutions and a move", "One convolution per output phase", source=2
    ),
}
