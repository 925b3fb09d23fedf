"""Boxes from YOLO-style heads, with non-maximum suppression."""

from __future__ import annotations

import math
from typing import Any

from .answers import Found, Output, best_under, find, found_at, keep_best, view_of
from .network import Error

HEADS = ("yolov3", "yolov5", "yolov8")
_BATCH = 64  # the candidates that one pass over the outputs sorts


def boxes(
    net: Any,
    head: str,
    anchors: Any = None,
    threshold: float = 0.25,
    overlap: float = 0.45,
    limit: int = 64,
    channels_first: bool | None = None,
) -> list[Found]:
    """Best first. A box goes if its IoU with a better one of its class is above `overlap`.

    `anchors` lists, for each output, its anchors' (width, height) in the model's pixels. Without
    them, output 0 lists boxes that the model has decoded. At most `limit` are returned.
    """
    if head not in HEADS or (head == "yolov3" and not anchors) or (head == "yolov8" and anchors):
        raise Error("the head is yolov3 with anchors, yolov5 with or without, or yolov8 without")
    kept: list[Any] = []
    last: Any = None
    # There may be too many candidates to hold, so each pass takes the best that are left.
    while len(kept) < limit:
        batch: list[Any] = []
        for serial, entry in enumerate(_candidates(net, head, anchors, threshold, channels_first)):
            entry += (serial,)
            if (last is None or entry < last) and not _is_suppressed(entry, kept, overlap):
                batch.append(entry)
                if len(batch) > 2 * _BATCH:
                    keep_best(batch, _BATCH)
        keep_best(batch, _BATCH)
        for last in batch:
            if len(kept) < limit and not _is_suppressed(last, kept, overlap):
                kept.append(last)
        if len(batch) < _BATCH:
            break
    return [_found(net, *entry[:3]) for entry in kept]


def _candidates(
    net: Any, head: str, anchors: Any, threshold: float, channels_first: bool | None
) -> Any:
    """Yields the score, the class and the box of each candidate."""
    for index, sizes in enumerate(anchors or [None]):
        if sizes:
            yield from _from_grid(net, index, sizes, head == "yolov5", threshold, channels_first)
        else:
            yield from _from_list(net, head == "yolov5", threshold)


def _is_suppressed(entry: Any, kept: list[Any], overlap: float) -> bool:
    _, number, box, _ = entry
    return any(other == number and _overlap(place, box) > overlap for _, other, place, _ in kept)


def _found(net: Any, score: float, number: int, box: Any) -> Found:
    box = [min(1, max(0, edge)) for edge in box]
    return found_at(net, number, score, (box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box)


def _overlap(one: Any, other: Any) -> float:
    width = min(one[2], other[2]) - max(one[0], other[0])
    height = min(one[3], other[3]) - max(one[1], other[1])
    if width <= 0 or height <= 0:
        return 0
    areas = (one[2] - one[0]) * (one[3] - one[1]) + (other[2] - other[0]) * (other[3] - other[1])
    return float(width * height / (areas - width * height))


def _edges(x: float, y: float, width: float, height: float) -> tuple[float, ...]:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _exp(value: float) -> float:
    return math.exp(min(value, 20))  # a board's floats have 32 bits


def _sigmoid(value: float) -> float:
    return 1 / (1 + _exp(-value))


def _reaching(values: Any, position: int, stop: int, step: int, level: int) -> Any:
    while True:
        position = find(values, position, stop, step, level)
        if position >= stop:
            return
        yield position
        position += step


def _cells_reaching(
    values: Any, start: int, rows: int, columns: int, row_step: int, step: int, level: int
) -> Any:
    if row_step == columns * step:  # one scan is quicker than one for each row
        rows, columns = 1, rows * columns
    for first in range(start, start + rows * row_step, row_step):
        yield from _reaching(values, first, first + columns * step, step, level)


def _best_class(values: Any, first: int, classes: int, step: int) -> int:
    return int(best_under(values, first, first + classes * step, step, 256) - first) // step


def _from_grid(
    net: Any, index: int, anchors: Any, squared: bool, threshold: float, channels_first: bool | None
) -> Any:
    """For each anchor, a cell holds the logits of x, y, width, height, object and each class."""
    output = Output(net, index)
    values = net.stored(index)
    if len(output.shape) == 4 and not output.recorded:  # as YOLOv5 has it: a map for each anchor
        count, rows, columns, fields = output.shape
        cell_step, step, anchor_step, channels = fields, 1, rows * columns * fields, count * fields
        row_step = columns * fields
    else:
        rows, columns, channels, row_step, cell_step, step = output.grid(channels_first)
        fields = channels // len(anchors)
        anchor_step = fields * step
    if fields < 5 or channels != fields * len(anchors):
        raise Error(
            "output %d has %d channels, which is not 5 or more for each of %d anchors: "
            "check the anchors" % (index, channels, len(anchors))
        )
    view = view_of(net)
    odds = min(max(threshold, 1e-6), 0.999999)
    level = output.level(math.log(odds / (1 - odds)))
    for anchor, size in enumerate(anchors):
        start = anchor * anchor_step + 4 * step
        for at in _cells_reaching(values, start, rows, columns, row_step, cell_step, level):
            score = _sigmoid(output.real(values[at]))
            number = 0
            if fields > 5:
                number = _best_class(values, at + step, fields - 5, step)
                score *= _sigmoid(output.real(values[at + step * (1 + number)]))
            if score < threshold:
                continue
            x, y, width, height = [output.real(values[at - step * back]) for back in (4, 3, 2, 1)]
            if squared:
                x, y = 2 * _sigmoid(x) - 0.5, 2 * _sigmoid(y) - 0.5
                width, height = (2 * _sigmoid(width)) ** 2, (2 * _sigmoid(height)) ** 2
            else:
                x, y, width, height = _sigmoid(x), _sigmoid(y), _exp(width), _exp(height)
            row, column = (at - start) // row_step % rows, (at - start) // cell_step % columns
            x, y = output.fractions(column + x, row + y, columns, rows)
            width, height = width * size[0] / view[0], height * size[1] / view[1]
            yield score, number, _edges(x, y, width, height)


def _from_list(net: Any, has_object: bool, threshold: float) -> Any:
    """YOLOv5 exports a row for each box, and YOLOv8 a column. Both use fractions of the input."""
    output = Output(net, 0)
    values = net.stored(0)
    count, fields = (output.shape + (0, 0))[:2]
    box_step, step = fields, 1
    if not has_object:
        count, fields, box_step, step = fields, count, 1, fields
    if len(output.shape) != 2 or fields < 5:
        raise Error("an output of shape %s is not a list of boxes: give anchors" % (output.shape,))
    if output.region:
        raise Error("--region has cut this list of boxes short: use --crop instead")
    if output.scale > 0.05:
        raise Error("this output's boxes are in pixels, which drowns its scores: export fractions")
    first_class = 5 if has_object and fields > 5 else 4
    level = output.level(threshold)
    for field in (4,) if has_object else range(4, fields):
        start = field * step
        for at in _reaching(values, start, start + count * box_step, box_step, level):
            box = at - start
            number = _best_class(values, box + first_class * step, fields - first_class, step)
            score = output.real(values[at])
            if first_class == 5:
                score *= output.real(values[box + 5 + number])
            if score >= threshold and (has_object or number == field - 4):
                yield (
                    score,
                    number,
                    _edges(*[output.real(values[box + i * step]) for i in range(4)]),
                )
