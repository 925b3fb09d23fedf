"""Converters for the operators that only move values."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from ...ir.ops.resize import ONE_PIXEL
from ..int8 import layers, movement, upsampling
from ..int8.builder import Constant, Value
from ..layouts import check_size, image_shape
from ..problems import Problem
from .indexing import PICKS, REARRANGEMENTS, reshaped_dimensions, splits
from .operands import Converter, Int8Operands, Operands
from .tensors import EDGE_DTYPES, activation_quantization

_MOVE = "a move"


def _moved(operands: Int8Operands, place: int = 0) -> Value:
    """The source of an operator that copies bytes, whatever scale its outputs declare."""
    source, outputs = operands.source(place), operands.operator.outputs
    for output in outputs:
        if source.dtype != output.dtype:
            raise Problem(f"{operands.operator.kind} turns {source.dtype} into {output.dtype}")
    if source.dtype not in ("int8", "uint8") or len(outputs) != 1:
        return source
    return operands.builder.reinterpreted(source, activation_quantization(outputs[0]))


def _reshape(operands: Int8Operands) -> Value:
    source = _moved(operands)
    dimensions = reshaped_dimensions(operands, source.dimensions)
    return layers.reshape(operands.builder, source, dimensions)


def _transpose(operands: Int8Operands) -> Value:
    source = _moved(operands)
    order = [operands.axis(each, source.dimensions) for each in operands.integers(1, "order")]
    return movement.transpose(source, order)


def _pick(operands: Int8Operands) -> Value:
    source, kind = _moved(operands), operands.operator.kind
    indices, dimensions = PICKS[kind](operands, source.dimensions)
    label = kind.lower().replace("_", " ")
    value = movement.take(operands.builder, source, indices, operands.name, label)
    return value if dimensions is None else operands.reshaped(value, dimensions)


def _rearrange(operands: Int8Operands) -> Value:
    source, kind = _moved(operands), operands.operator.kind
    with operands.suiting(source.dimensions):
        positions = REARRANGEMENTS[kind](operands, source.positions())
    return operands.builder.gather(operands.name, source, positions, kind.lower().replace("_", " "))


def _split(operands: Int8Operands) -> list[Value]:
    kind, builder, outputs = operands.operator.kind, operands.builder, operands.operator.outputs
    source = _moved(operands, int(kind == "SPLIT"))
    parts = []
    for output, (indices, dimensions) in zip(
        outputs, splits(operands, source.dimensions), strict=True
    ):
        part = movement.take(builder, source, indices, output.name or operands.default_name)
        if output.dtype != "float32":
            part = builder.reinterpreted(part, activation_quantization(output))
        parts.append(part if dimensions is None else layers.reshape(builder, part, dimensions))
    return parts


def _sources(operands: Int8Operands) -> list[Value]:
    found = [operands.operand(place) for place in range(len(operands.operator.inputs))]
    return [
        each
        if isinstance(each, Value)
        else movement.written_out(operands.builder, each, f"{operands.name}/constant")
        for each in found
    ]


def _concatenate(operands: Int8Operands) -> Value:
    sources = _sources(operands)
    axis = operands.axis(int(operands.option("Axis")), sources[0].dimensions)
    return movement.concatenate(operands.builder, sources, axis, operands.result)


def _pack(operands: Int8Operands) -> Value:
    sources, builder = _sources(operands), operands.builder
    axis = operands.axis(int(operands.option("Axis")), (*sources[0].dimensions, 1))
    raised = [
        layers.reshape(builder, each, (*each.dimensions[:axis], 1, *each.dimensions[axis:]))
        for each in sources
    ]
    return movement.concatenate(builder, raised, axis, operands.result)


def _pad(operands: Int8Operands) -> Value:
    source, fill = _moved(operands), None
    amounts = operands.paddings(1, len(source.dimensions))
    if operands.optional(2):
        given = operands.operand(2)
        if not isinstance(given, Constant) or given.values.size != 1:
            raise Problem("PADV2's value is not one constant", "Pad with a constant.")
        table = layers.requantizer(given.quantization, source.quantization).table
        fill = int(table[given.values.item() + 128])
    if len(amounts) != 3 or source.order or source.dimensions[0] != 1:
        return movement.pad(operands.builder, source, amounts, operands.name, fill)
    _, steps, channels = source.dimensions
    upright = layers.reshape(operands.builder, source, (1, steps, 1, channels))
    amounts.insert(2, (0, 0))
    padded = movement.pad(operands.builder, upright, amounts, operands.name, fill)
    return operands.reshaped(padded, (*padded.dimensions[:2], padded.dimensions[3]))


def nearest_positions(operands: Operands, size: int, count: int) -> NDArray[np.float64]:
    aligned = int(bool(operands.option("AlignCorners")))
    shrink = aligned * (count > 1)
    step = np.float32(size - shrink) / np.float32(count - shrink)
    centres = np.arange(count, dtype=np.float32) + np.float32(
        operands.option("HalfPixelCenters") / 2
    )
    return np.floor((centres * step).astype(np.float64) + aligned / 2)


def bilinear_positions(operands: Operands, size: int, count: int) -> NDArray[np.float64]:
    """The int8 kernel rounds its step, and the float one does not."""
    shrink = int(bool(operands.option("AlignCorners")) and count > 1)
    if operands.output.dtype == "float32":
        half = operands.option("HalfPixelCenters") / 2
        return (np.arange(count) + half) * (size - shrink) / (count - shrink) - half
    step = (ONE_PIXEL * (size - shrink) + (count - shrink) // 2) // (count - shrink)
    start = step // 2 - ONE_PIXEL // 2 if operands.option("HalfPixelCenters") else 0
    return (np.arange(count) * step + start) / ONE_PIXEL


def _resize(bilinear: bool, operands: Int8Operands) -> Value:
    source, counts = _moved(operands), operands.integers(1, "size", 2)
    sizes = image_shape(source.dimensions)[:2]
    check_size(tuple(counts))
    positions = bilinear_positions if bilinear else nearest_positions
    rows, columns = map(partial(positions, operands), sizes, counts)
    resize = upsampling.resize_bilinear if bilinear else upsampling.resize_nearest
    return resize(operands.builder, source, rows, columns, operands.name)


# Moves also take the floats before the first QUANTIZE and after a DEQUANTIZE.
_ANY = (*EDGE_DTYPES, "bool")
_INDICES_TOO = (*_ANY, "int32", "int64")
_RESIZE_NOTES = "Any size; aligned corners or half-pixel centres"
_NOTES = {
    "GATHER": "Constant indices",
    "GATHER_ND": "Constant indices",
    "STRIDED_SLICE": "Every mask; negative strides",
}

CONVERTERS = {
    **{
        kind: Converter(_reshape, "nothing, or a copy", "", _INDICES_TOO, _INDICES_TOO)
        for kind in ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
    },
    **{kind: Converter(_pick, _MOVE, _NOTES.get(kind, ""), _ANY, _ANY) for kind in PICKS},
    **{
        kind: Converter(_rearrange, _MOVE, _NOTES.get(kind, ""), _ANY, _ANY)
        for kind in REARRANGEMENTS
    },
    "TRANSPOSE": Converter(
        _transpose, "nothing, or a move", "Put off until an op needs the order", _ANY, _ANY
    ),
    "SPLIT": Converter(_split, _MOVE, "Any axis", source=1),
    "SPLIT_V": Converter(_split, _MOVE, "Any axis"),
    "UNPACK": Converter(_split, _MOVE, "Any axis"),
    "CONCATENATION": Converter(_concatenate, _MOVE, "Any axis; constants; unequal scales"),
    "PACK": Converter(_pack, _MOVE, "Any axis"),
    "PAD": Converter(
        _pad, "nothing, or a move", "Any axes; a window folds it in", EDGE_DTYPES, EDGE_DTYPES
    ),
    "PADV2": Converter(_pad, _MOVE, "Any axes"),
    "RESIZE_NEAREST_NEIGHBOR": Converter(
        partial(_resize, False), _MOVE, _RESIZE_NOTES, EDGE_DTYPES, EDGE_DTYPES
    ),
    "RESIZE_BILINEAR": Converter(partial(_resize, True), "a blend", _RESIZE_NOTES),
}
