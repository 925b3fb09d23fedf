"""What every kind of `net.warp` has: a view, and the calls that aim it."""

from __future__ import annotations

import math
from typing import Any

from . import hooks, layout
from .network import Error

REACH = 2047  # pixels. Within it, a position is a small int on every port.


class Aimed(hooks.Hook):
    """A warp's hook derives from this, and defines `aim`."""

    network: Any
    plan: Any

    def aim(self, view: Any, words: Any, /) -> None:
        """Takes the view for the next run, and the same as a transform's words."""

    def detach(self, network: Any, /) -> None:
        network.warp = None

    def set(self, a: float, b: float, c: float, d: float, e: float, f: float) -> None:
        """From the next run on, the model's point (x, y) shows the frame's (ax+by+c, dx+ey+f)."""
        width, height = self.plan["view"][:2]
        view = (width, height, a, b, c, d, e, f)
        if not within_reach(*view):
            raise Error("the view must lie within %d pixels of the frame's corner" % REACH)
        self.aim(view, words_of(a, b, c, d, e, f))

    def crop(
        self, x: float, y: float, width: float, height: float | None = None, angle: float = 0
    ) -> None:
        """Views a rectangle whose middle is (x, y), leaning clockwise by `angle` degrees."""
        columns, rows = self.plan["view"][:2]
        across = width / columns
        down = across if height is None else height / rows
        turn = math.radians(angle % 360)
        a, d = across * math.cos(turn), across * math.sin(turn)
        b, e = -down * math.sin(turn), down * math.cos(turn)
        self.set(a, b, x - (a * columns + b * rows) / 2, d, e, y - (d * columns + e * rows) / 2)

    def again(self) -> None:
        """Runs the latest frame with the present view."""
        self.network.run(self)


def within_reach(width: float, height: float, *transform: float) -> bool:
    a, b, c, d, e, f = transform
    for x in (0, width):
        for y in (0, height):
            if not (abs(a * x + b * y + c) <= REACH and abs(d * x + e * y + f) <= REACH):
                return False
    return True


def words_of(a: float, b: float, c: float, d: float, e: float, f: float) -> list[int]:
    """In fixed point, from the centre of a pixel to the centre of a pixel."""
    centred = (a, b, c + (a + b - 1) / 2, d, e, f + (d + e - 1) / 2)
    return [round(value * (1 << layout.WARP_POSITION_BITS)) for value in centred]
