"""Aims a bundle's warp from the host."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rowcast
from rowcast.aiming import Aimed

from ...errors import RowcastError
from ...ir.report import Report
from ...options.numbers import parse_numbers

Aim = str | Sequence[float]  # the arguments of `net.warp.crop`
View = Sequence[float]  # the picture's size, then its affine map to the frame

_EXAMPLE = "80,60,40 or 80,60,40,30,15: the middle, the width, and perhaps a height and an angle"


class _Sight(Aimed):
    """It only notes where it is aimed."""

    def __init__(self, width: int, height: int) -> None:
        self.plan = {"view": (width, height)}

    def aim(self, view: Any, words: Any, /) -> None:
        self.view: View = view


def aimed_view(report: Report, aim: Aim | None) -> View | None:
    if aim is None:
        return None
    if "warp" not in report or not report["frames"]["picture"]:
        raise RowcastError("--aim needs a bundle with a warp. Compile it with --camera and --warp.")
    numbers = parse_numbers(aim, "--aim", (3, 4, 5), _EXAMPLE)
    if min(numbers[2:4]) <= 0:
        raise RowcastError(f"--aim needs a size above zero. Write it like {_EXAMPLE}.")
    height, width, _ = report["frames"]["picture"]
    sight = _Sight(width, height)
    try:
        sight.crop(*numbers)
    except rowcast.Error as error:
        raise RowcastError(f"--aim cannot be {aim}: {error}.") from None
    return sight.view


def corners_of(view: View) -> list[tuple[float, float]]:
    """Where the input's corners lie in the frame, clockwise from its top left."""
    width, height, a, b, c, d, e, f = view
    corners = ((0, 0), (width, 0), (width, height), (0, height))
    return [(a * x + b * y + c, d * x + e * y + f) for x, y in corners]
