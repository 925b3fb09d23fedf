"""Where each of the model's pixels comes from: the crop, the turn, the flip and the scaler."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from rowcast.kernels.resample import WEIGHT_BITS

from ..errors import RowcastError
from ..ir.ops.resample import Taps
from ..ir.tensors import Shape
from ..options.camera import CameraOptions
from ..options.numbers import parse_numbers
from .formats import Camera


@dataclass(frozen=True)
class Axis:
    """`length` of the frame's pixels from `start` on become `count` of the model's."""

    start: int
    length: int
    count: int
    backwards: bool = False
    shrink: int = 0  # the source of its taps is the frame, halved this many times

    def taps(self, scaler: str, bits: int = WEIGHT_BITS) -> Taps:
        """Pixel centres lie at halves, and the edge of the crop repeats."""
        index, length, count = np.arange(self.count), self.length, self.count
        # Along the crop, a source pixel is `count` long, and a result pixel is `length`.
        origin, skipped = divmod(self.start, 1 << self.shrink)
        last = skipped + length - 1 >> self.shrink
        edges, count = index * length + skipped * count, count << self.shrink
        # `reached` is the share of the weight that lies before each tap's far side.
        if scaler == "nearest":
            first, reached = (2 * edges + length) // (2 * count), np.ones((self.count, 1))
        elif scaler == "bilinear":
            centres = ((edges + 0.5 * length) / count - 0.5).clip(0, last)
            first = centres.astype(np.int64)
            reached = np.column_stack([first + 1 - centres, np.ones(self.count)])
        else:
            first = edges // count
            sides = first[:, None] + 1 + np.arange(math.ceil(length / count) + 1)
            reached = np.minimum((sides * count - edges[:, None]) / length, 1)
        steps = np.rint(reached * (1 << bits)).astype(np.int64)
        taps = Taps(first + origin, np.diff(steps, prepend=0))
        return taps.reversed() if self.backwards else taps

    def line(self, skipped: int) -> tuple[float, float]:
        """The slope and offset that take the model's coordinate to the frame's."""
        slope = self.length / self.count * (-1 if self.backwards else 1)
        return slope, self.start + self.length * self.backwards - skipped * slope


@dataclass(frozen=True)
class Geometry:
    """`rows` and `columns` are the frame's axes. The picture starts at (`left`, `top`)."""

    rows: Axis
    columns: Axis
    turned: bool = False
    left: int = 0
    top: int = 0

    @property
    def size(self) -> tuple[int, int]:
        """The picture's width and height in the model's input, without any border."""
        size = (self.columns.count, self.rows.count)
        return size[::-1] if self.turned else size

    @property
    def view(self) -> list[float]:
        """The model's point (x, y) is the frame's (a x + b y + c, d x + e y + f)."""
        if self.turned:
            (b, c), (d, f) = self.columns.line(self.top), self.rows.line(self.left)
            return [0, b, c, d, 0, f]
        (a, c), (e, f) = self.columns.line(self.left), self.rows.line(self.top)
        return [a, 0, c, 0, e, f]

    def split(self) -> tuple[Geometry, Geometry]:
        """Splits it into scaling, which reads rows in order, and turning, which needs a page."""
        axes = (self.rows, self.columns)
        scaling = Geometry(replace(axes[0], backwards=False), replace(axes[1], backwards=False))
        rows, columns = (replace(axis, start=0, length=axis.count, shrink=0) for axis in axes)
        return scaling, replace(self, rows=rows, columns=columns)


def geometry_of(camera: Camera, picture: Shape, options: CameraOptions) -> Geometry:
    """The crop comes first, then the turn, the flip and the framing."""
    x, y, width, height = _crop(camera, options)
    quarters = int(options.rotate) // 90
    turned = bool(quarters % 2)
    # From here on, the axes are the frame's.
    wanted = (picture.height, picture.width) if turned else (picture.width, picture.height)
    flips = [options.flip in (name, "both") for name in ("horizontal", "vertical")]
    flip_x, flip_y = flips[::-1] if turned else flips
    ratios = (Fraction(width, wanted[0]), Fraction(height, wanted[1]))

    def axis(start: int, length: int, count: int, backwards: bool) -> Axis:
        if options.framing == "crop":
            kept = max(1, round(count * min(ratios)))
            return Axis(start + (length - kept) // 2, kept, count, backwards)
        if options.framing == "fit":
            count = max(1, round(length / max(ratios)))
        return Axis(start, length, count, backwards)

    geometry = Geometry(
        axis(y, height, wanted[1], flip_y != (quarters in (1, 2))),
        axis(x, width, wanted[0], flip_x != (quarters in (2, 3))),
        turned,
    )
    shown_width, shown_height = geometry.size
    left, top = (picture.width - shown_width) // 2, (picture.height - shown_height) // 2
    return replace(geometry, left=left, top=top)


def _crop(camera: Camera, options: CameraOptions) -> tuple[int, ...]:
    if options.crop is None:
        return 0, 0, camera.width, camera.height
    x, y, width, height = crop = parse_numbers(options.crop, "--crop", (4,), "40,0,240,240")
    inside = 0 <= x < x + width <= camera.width and 0 <= y < y + height <= camera.height
    if not inside or any(each % 1 for each in crop):
        raise RowcastError(
            f"--crop {options.crop} is not a part of the {camera.width}x{camera.height} frame. "
            "Give X,Y,WIDTH,HEIGHT in whole pixels, before any turn."
        )
    return tuple(map(int, crop))
