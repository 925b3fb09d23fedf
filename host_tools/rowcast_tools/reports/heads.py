"""Tells from a bundle's outputs which known head they look like."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from rowcast.blazeface import layout_of

from ..ir.report import PortReport, Report

_STRIDES = (4, 8, 16, 32, 64)


class Head(NamedTuple):
    description: str
    decoder: str | None  # what to give --decode
    needs_anchors: bool = False

    @property
    def advice(self) -> str:
        if self.decoder is None:
            return f"The outputs look like {self.description}, for which no decoder is ready."
        anchors = " and the model's --anchors" * self.needs_anchors
        return f"The outputs look like {self.description}. Add --decode {self.decoder}{anchors}."


def known_head(report: Report) -> Head | None:
    """None for a classifier, and for whatever else shows no sign of finding objects."""
    taps = set(report.get("taps", {}).values()) - {0}
    ports = [port for index, port in enumerate(report["outputs"]) if index not in taps]
    if not report["frames"]["picture"]:
        return None
    height, width, _ = report["frames"]["picture"]
    shapes = [
        tuple(port["shape"][1:] if port["shape"][:1] == [1] else port["shape"]) for port in ports
    ]
    if layout_of(shapes, width, height)[1]:
        return Head("BlazeFace's", "blazeface")
    return _map_head(ports, width) or _list_head(shapes, width, height) or _points(ports, width)


def may_be_logits(port: PortReport) -> bool:
    is_vector = max(port["shape"], default=1) == math.prod(port["shape"]) > 1
    return is_vector and _limits(port)[0] < -1 and port["dtype"] not in ("int32", "int64")


def _holds_probabilities(port: PortReport) -> bool:
    low, high = _limits(port)
    return low > -0.01 and high < 1.01


def _limits(port: PortReport) -> tuple[float, float]:
    return (-128 - port["zero_point"]) * port["scale"], (127 - port["zero_point"]) * port["scale"]


def _side(port: PortReport, role: str) -> int:
    axis = port.get("axes", {}).get(role)
    return 1 if axis is None else port["shape"][axis]


def _map_head(ports: Sequence[PortReport], width: int) -> Head | None:
    if not all(_side(port, "rows") > 1 < _side(port, "columns") <= width // 4 for port in ports):
        return None
    if len(ports) == 1 and _holds_probabilities(ports[0]):
        return Head("a heat map, such as FOMO's", "centroids")
    depths = {math.prod(p["shape"]) // _side(p, "rows") // _side(p, "columns") for p in ports}
    depth = depths.pop()
    # An object's score is a logit that is far below zero in most cells.
    if depths or any(_limits(port)[0] > -4 for port in ports):
        return None
    if len(ports) == 1 and depth % 5 == 0 and depth >= 30:
        return Head("a YOLOv2 grid", "yolov2", True)
    if depth % 3 == 0 and depth >= 15:
        return Head("YOLO's grids", "yolov3 or yolov5", True)
    return None


def _list_head(shapes: Sequence[tuple[int, ...]], width: int, height: int) -> Head | None:
    if any(len(shape) != 2 for shape in shapes):
        return None
    if len(shapes) > 1:
        has_boxes = any(count > 4 == fields for count, fields in shapes)
        return Head("a detector's boxes and scores", None) if has_boxes else None
    cells = [-(-width // stride) * -(-height // stride) for stride in _STRIDES]
    totals = {sum(cells[first:stop]) for first in range(5) for stop in range(first + 2, 6)}
    rows, columns = shapes[0]
    if columns >= 5 and rows % 3 == 0 and rows // 3 in totals:
        return Head("YOLOv5's list of boxes", "yolov5")
    return Head("YOLOv8's list of boxes", "yolov8") if rows >= 5 and columns in totals else None


def _points(ports: Sequence[PortReport], width: int) -> Head | None:
    """Coordinates in pixels span much of the input, and lie mostly above zero, unlike logits."""
    if all(math.prod(port["shape"]) > 1 for port in ports):
        return None
    for port in ports:
        size, (low, high) = math.prod(port["shape"]), _limits(port)
        is_list = max(port["shape"], default=1) == size >= 10 and (size % 2 == 0 or size % 3 == 0)
        if is_list and high > max(width / 2, -low):
            return Head("a list of landmarks", "landmarks")
    return None
