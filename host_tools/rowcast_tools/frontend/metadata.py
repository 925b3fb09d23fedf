"""What a model's file, or the package around it, says of its labels and its pixels."""

from __future__ import annotations

import ast
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..ir.program import OwnPixels
from .limits import MAX_METADATA_BYTES

_LABEL_KEYS = ("names", "labels", "classes", "class_names", "id2label")
_ONNX_RANGES = {
    "nominalrange_0_255": (0, 255),
    "normalized_0_1": (0, 1),
    "normalized_1_1": (-1, 1),
}


class Metadata(NamedTuple):
    labels: Sequence[str] = ()
    pixels: OwnPixels | None = None
    labels_must_suit: bool = False  # Otherwise they are dropped if their number is wrong.

    def over(self, other: Metadata) -> Metadata:
        """Fills its gaps from the other."""
        return (self if self.labels else other)._replace(pixels=self.pixels or other.pixels)


def from_properties(properties: Mapping[str, Any]) -> Metadata:
    """Reads ONNX's own keys for pictures, and those that exporters such as Ultralytics write."""
    stated = {str(key).lower(): value for key, value in properties.items()}
    labels = next(filter(None, (_names(stated.get(key)) for key in _LABEL_KEYS)), [])
    pixel_range = _ONNX_RANGES.get(str(stated.get("image.nominalpixelrange")).lower())
    if str(stated.get("author")).lower() == "ultralytics":
        pixel_range = (0, 1)
    is_bgr = str(stated.get("image.bitmappixelformat")).lower() == "bgr8"
    return Metadata(labels, OwnPixels(pixel_range, is_bgr=is_bgr) if pixel_range else None)


def standardising(mean: Sequence[float], std: Sequence[float]) -> OwnPixels | None:
    """For a model that takes (pixel - mean) / std, with pixels of 0 to 255."""
    is_sound = mean and std and all(map(math.isfinite, (*mean, *std))) and min(std) > 0
    return OwnPixels((0, 255), tuple(mean), tuple(std)) if is_sound else None


def literal(text: str) -> Any:
    """The value of JSON or of a Python literal, or None. Nothing in the text is run."""
    for parse in (json.loads, ast.literal_eval) if len(text) <= MAX_METADATA_BYTES else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return None


def _names(value: Any) -> list[str]:
    value = literal(value) if isinstance(value, str) else value
    if isinstance(value, dict):
        by_number = {str(key): name for key, name in value.items()}
        value = [by_number.get(str(number)) for number in range(len(value))]
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return [name.encode(errors="replace").decode() for name in value]
    return []
