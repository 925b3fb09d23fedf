"""Checks a file's tensors, and reads their quantisation and constant values."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...ir.tensors import STORED_OFFSET
from ..int8.builder import Quantization
from ..int8.values import TRUTH
from ..problems import REQUANTIZE, Problem
from .reader import FileTensor

QUANTIZED_DTYPES = ("int8", "uint8")
EDGE_DTYPES = (*QUANTIZED_DTYPES, "float32")
INDEX_DTYPES = ("int32", "int64")
_FULL_INT8 = (
    "Convert it with full int8 quantisation: set the converter's representative_dataset, "
    "and set target_spec.supported_ops to [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]."
)
# A model with this problem goes to the importer for float models.
IN_FLOATS = Problem("A layer computes in floats", _FULL_INT8)
ON_INDICES = Problem("An op computes on int32 or int64 values", "End the model before it.")


def check_tensor(tensor: FileTensor) -> None:
    if tensor.is_variable:
        raise Problem(
            "A variable tensor is used outside the LSTM or SVDF that owns it",
            "Keep that state in a resource variable, such as a tf.Variable.",
        )
    if tensor.has_unknown_quantization:
        raise Problem("A tensor has quantisation fields that Rowcast does not know", REQUANTIZE)


def dtype_problem(dtype: str) -> Problem:
    if dtype.startswith("float"):
        return IN_FLOATS
    if dtype in INDEX_DTYPES:
        return ON_INDICES
    if dtype == "int16":
        return Problem("This is a 16-bit model", _FULL_INT8)
    return Problem(f"An activation is {dtype}, not int8", _FULL_INT8)


def activation_quantization(tensor: FileTensor) -> Quantization:
    """The scale and zero point of the int8 values that hold an activation."""
    check_tensor(tensor)
    if tensor.dtype == "bool":
        return TRUTH
    if tensor.dtype not in EDGE_DTYPES:
        raise dtype_problem(tensor.dtype)
    if min(tensor.dimensions, default=1) < 1:
        raise Problem(f"A tensor has the shape {list(tensor.dimensions)}")
    if tensor.dtype == "float32":
        return Quantization()
    if len(tensor.scales) != 1 or len(tensor.zero_points) != 1:
        raise Problem("An activation lacks a single scale and zero point", REQUANTIZE)
    scale, zero_point = float(tensor.scales[0]), int(tensor.zero_points[0])
    if not 0 < scale < math.inf:
        raise Problem(f"An activation has a scale of {scale}", REQUANTIZE)
    held = zero_point - STORED_OFFSET * (tensor.dtype == "uint8")
    if not -128 <= held <= 127:
        raise Problem(f"A zero point of {zero_point} is outside {tensor.dtype}", REQUANTIZE)
    return Quantization(scale, held)


def stored_values(tensor: FileTensor, role: str, *dtypes: str) -> NDArray[Any]:
    """A constant's values as the file stores them. Int4 values come as int8."""
    check_tensor(tensor)
    if not tensor.data:
        raise Problem(
            f"The {role} tensor is computed, not constant",
            "Export the model with fixed shapes and frozen weights.",
        )
    if tensor.dtype not in dtypes:
        raise Problem(f"The {role} tensor is {tensor.dtype}, not {dtypes[0]}", _FULL_INT8)
    is_packed, dimensions = tensor.dtype == "int4", tensor.dimensions
    dtype, count = np.dtype("int8" if is_packed else tensor.dtype), math.prod(dimensions)
    if tensor.sparsity and not is_packed:
        try:
            return tensor.sparsity.filled(
                np.frombuffer(tensor.data, dtype.newbyteorder("<")), dimensions
            )
        except (ValueError, IndexError):
            raise Problem(f"The {role} tensor's sparse indices do not suit its values") from None
    size = (count + 1) // 2 if is_packed else count * dtype.itemsize
    if min(dimensions, default=1) < 1 or len(tensor.data) != size:
        raise Problem(f"The {role} tensor has {len(tensor.data)} bytes for {list(dimensions)}")
    values = np.frombuffer(tensor.data, dtype.newbyteorder("<"))
    if is_packed:
        values = (np.stack([values << 4, values], axis=1) >> 4).ravel()[:count]
    return values.reshape(dimensions)


def constant(tensor: FileTensor, role: str, *dtypes: str) -> NDArray[Any]:
    values = stored_values(tensor, role, *dtypes)
    if tensor.zero_points.any():
        raise Problem(f"The {role} tensor has a zero point other than 0", REQUANTIZE)
    return values


def real_values(tensor: FileTensor, *dtypes: str) -> NDArray[Any]:
    values = stored_values(tensor, "constant", *dtypes)
    if tensor.dtype not in QUANTIZED_DTYPES or not len(tensor.scales):
        return values
    scales, zero_points = scales_and_zero_points(tensor, values.ndim)
    return np.asarray((values - zero_points) * scales, np.float32)


def scales_and_zero_points(
    tensor: FileTensor, rank: int
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """A constant's scales and zero points, shaped to broadcast over it."""
    shape = [-1 if axis == tensor.quantized_axis else 1 for axis in range(rank)]
    scales = weight_scales(tensor, tensor.quantized_axis).reshape(shape)
    if len(tensor.zero_points) != scales.size:
        raise Problem("A constant lacks a zero point for each scale", REQUANTIZE)
    if (tensor.zero_points.astype(tensor.dtype) != tensor.zero_points).any():
        raise Problem("A constant has a zero point outside its type's range", REQUANTIZE)
    return scales, tensor.zero_points.reshape(scales.shape)


def weight_scales(tensor: FileTensor, axis: int) -> NDArray[np.float32]:
    """One scale in all, or one for each output channel, which lie along `axis`."""
    scales = tensor.scales
    if len(scales) != 1 and (tensor.quantized_axis, len(scales)) != (axis, tensor.dimensions[axis]):
        raise Problem("Weights lack one scale in all, or one per output channel", REQUANTIZE)
    if not (np.isfinite(scales).all() and scales.min() >= 0):
        raise Problem("A weight scale is negative or not finite", REQUANTIZE)
    return scales
