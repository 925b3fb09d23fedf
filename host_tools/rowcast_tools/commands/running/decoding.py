"""Reads answers from a result on the host, with the very decoders that a board uses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import rowcast
from rowcast.answers import Found
from rowcast.classes import top_k
from rowcast.detections import boxes
from rowcast.heat_maps import centroids
from rowcast.opening import describe

from ...errors import RowcastError
from ...options.numbers import parse_numbers
from .results import Result

Anchors = Sequence[Sequence[tuple[float, float]]]


class _Finished(rowcast.Network):
    """A network as it stands after a frame, wherever that frame ran."""

    def __init__(self, result: Result) -> None:
        describe(self, result.bundle.manifest)
        self._values = result.stored
        self.labels = "".join(f"{label}\n" for label in result.bundle.labels).encode()

    def stored(self, index: int) -> Any:
        return self._values[index]


def best_classes(result: Result, count: int = 5) -> list[tuple[str | int, float]]:
    """The first output's best labels and their scores, best first."""
    return top_k(_Finished(result), count)


def find_objects(
    result: Result,
    kind: str,
    threshold: float | None = None,
    overlap: float = 0.45,
    anchors: str | Anchors | None = None,
    channels_first: bool | None = None,
    background: int | str | None = "auto",
) -> list[Found]:
    """Best first, in the frame's pixels. `kind` is centroids, yolov3, yolov5 or yolov8.

    The threshold is by default the decoder's own, and the layout the one in the bundle.
    `background` is the channel of a heat map that is no class. By default the model decides.
    """
    settings: dict[str, Any] = {"channels_first": channels_first}
    if threshold is not None:
        if not math.isfinite(threshold):
            raise RowcastError(f"--threshold cannot be {threshold}. Give a score, such as 0.5.")
        settings["threshold"] = threshold
    try:
        if kind == "centroids":
            return centroids(_Finished(result), background=background, **settings)
        return boxes(_Finished(result), kind, _sizes(anchors), overlap=overlap, **settings)
    except rowcast.Error as error:
        raise RowcastError(f"Cannot decode as {kind}: {error}.") from None


def _sizes(anchors: str | Anchors | None) -> Anchors | None:
    if not isinstance(anchors, str):
        return anchors
    example = "10,14,23,27/81,82,135,169: widths and heights, with a / between outputs"
    outputs = [
        parse_numbers(each, "--anchors", range(2, 64, 2), example) for each in anchors.split("/")
    ]
    if min(map(min, outputs)) <= 0:
        raise RowcastError(f"--anchors must all be above zero. Write them like {example}.")
    return [list(zip(sizes[::2], sizes[1::2], strict=True)) for sizes in outputs]
