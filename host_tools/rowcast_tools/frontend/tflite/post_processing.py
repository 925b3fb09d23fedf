"""Takes SSD's post-processing op off the end of a model, and keeps its settings for the decoder."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from flatbuffers import flexbuffers
from numpy.typing import NDArray

from ...ir.heads import Decoder
from ..problems import Problem
from .reader import FileModel, FileOperator
from .tensors import real_values

_KIND = "TFLite_Detection_PostProcess"
_SCALES = {"y_scale": 10, "x_scale": 10, "h_scale": 5, "w_scale": 5}
# Exporters set the op's threshold to nearly zero, and leave the choice to the application.
_LEAST_THRESHOLD = 0.25
_SAME = 1e-6  # Anchors that were worked out in floats differ by this much from cell to cell.
_EXPORT_AGAIN = "Export the model again, or end it before that op with --output-tensor."

_Grid = tuple[list[float], list[float], list[list[float]]]


def without_post_processing(model: FileModel) -> FileModel:
    """The outputs become the op's first two inputs: the boxes' offsets, and the scores."""
    operator = next((each for each in model.operators if each.kind == _KIND), None)
    if operator is None or len(operator.inputs) != 3 or set(model.outputs) - set(operator.outputs):
        return model
    offsets, scores, anchors = operator.inputs
    if not (offsets and scores and anchors and operator.outputs):
        raise Problem(f"{_KIND} lacks one of its tensors", _EXPORT_AGAIN)
    places = real_values(anchors, "float32", "uint8", "int8")
    if places.shape[1:] != (4,) or not places.size or not np.isfinite(places).all():
        raise Problem(f"{_KIND} has anchors that are not lists of four numbers", _EXPORT_AGAIN)
    options, columns = _options(operator), (1, *scores.dimensions)[-1]
    first_class = columns - int(options.get("num_classes", max(1, columns - 1)))
    scales = [options.get(name, usual) for name, usual in _SCALES.items()]
    if first_class not in (0, 1) or min(scales) <= 0:
        raise Problem(f"{_KIND} has options that do not suit its inputs", _EXPORT_AGAIN)
    room = math.prod(operator.outputs[0].dimensions) // 4
    settings = {
        "grids": list(_grids(places.astype(np.float64).round(7))),
        "scales": scales,
        "first_class": first_class,
        "by_class": bool(options.get("use_regular_nms")),
        "threshold": max(options.get("nms_score_threshold", 0), _LEAST_THRESHOLD),
        "overlap": options.get("nms_iou_threshold", 0.6),
        "limit": int(options.get("max_detections", room or 10)),
    }
    operators = tuple(each for each in model.operators if each is not operator)
    decoder = Decoder("ssd", settings)
    return replace(model, operators=operators, outputs=(offsets, scores), decoder=decoder)


def _options(operator: FileOperator) -> Mapping[str, float]:
    if not operator.custom_options:
        return {}
    try:
        options = flexbuffers.GetRoot(operator.custom_options).AsMap
        # A nested value is never read, since a damaged one may have no end.
        values = {key.AsKey: options[key.AsKey] for key in options.Keys}
        numbers = {key: float(each.Value) for key, each in values.items() if _is_number(each)}
    except (struct.error, ValueError, TypeError, LookupError, OverflowError) as error:
        raise Problem(f"The options of {_KIND} are damaged", _EXPORT_AGAIN) from error
    if not all(map(math.isfinite, numbers.values())):
        raise Problem(f"The options of {_KIND} are damaged", _EXPORT_AGAIN)
    return numbers


def _is_number(value: flexbuffers.Ref) -> bool:
    return bool(value.IsNumeric or value.IsBool)


def _grids(anchors: NDArray[np.float64]) -> Iterator[_Grid]:
    """Thousands of anchors would not fit in a board's heap, but the few grids that they form do.

    An anchor that follows no pattern becomes a grid of one.
    """
    while len(anchors):
        cells = _split(anchors, _run(anchors[:, :2]))
        rows = _split(cells, min(_run(cells[:, :, 0]), _run(cells[:, :, 2:]), _whole(cells, 1)))
        grid = rows[: min(_run(rows[..., 1:]), _whole(rows, 0))]
        yield grid[:, 0, 0, 0].tolist(), grid[0, :, 0, 1].tolist(), grid[0, 0, :, 2:].tolist()
        anchors = anchors[grid.size // 4 :]


def _split(items: NDArray[np.float64], size: int) -> NDArray[np.float64]:
    return items[: len(items) // size * size].reshape(-1, size, *items.shape[1:])


def _run(items: NDArray[np.float64]) -> int:
    """How many items at the start are the same as the first."""
    return _leading(np.abs(items - items[0]))


def _whole(groups: NDArray[np.float64], field: int) -> int:
    """How many groups at the start have one value of that field in all their anchors."""
    values = groups[..., field].reshape(len(groups), -1)
    return _leading(np.abs(values - values[:, :1]))


def _leading(differences: NDArray[np.float64]) -> int:
    differs = differences.reshape(len(differences), -1).max(1) > _SAME
    return max(1, int(differs.argmax())) if differs.any() else len(differs)
