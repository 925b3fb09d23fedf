"""Computes on the host whatever does not depend on the input's values."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..floats.steps import UNBOUNDED
from ..layouts import Dimensions, check_size
from .indexing import PICKS, REARRANGEMENTS, RESHAPES, Array, reshaped_dimensions
from .operands import Operands
from .reader import FileOperator, FileTensor
from .real_functions import PER_VALUE, function_of
from .tensors import QUANTIZED_DTYPES, real_values, scales_and_zero_points, stored_values

_DTYPES = ("int32", "int64", "int8", "uint8", "int16", "float32", "float16", "bool")


def _pick(operands: Operands, values: Array) -> Array:
    indices, dimensions = PICKS[operands.kind](operands, values.shape)
    for axis, picks in indices.items():
        values = values.take(picks, axis)
    return values if dimensions is None else values.reshape(dimensions)


def _reshape(operands: Operands, values: Array) -> Array:
    return values.reshape(reshaped_dimensions(operands, values.shape))


# These keep their first operand's stored values, whatever its quantisation.
_MOVES: dict[str, Callable[[Operands, Array], Array]] = {
    **dict.fromkeys(PICKS, _pick),
    **REARRANGEMENTS,
    **dict.fromkeys(RESHAPES, _reshape),
    "DENSIFY": lambda operands, values: values,
    "TRANSPOSE": lambda operands, values: values.transpose(operands.integers(1, "order")),
}


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda operands, values, axes: function(
        values, tuple(axes.ravel()), keepdims=bool(operands.option("KeepDims"))
    )


def _fill(operands: Operands, dimensions: Array, value: Array) -> Array:
    check_size(tuple(dimensions.tolist()))
    return np.full(dimensions, value)


def _range(operands: Operands, start: Array, stop: Array, step: Array) -> Array:
    check_size((int(np.ceil((stop.item() - start.item()) / step.item())),))
    return np.arange(start.item(), stop.item(), step.item())


def _per_value(operands: Operands, *values: Array) -> Any:
    check_size(np.broadcast_shapes(*(each.shape for each in values)))
    return function_of(operands)(*values)


def _axis(operands: Operands) -> int:
    return int(operands.option("Axis"))


# These take the real values of all their operands.
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(PER_VALUE, _per_value),
    **dict.fromkeys(("CAST", "QUANTIZE", "DEQUANTIZE"), lambda _, values: values),
    "BROADCAST_ARGS": lambda _, first, second: np.broadcast_shapes(first, second),
    "CONCATENATION": lambda operands, *parts: np.concatenate(parts, _axis(operands)),
    "FILL": _fill,
    "PACK": lambda operands, *parts: np.stack(parts, _axis(operands)),
    "RANGE": _range,
    "REDUCE_MAX": _reduction(np.max),
    "REDUCE_PROD": _reduction(np.prod),
    "SUM": _reduction(np.sum),
    "UNPACK": lambda operands, values: np.moveaxis(values, _axis(operands), 0),
}
_OF_DIMENSIONS: dict[str, Callable[[Dimensions], Any]] = {
    "RANK": len,
    "SHAPE": list,
    "ZEROS_LIKE": np.zeros,
}
FOLDED = sorted({*_MOVES, *_ARITHMETIC, *_OF_DIMENSIONS})


def is_constant(operator: FileOperator) -> bool:
    if operator.is_custom or operator.kind not in FOLDED:
        return False
    return operator.kind in _OF_DIMENSIONS or all(each and each.data for each in operator.inputs)


def fold(operands: Operands, dimensions_of: Callable[[FileTensor], Dimensions]) -> list[FileTensor]:
    """The outputs of an operator that `is_constant`, with their data."""
    kind, first = operands.kind, operands.tensor(0)
    with operands.suiting(first.dimensions), np.errstate(all="ignore"):
        if kind in _MOVES:
            moved = _MOVES[kind](operands, stored_values(first, "constant", *_DTYPES))
            return [_filled(operands.output, moved)]
        if kind in _OF_DIMENSIONS:
            results = _OF_DIMENSIONS[kind](dimensions_of(first))
        else:
            reals = (real_values(each, *_DTYPES) for each in operands.tensors)
            results = _ARITHMETIC[kind](operands, *reals)
            if operands.bounds != UNBOUNDED:
                results = np.clip(results, *operands.bounds)
        outputs = operands.operator.outputs
        return [
            _filled(output, _stored(output, np.asarray(values)))
            for output, values in zip(
                outputs, results if kind == "UNPACK" else [results], strict=True
            )
        ]


def _stored(tensor: FileTensor, reals: Array) -> Array:
    if tensor.dtype not in QUANTIZED_DTYPES or not len(tensor.scales):
        return reals
    scales, zero_points = scales_and_zero_points(tensor, reals.ndim)
    levels = np.sign(reals) * np.floor(np.abs(reals.astype(np.float32) / scales) + 0.5)
    limits = np.iinfo(tensor.dtype)
    return np.asarray(np.clip(np.nan_to_num(levels) + zero_points, limits.min, limits.max))


def _filled(tensor: FileTensor, values: Array) -> FileTensor:
    check_size(values.shape)
    data = values.astype(np.dtype(tensor.dtype).newbyteorder("<")).tobytes()
    return replace(tensor, dimensions=values.shape, data=memoryview(data), sparsity=None)
