"""An object with key points, which take a byte a coordinate until they are asked for."""

from __future__ import annotations

from collections import namedtuple
from typing import Any

from .answers import Output, view_of

# It has the fields of `Found`, and then one more.
Marked = namedtuple(
    "Marked", ("label", "score", "x", "y", "left", "top", "right", "bottom", "points")
)


class Points:
    """A sequence of (x, y) in the frame's pixels. It outlasts the frame.

    `stored` has `step` values for each point, x and y first. Their real values count from `origin`
    in the model's input, in `units` of its pixels.
    """

    def __init__(
        self, net: Any, output: Output, stored: Any, step: int, origin: Any, units: Any = (1, 1)
    ) -> None:
        self._stored = bytes(stored)
        self._step = step
        across, down = units[0] * output.scale, units[1] * output.scale
        x, y = origin[0] - output.zero * across, origin[1] - output.zero * down
        _, _, a, b, c, d, e, f = view_of(net)
        self._map = a * across, b * down, a * x + b * y + c, d * across, e * down, d * x + e * y + f

    def __len__(self) -> int:
        return len(self._stored) // self._step

    def __getitem__(self, index: Any) -> Any:
        place = range(0, len(self._stored), self._step)[index]
        return self._at(place) if isinstance(place, int) else [self._at(each) for each in place]

    def __iter__(self) -> Any:
        return map(self._at, range(0, len(self._stored), self._step))

    def __repr__(self) -> str:
        return "<%d points>" % len(self)

    def _at(self, place: int) -> tuple[float, float]:
        a, b, c, d, e, f = self._map
        x, y = self._stored[place], self._stored[place + 1]
        return a * x + b * y + c, d * x + e * y + f
