"""The points of one object, from a model that lists them, such as MediaPipe's face mesh."""

from __future__ import annotations

from typing import Any

from .answers import Output, best_under, found_in, sigmoid, view_of
from .desktop_viper import micropython, ptr8
from .network import Error
from .points import Marked, Points

LARGEST_FRACTION = 4  # An output that can hold more than this is in pixels.


def landmarks(
    net: Any,
    threshold: float = 0.5,
    index: int | None = None,
    score_index: int | None = None,
    values_per_point: int | None = None,
) -> list[Marked]:
    """One object, whose box encloses its points, or none if its score is under the threshold.

    Output `index` lists the points, and `score_index` says whether the object is there.
    """
    outputs = [Output(net, each) for each in range(len(net.outputs))]
    output = _widest_list(outputs) if index is None else Output(net, index)
    in_pixels = output.real(255) > LARGEST_FRACTION
    step = values_per_point or _values_per_point(output, in_pixels)
    if step < 2 or output.size % step:
        raise Error("%d values are not points of %d each" % (output.size, step))
    width, height = view_of(net)[:2]
    scores = [each for each in outputs if each.size == 1]
    score = _score(scores if score_index is None else [Output(net, score_index)])
    if score < threshold:
        return []
    values = output.values()
    units = (1, 1) if in_pixels else (width, height)
    stored = [_least(values, axis, output.size, step) for axis in (0, 1)]
    stored += [values[best_under(values, axis, output.size, step, 256)] for axis in (0, 1)]
    box = [output.real(stored[i]) * units[i & 1] / (width, height)[i & 1] for i in range(4)]
    points = Points(net, output, values, step, (0, 0), units)
    return [Marked(*found_in(net, 0, score, box), points=points)]


@micropython.viper
def _least(values: ptr8, position: int, stop: int, step: int) -> int:
    least = 255
    while position < stop:
        if values[position] < least:
            least = values[position]
        position += step
    return least


def _widest_list(outputs: list[Output]) -> Output:
    """Some models list the points in metres too, which are smaller numbers than pixels."""
    best = None
    for output in outputs:
        sides = [side for side in output.shape if side > 1]
        if len(sides) == 1 or (len(sides) == 2 and sides[1] < 4):
            best = best if best and best.scale >= output.scale else output
    if not best:
        raise Error("no output is a list of points")
    return best


def _values_per_point(output: Output, in_pixels: bool) -> int:
    """A flat list has a depth for each point if it is MediaPipe's, which is in pixels."""
    if output.shape[-1] in (2, 3):
        return int(output.shape[-1])
    return 3 if output.size & 1 or (in_pixels and not output.size % 3) else 2


def _score(outputs: list[Output]) -> float:
    if len(outputs) > 1:
        raise Error("several outputs could be the score: choose with --score-output or score_index")
    if not outputs:
        return 1.0
    score = outputs[0].real(outputs[0].values()[0])
    return score if outputs[0].is_probability() else sigmoid(score)
