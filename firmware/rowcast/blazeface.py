"""Boxes and key points from MediaPipe's detectors: BlazeFace, and BlazePalm likewise."""

from __future__ import annotations

from typing import Any

from .answers import Output, found_in, logit, reaching, sigmoid, view_of
from .network import Error
from .points import Marked, Points
from .suppression import edges, survivors

# MediaPipe's ways to lay out anchors: for each grid, a cell's side in pixels and its anchors.
_LAYOUTS = (((8, 2), (16, 6)), ((16, 2), (32, 6)), ((4, 1),), ((8, 2), (16, 2), (32, 6)))


def faces(net: Any, threshold: float = 0.5, overlap: float = 0.3, limit: int = 64) -> list[Marked]:
    """Best first. A box goes if its IoU with a better one is above `overlap`."""
    width, height = view_of(net)[:2]
    outputs = [Output(net, index) for index in range(len(net.outputs))]
    pairs, grids = layout_of([each.shape for each in outputs], width, height)
    if not grids:
        raise Error("the outputs are not a score, and a box with points, for MediaPipe's anchors")

    def candidates() -> Any:
        first = 0
        for score_index, box_index in pairs:
            scores, output = outputs[score_index], outputs[box_index]
            logits, values, fields = scores.values(), output.values(), output.shape[1]
            for at in reaching(logits, 0, scores.size, 1, scores.level(logit(threshold))):
                x, y = _anchor(grids, first + at)
                dx, dy, across, down = [output.real(values[at * fields + i]) for i in range(4)]
                if across > 0 and down > 0:
                    box = edges(x + dx / width, y + dy / height, across / width, down / height)
                    yield sigmoid(scores.real(logits[at])), 0, box, output, at, first + at
            first += scores.size

    found = []
    for score, _, box, output, at, anchor in survivors(candidates, overlap, limit):
        x, y = _anchor(grids, anchor)
        stored = output.values()[at * output.shape[1] + 4 : (at + 1) * output.shape[1]]
        points = Points(net, output, stored, 2, (x * width, y * height))
        found.append(Marked(*found_in(net, 0, score, box), points=points))
    return found


def layout_of(shapes: Any, width: int, height: int) -> tuple[Any, Any]:
    """Pairs the outputs of scores and of boxes, and finds the grids that have so many anchors.

    Each grid is its columns, its rows and a cell's anchors. There are none for another head.
    """
    lists = [(shape, index) for index, shape in enumerate(shapes) if len(shape) == 2]
    lists.sort(reverse=True)  # The finest grid comes first.
    pairs = [
        (score_index, box_index)
        for scores, score_index in lists
        for (count, fields), box_index in lists
        if scores == (count, 1) and fields > 4 and not fields & 1
    ]
    total = sum(shapes[index][0] for index, _ in pairs)
    for layout in _LAYOUTS:
        grids = [(-(-width // side), -(-height // side), count) for side, count in layout]
        if total == sum(columns * rows * count for columns, rows, count in grids):
            return pairs, grids
    return pairs, None


def _anchor(grids: Any, number: int) -> Any:
    """Its middle, in fractions of the input."""
    for columns, rows, count in grids:
        cell = number // count
        if cell < columns * rows:
            return (cell % columns + 0.5) / columns, (cell // columns + 0.5) / rows
        number -= columns * rows * count
