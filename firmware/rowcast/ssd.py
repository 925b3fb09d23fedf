"""Boxes from an SSD head, as TFLite's detection post-processing op finds them."""

from __future__ import annotations

from typing import Any

from .answers import Found, Output, exp, found_in, reaching
from .network import Error
from .suppression import best_class, edges, survivors


def boxes(
    net: Any,
    grids: Any = None,
    scales: Any = (10, 10, 5, 5),
    first_class: int = 1,
    by_class: bool = False,
    threshold: float = 0.25,
    overlap: float = 0.6,
    limit: int = 64,
) -> list[Found]:
    """Output 0 has each anchor's y, x, height and width, times `scales`. Output 1 has its scores.

    Each of `grids` lists the rows' y, the columns' x and a cell's anchors as (height, width).
    With `by_class` every class has its own boxes, and otherwise only an anchor's best does.
    """
    if not grids:
        raise Error("it has no anchors: compile a TFLite file that ends in its post-processing op")
    offsets, scores = Output(net, 0), Output(net, 1)
    count = sum(len(ys) * len(xs) * len(sizes) for ys, xs, sizes in grids)
    fields, classes = offsets.size // count, scores.size // count
    if offsets.shape[-1] != fields or fields < 4 or scores.size != classes * count:
        raise Error("the outputs no longer suit the file's %d anchors: keep its size" % count)
    codes, values, level = offsets.values(), scores.values(), scores.level(threshold)

    def candidates() -> Any:
        for at in _scored(values, classes, first_class, level):
            anchor, number = at // classes, at % classes - first_class
            if by_class or number == best_class(values, at - number, classes - first_class, 1):
                y, x, height, width = _anchor(grids, anchor)
                code = [offsets.real(codes[anchor * fields + i]) / scales[i] for i in range(4)]
                y, x = y + code[0] * height, x + code[1] * width
                box = edges(x, y, exp(code[3]) * width, exp(code[2]) * height)
                # Of equal scores, the op takes the earlier anchor.
                yield (values[at], -at), number, box

    kept = survivors(candidates, overlap, limit, by_class)
    return [found_in(net, number, scores.real(rank[0]), box) for rank, number, box in kept]


def _scored(values: Any, classes: int, first_class: int, level: int) -> Any:
    """Yields the positions that reach the level, class by class, and none of the background."""
    for number in range(first_class, classes):
        yield from reaching(values, number, len(values), classes, level)


def _anchor(grids: Any, number: int) -> Any:
    for ys, xs, sizes in grids:
        cell = number // len(sizes)
        if cell < len(ys) * len(xs):
            height, width = sizes[number % len(sizes)]
            return ys[cell // len(xs)], xs[cell % len(xs)], height, width
        number -= len(ys) * len(xs) * len(sizes)
