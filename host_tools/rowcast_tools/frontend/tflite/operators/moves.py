"""Reads the operators that move, repeat or blend values."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ....ir.ops.resize import ONE_PIXEL
from ...floats.moves import Concatenate, Rearrange, Take, Transpose, resizing
from ...layouts import check_size, image_shape
from ..form import Form, Operator, T
from ..indexing import PICKS, REARRANGEMENTS, RESHAPES, Array, Picks, reshaped_dimensions, splits
from ..operands import Operands
from ..tensors import EDGE_DTYPES, INDEX_DTYPES


def _reshape(form: Form[T]) -> T:
    source = form.copied(form.source())
    return form.reshape(source, reshaped_dimensions(form, source.dimensions))


def _transpose(form: Form[T]) -> T:
    source = form.copied(form.source())
    order = (form.axis(each, source.dimensions) for each in form.integers(1, "order"))
    return form.apply(Transpose(tuple(order)), source)


def _taken(form: Form[T], source: T, picks: Picks, label: str) -> T:
    sizes = enumerate(source.dimensions)
    indices = [picks.indices.get(axis, np.arange(size)).ravel() for axis, size in sizes]
    value = form.apply(Take(indices, label), source)
    return value if picks.dimensions is None else form.as_output(value, picks.dimensions)


def _label(operands: Operands) -> str:
    return operands.kind.lower().replace("_", " ")


def _pick(form: Form[T]) -> T:
    source = form.copied(form.source())
    return _taken(form, source, PICKS[form.kind](form, source.dimensions), _label(form))


def _split(place: int, form: Form[T]) -> list[T]:
    source = form.source(place)
    parts = map(form.for_output, form.operator.outputs)
    return [
        part.copied(_taken(part, source, picks, "slice"))
        for part, picks in zip(parts, splits(form, source.dimensions), strict=True)
    ]


def _rearrange(form: Form[T]) -> T:
    source = form.copied(form.source())
    places = np.arange(math.prod(source.dimensions)).reshape(source.dimensions)
    return form.apply(Rearrange.of(REARRANGEMENTS[form.kind](form, places), _label(form)), source)


def _concatenate(form: Form[T]) -> T:
    sources = form.sources()
    axis = form.axis(int(form.option("Axis")), sources[0].dimensions)
    return form.apply(Concatenate(axis), *sources)


def _pack(form: Form[T]) -> T:
    sources = form.sources()
    axis = form.axis(int(form.option("Axis")), (*sources[0].dimensions, 1))
    parts = (form.reshape(s, (*s.dimensions[:axis], 1, *s.dimensions[axis:])) for s in sources)
    return form.apply(Concatenate(axis), *parts)


def _pad(form: Form[T]) -> T:
    source = form.copied(form.source())
    return form.pad(source, form.paddings(1, len(source.dimensions)), form.optional(2))


def _nearest_positions(operands: Operands, size: int, count: int) -> Array:
    """Where each of `count` result pixels lies among the `size` pixels of the source."""
    aligned, half = int(bool(operands.option("AlignCorners"))), operands.option("HalfPixelCenters")
    shrink = aligned * (count > 1)
    step = np.float32(size - shrink) / np.float32(count - shrink)
    centres = np.arange(count, dtype=np.float32) + np.float32(half / 2)
    return np.floor((centres * step).astype(np.float64) + aligned / 2)


def _bilinear_positions(operands: Operands, size: int, count: int) -> Array:
    """TFLite's int8 kernel rounds the step from pixel to pixel, and its float one does not."""
    shrink = int(bool(operands.option("AlignCorners")) and count > 1)
    half = operands.option("HalfPixelCenters") / 2
    if operands.output.dtype == "float32":
        return (np.arange(count) + half) * (size - shrink) / (count - shrink) - half
    step = (ONE_PIXEL * (size - shrink) + (count - shrink) // 2) // (count - shrink)
    start = step // 2 - ONE_PIXEL // 2 if half else 0
    return (np.arange(count) * step + start) / ONE_PIXEL


def _resize(positions: Callable[[Operands, int, int], Array], form: Form[T]) -> T:
    source, counts = form.copied(form.source()), form.integers(1, "size", 2)
    sizes = image_shape(source.dimensions)[:2]
    check_size(tuple(counts))
    rows, columns = map(partial(positions, form), sizes, counts)
    return form.apply(resizing(source.dimensions, rows, columns), source)


def _move(
    read: Callable[[Form[Any]], Any],
    runs_as: str = "a move",
    notes: str = "",
    dtypes: tuple[str, ...] = (*EDGE_DTYPES, "bool"),
) -> Operator:
    """A move also takes the floats before the first QUANTIZE, and those after a DEQUANTIZE."""
    return Operator(read, runs_as, notes, dtypes, dtypes)


_RESHAPE = _move(_reshape, "nothing, or a copy", dtypes=(*EDGE_DTYPES, "bool", *INDEX_DTYPES))
_RESIZE_NOTES = "Any size; aligned corners or half-pixel centres"

OPERATORS = {
    **dict.fromkeys(RESHAPES, _RESHAPE),
    **dict.fromkeys(PICKS, _move(_pick)),
    "GATHER": _move(_pick, notes="Constant indices"),
    "STRIDED_SLICE": _move(_pick, notes="Every mask; negative strides"),
    **dict.fromkeys(REARRANGEMENTS, _move(_rearrange)),
    "GATHER_ND": _move(_rearrange, notes="Constant indices"),
    "TRANSPOSE": _move(_transpose, "nothing, or a move", "Put off until an op needs the order"),
    "SPLIT": Operator(partial(_split, 1), "a move", "Any axis", source=1),
    **dict.fromkeys(("SPLIT_V", "UNPACK"), Operator(partial(_split, 0), "a move", "Any axis")),
    "CONCATENATION": Operator(_concatenate, "a move", "Any axis; constants; unequal scales"),
    "PACK": Operator(_pack, "a move", "Any axis"),
    "PAD": _move(_pad, "nothing, or a move", "Any axes; a window folds it in", EDGE_DTYPES),
    "PADV2": Operator(_pad, "a move", "Any axes"),
    "RESIZE_NEAREST_NEIGHBOR": _move(
        partial(_resize, _nearest_positions), notes=_RESIZE_NOTES, dtypes=EDGE_DTYPES
    ),
    "RESIZE_BILINEAR": Operator(partial(_resize, _bilinear_positions), "a blend", _RESIZE_NOTES),
}
