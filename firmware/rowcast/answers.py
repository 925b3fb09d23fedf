"""What the decoders share: reading an output in place, and positions in the camera's frame.

`Output` and `in_frame` are public, for those who write a decoder of their own.
"""

from __future__ import annotations

import math
from collections import namedtuple
from typing import Any

from . import layout
from .desktop_viper import micropython, ptr8
from .network import Error

# In the frame's pixels, from its top left corner. (x, y) is a centroid, or a box's middle.
Found = namedtuple("Found", ("label", "score", "x", "y", "left", "top", "right", "bottom"))


@micropython.viper
def find(values: ptr8, position: int, stop: int, step: int, level: int) -> int:
    """The next position whose value reaches `level`, or else one at or past `stop`."""
    while position < stop and values[position] < level:
        position += step
    return position


@micropython.viper
def best_under(values: ptr8, position: int, stop: int, step: int, limit: int) -> int:
    """The first position of the greatest value that is under `limit`, or else -1."""
    best = greatest = -1
    while position < stop:
        value = values[position]
        if value > greatest and value < limit:
            best = position
            greatest = value
            if value + 1 == limit:
                break
        position += step
    return best


def reaching(values: Any, position: int, stop: int, step: int, level: int) -> Any:
    """Yields each position whose value reaches `level`."""
    while True:
        position = find(values, position, stop, step, level)
        if position >= stop:
            return
        yield position
        position += step


def exp(value: float) -> float:
    return math.exp(min(value, 20))  # a board's floats have 32 bits


def sigmoid(value: float) -> float:
    return 1 / (1 + exp(-value))


def logit(probability: float) -> float:
    probability = min(max(probability, 1e-6), 0.999999)
    return math.log(probability / (1 - probability))


class Output:
    """One of a network's outputs. A real value is `(stored - zero) * scale`."""

    def __init__(self, net: Any, index: int = 0) -> None:
        if not 0 <= index < len(net.outputs):
            raise Error("there is no output %d: the network has %d" % (index, len(net.outputs)))
        record = net.outputs[index]
        self._net = net
        self._index = index
        self.size = record[layout.OUTPUT_BYTES]
        self.scale = record[layout.OUTPUT_SCALE]
        self.zero = record[layout.OUTPUT_ZERO]
        shape = record[layout.OUTPUT_SHAPE]
        self.shape = tuple(shape[1:] if len(shape) > 1 and shape[0] == 1 else shape)
        self.recorded = record[layout.OUTPUT_GRID]
        self.region = record[layout.OUTPUT_REGION]
        self._planar = record[layout.OUTPUT_IS_PLANAR]

    def values(self) -> Any:
        """The stored values in the model's order, each 0 to 255. They last until the next frame."""
        return self._net.stored(self._index)

    def is_probability(self) -> bool:
        """Whether it can hold nothing much outside 0 to 1, as after a softmax or a sigmoid."""
        return self.real(0) > -0.01 and self.real(255) < 1.01

    def level(self, real: float) -> int:
        """The least stored value that reaches a real one."""
        return math.ceil(min(256.0, max(0.0, float(real / self.scale + self.zero))))

    def real(self, stored: int) -> float:
        return float((stored - self.zero) * self.scale)

    def grid(self, channels_first: bool | None) -> tuple[int, ...]:
        """Rows, columns and channels, then the step in values along each of the three.

        With None, the map is laid out as the compiler found it.
        """
        shape = self.shape
        if self.recorded and (channels_first is None or len(shape) != 3):
            return tuple(self.recorded)
        if len(shape) == 2:
            return shape[0], shape[1], 1, shape[1], 1, 1
        if len(shape) != 3:
            raise Error("an output of shape %s is not a map: choose another" % (shape,))
        if self._planar if channels_first is None else channels_first:
            return shape[1], shape[2], shape[0], shape[2], 1, shape[1] * shape[2]
        return shape[0], shape[1], shape[2], shape[1] * shape[2], shape[2], 1

    def fractions(self, x: float, y: float, columns: int, rows: int) -> tuple[float, float]:
        """Turns a point in cells to fractions of the model's input, allowing for --region."""
        left, top, columns, rows = self.region or (0, 0, columns, rows)
        return (left + x) / columns, (top + y) / rows


def keep_best(entries: list[Any], count: int) -> None:
    """Each entry opens with its score. Ties keep an order that is the same on every port."""
    entries.sort(reverse=True)
    del entries[count:]


def view_of(net: Any) -> Any:
    """The model's width and height, then a to f: its point (x, y) is (ax+by+c, dx+ey+f)."""
    if not hasattr(net, "view"):
        raise Error(
            "positions need a model that takes a picture. For landmarks, compile with --decode"
        )
    return net.view


def in_frame(net: Any, x: float, y: float) -> tuple[float, float]:
    """Where a point of the model's input, in its pixels, lay in the latest frame."""
    _, _, a, b, c, d, e, f = view_of(net)
    return a * x + b * y + c, d * x + e * y + f


def found_at(net: Any, number: int, score: float, x: float, y: float, box: Any) -> Found:
    """The point and the box (left, top, right, bottom) are in fractions of the model's input."""
    width, height, a, b, c, d, e, f = view_of(net)
    xs = _along(a * width, b * height, c, x, y, box)
    ys = _along(d * width, e * height, f, x, y, box)
    return Found(net.label(number), score, xs[0], ys[0], xs[1], ys[1], xs[2], ys[2])


def found_in(net: Any, number: int, score: float, box: Any) -> Found:
    """The box is in fractions of the model's input, and is clipped to it."""
    box = [min(1, max(0, edge)) for edge in box]
    return found_at(net, number, score, (box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box)


def _along(across: float, down: float, offset: float, x: float, y: float, box: Any) -> Any:
    """On one of the frame's axes: where the point is, and where the box starts and ends."""
    left, top, right, bottom = box
    if across < 0:
        left, right = right, left
    if down < 0:
        top, bottom = bottom, top
    return (
        across * x + down * y + offset,
        across * left + down * top + offset,
        across * right + down * bottom + offset,
    )
