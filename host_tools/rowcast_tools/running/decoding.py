"""Reads answers from a result on the host, with the very decoders that a board uses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import rowcast
from rowcast.answers import Found
from rowcast.classes import top_k
from rowcast.detections import boxes
from rowcast.heat_maps import centroids

from ..camera.numbers import parse_numbers
from ..errors import RowcastError
from ..packing.container import BundleFile
from .results import Result

Anchors = Sequence[Sequence[tuple[float, float]]]


@dataclass(frozen=True)
class Decoder:
    """`kind` is centroids, yolov3, yolov5 or yolov8. A threshold of None is the decoder's own."""

    kind: str
    threshold: float | None = None
    overlap: float = 0.45
    anchors: str | Anchors | None = None
    channels_first: bool = False


class _Finished(rowcast.Network):
    """A network as it stands after a frame, wherever that frame ran."""

    def __init__(self, bundle: BundleFile, result: Result) -> None:
        self._outputs, self._values = bundle.manifest["outputs"], result.stored
        self._labels = "".join(f"{label}\n" for label in bundle.labels).encode()
        self.view = bundle.manifest.get("view")

    def _stored(self, index: int) -> Any:
        return self._values[index]


def best_classes(bundle: BundleFile, result: Result, count: int) -> list[tuple[str | int, float]]:
    return top_k(_Finished(bundle, result), count)


def find_objects(bundle: BundleFile, result: Result, decoder: Decoder) -> list[Found]:
    """Best first, in the frame's pixels."""
    net = _Finished(bundle, result)
    settings: dict[str, Any] = {"channels_first": decoder.channels_first}
    if decoder.threshold is not None:
        settings["threshold"] = decoder.threshold
    try:
        if decoder.kind == "centroids":
            return centroids(net, **settings)
        return boxes(net, decoder.kind, _anchors(decoder), overlap=decoder.overlap, **settings)
    except rowcast.Error as error:
        raise RowcastError(f"Cannot decode as {decoder.kind}: {error}.") from None


def _anchors(decoder: Decoder) -> Anchors | None:
    if not isinstance(decoder.anchors, str):
        return decoder.anchors
    example = "10,14,23,27/81,82,135,169: widths and heights, with a / between outputs"
    outputs = (
        parse_numbers(each, "--anchors", range(2, 64, 2), example)
        for each in decoder.anchors.split("/")
    )
    return [list(zip(sizes[::2], sizes[1::2], strict=True)) for sizes in outputs]
