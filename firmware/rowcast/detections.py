"""Boxes from YOLO-style heads."""

from __future__ import annotations

from typing import Any

from .answers import Found, Output, exp, find, found_in, logit, reaching, sigmoid, view_of
from .network import Error
from .suppression import best_class, edges, survivors

HEADS = ("yolov2", "yolov3", "yolov5", "yolov8")
PIXEL_SCALE = 0.05  # A list whose steps are coarser than this has its boxes in pixels.


def boxes(
    net: Any,
    head: str,
    anchors: Any = None,
    threshold: float = 0.25,
    overlap: float = 0.45,
    limit: int = 64,
    channels_first: bool | None = None,
    anchor_units: str | None = None,
    full_score: float | None = None,
) -> list[Found]:
    """Best first. A box goes if its IoU with a better one of its class is above `overlap`.

    `anchors` lists, for each output, its anchors' (width, height), in "pixels" or "cells". Without
    them, output 0 lists boxes that the model has decoded, and a certain one scores `full_score`.
    At most `limit` are returned.
    """
    if head not in HEADS or (head != "yolov5" and bool(anchors) == (head == "yolov8")):
        raise Error(
            "the head is yolov2 or yolov3 with anchors, yolov5 with or without, or yolov8 without"
        )
    if anchor_units not in (None, "pixels", "cells"):
        raise Error("the anchors' units are pixels or cells")
    in_cells = anchor_units == "cells" if anchor_units else _look_like_cells(head, anchors)

    def candidates() -> Any:
        for index, sizes in enumerate(anchors or [None]):
            if sizes:
                yield from _from_grid(net, index, sizes, in_cells, head, threshold, channels_first)
            else:
                yield from _from_list(net, head == "yolov5", threshold, full_score)

    kept = survivors(candidates, overlap, limit)
    return [found_in(net, number, score, box) for score, number, box in kept]


def _look_like_cells(head: str, anchors: Any) -> bool:
    """In pixels, such anchors would all be tiny, and some too small to see."""
    sides = [side for sizes in anchors or () for size in sizes or () for side in size]
    return bool(sides) and max(sides) < 20 and (head == "yolov2" or min(sides) < 2)


def _cells_reaching(
    values: Any, start: int, rows: int, columns: int, row_step: int, step: int, level: int
) -> Any:
    if row_step == columns * step:  # one scan is quicker than one for each row
        rows, columns = 1, rows * columns
    for first in range(start, start + rows * row_step, row_step):
        yield from reaching(values, first, first + columns * step, step, level)


def _from_grid(
    net: Any,
    index: int,
    anchors: Any,
    in_cells: bool,
    head: str,
    threshold: float,
    channels_first: bool | None,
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
    # The input's size, in the anchors' units.
    across, down = view_of(net)[:2]
    if in_cells:
        across, down = output.region[2:] if output.region else (columns, rows)
    level = output.level(logit(threshold))
    for anchor, size in enumerate(anchors):
        start = anchor * anchor_step + 4 * step
        for at in _cells_reaching(values, start, rows, columns, row_step, cell_step, level):
            score = sigmoid(output.real(values[at]))
            number = 0
            if fields > 5:
                number = best_class(values, at + step, fields - 5, step)
                best = values[at + step * (1 + number)]
                if head == "yolov2":  # Its classes share a softmax.
                    others = range(at + step, at + step * (fields - 4), step)
                    score /= sum(exp((values[each] - best) * output.scale) for each in others)
                else:
                    score *= sigmoid(output.real(best))
            if score < threshold:
                continue
            x, y, width, height = [output.real(values[at - step * back]) for back in (4, 3, 2, 1)]
            if head == "yolov5":
                x, y = 2 * sigmoid(x) - 0.5, 2 * sigmoid(y) - 0.5
                width, height = (2 * sigmoid(width)) ** 2, (2 * sigmoid(height)) ** 2
            else:
                x, y, width, height = sigmoid(x), sigmoid(y), exp(width), exp(height)
            row, column = (at - start) // row_step % rows, (at - start) // cell_step % columns
            x, y = output.fractions(column + x, row + y, columns, rows)
            yield score, number, edges(x, y, width * size[0] / across, height * size[1] / down)


def _from_list(net: Any, has_object: bool, threshold: float, full_score: float | None) -> Any:
    """YOLOv5 exports a row for each box, and YOLOv8 a column."""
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
    in_pixels = output.scale > PIXEL_SCALE
    sides = view_of(net)[:2] if in_pixels else (1, 1)
    if not full_score:
        full_score = 100 if in_pixels else 1
        starts = range(4 * step, fields * step, step)
        if in_pixels and not _any_above_one(output, starts, count * box_step, box_step):
            raise Error(
                "this output's boxes are in pixels, which drowns scores from 0 to 1: export "
                "fractions. If its scores run to 100, pass full_score=100"
            )
    first_class = 5 if has_object and fields > 5 else 4
    level = output.level(threshold * full_score)
    for field in (4,) if has_object else range(4, fields):
        start = field * step
        for at in reaching(values, start, start + count * box_step, box_step, level):
            box = at - start
            number = best_class(values, box + first_class * step, fields - first_class, step)
            score = output.real(values[at])
            if full_score != 1:  # SSCMA, which exports percentages, ranks by the object's alone.
                score = min(1, score / full_score)
            elif first_class == 5:
                score *= output.real(values[box + 5 + number])
            if score >= threshold and (has_object or number == field - 4):
                place = [output.real(values[box + i * step]) / sides[i & 1] for i in range(4)]
                yield score, number, edges(*place)


def _any_above_one(output: Output, starts: Any, length: int, step: int) -> bool:
    values, level = output.values(), output.level(1) + 1
    return any(find(values, at, at + length, step, level) < at + length for at in starts)
