"""Reads the operators that slide a window or hold weights."""

import math
from functools import partial

import numpy as np
import tflite

from ...floats.moves import Transpose
from ...int8.layers import Slide
from ...int8.upsampling import Spread
from ...layouts import Dimensions, image_shape
from ...problems import Problem
from ..form import FileFilters, Form, Operator, T
from ..operands import Operands
from ..reader import FileTensor
from ..tensors import stored_values


def _weights(form: Form[T], rank: int) -> FileTensor:
    shape = stored_values(form.tensor(1), "weights", *form.weight_dtypes).shape
    if len(shape) != rank:
        raise Problem(f"Weights have the shape {list(shape)}, not rank {rank}")
    return form.tensor(1)


def _slides(
    operands: Operands, taps: Dimensions, image: Dimensions, dilated: bool = False
) -> tuple[Slide, Slide]:
    """How a window of `taps` moves down the rows, and along the columns."""
    height, width, _ = image_shape(image)
    padding = operands.choice("Padding", tflite.Padding)
    if padding not in ("SAME", "VALID"):
        raise Problem(f"The padding is {padding}, not SAME or VALID")

    def slide(axis: str, taps: int, size: int) -> Slide:
        dilation = operands.positive(f"Dilation{axis}Factor") if dilated else 1
        valid = Slide(taps, operands.positive(f"Stride{axis}"), dilation)
        return valid.padded_same(size) if padding == "SAME" else valid

    return slide("H", taps[0], height), slide("W", taps[1], width)


def _convolution(form: Form[T], depthwise: bool = False) -> T:
    weights, source = _weights(form, 4), form.source()
    if depthwise and weights.dimensions[0] != 1:
        raise Problem(f"Depthwise weights have the shape {list(weights.dimensions)}")
    filters = FileFilters(weights, form.optional(2), axis=3 if depthwise else 0)
    slides = _slides(form, weights.dimensions[1:3], source.dimensions, dilated=True)
    return form.convolution(source, filters, *slides)


def _transposed_convolution(form: Form[T]) -> T:
    weights, dimensions = _weights(form, 4), tuple(form.integers(0, "output shape"))
    rows, columns = (
        Spread(slide.stride, slide.before, dimensions[axis])
        for axis, slide in enumerate(_slides(form, weights.dimensions[1:3], dimensions), 1)
    )
    filters = FileFilters(weights, form.optional(3))
    return form.transposed_convolution(form.source(2), filters, rows, columns)


def _fully_connected(form: Form[T]) -> T:
    if form.option("WeightsFormat"):
        raise Problem("FULLY_CONNECTED has shuffled weights", "Export the default weights format.")
    weights, source = _weights(form, 2), form.source()
    # TFLite Micro multiplies in float32 here if the weights have one scale in all.
    precision = np.float32 if len(weights.scales) == 1 else np.float64
    filters = FileFilters(weights, form.optional(2), precision=precision)
    outputs, depth = weights.dimensions
    count = math.prod(source.dimensions) // depth
    outer = source.dimensions[:-1] if form.option("KeepNumDims") else (count,)
    return form.dense(source, filters, (*outer, outputs))


def _batch_matmul(form: Form[T]) -> T:
    source, matrix = form.source(), form.tensor(1)
    rank = len(matrix.dimensions)
    is_one_matrix = rank >= 2 and math.prod(matrix.dimensions[:-2]) == 1
    if not (matrix.data and is_one_matrix and len(source.dimensions) >= 2):
        raise Problem(
            "BATCH_MATMUL is supported only with one constant matrix on the right",
            "Export the model without attention layers.",
        )
    if form.option("AdjX"):
        *batches, rows, columns = range(len(source.dimensions))
        source = form.apply(Transpose((*batches, columns, rows)), source)
    axis = rank - 2 if form.option("AdjY") else rank - 1
    filters = FileFilters(matrix, None, axis, np.float32)
    return form.dense(source, filters, (*source.dimensions[:-1], matrix.dimensions[axis]))


def _pool(kind: str, form: Form[T]) -> T:
    source, taps = form.source(), (form.positive("FilterHeight"), form.positive("FilterWidth"))
    return form.pool(kind, source, *_slides(form, taps, source.dimensions))


OPERATORS = {
    "AVERAGE_POOL_2D": Operator(partial(_pool, "mean"), "a pool"),
    "MAX_POOL_2D": Operator(partial(_pool, "max"), "a pool"),
    "CONV_2D": Operator(_convolution, "a convolution", "Any stride, dilation and groups; also 1-D"),
    "DEPTHWISE_CONV_2D": Operator(
        partial(_convolution, depthwise=True), "a convolution", "Any depth multiplier"
    ),
    "FULLY_CONNECTED": Operator(_fully_connected, "a convolution", "Over one vector or many"),
    "BATCH_MATMUL": Operator(_batch_matmul, "a convolution", "With one constant matrix"),
    "TRANSPOSE_CONV": Operator(
        _transposed_convolution,
        "convolutions and a move",
        "One convolution per output phase",
        source=2,
    ),
}
