"""Sliding windows over real values."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..int8.layers import Slide
from ..layouts import check_size, image_shape
from ..limits import MAX_WINDOW
from ..problems import Problem
from .steps import Floats


def taps(
    image: Floats, rows: Slide, columns: Slide, fill: float = 0.0
) -> Iterator[tuple[int, int, Floats]]:
    """Each tap's row and column, and the pixel under it at every result position."""
    height, width, channels = image_shape(image.shape)
    if rows.taps * columns.taps > MAX_WINDOW:
        raise Problem(f"A window is over {MAX_WINDOW:,} pixels", "Use a smaller one.")
    down, across = rows.outputs(height), columns.outputs(width)
    check_size((1, down, across, channels))
    amounts = ((rows.before, rows.after), (columns.before, columns.after), (0, 0))
    check_size((1, height + sum(amounts[0]), width + sum(amounts[1]), channels))
    padded = np.pad(image[0], amounts, constant_values=fill) if np.any(amounts) else image[0]
    for row, column in np.ndindex(rows.taps, columns.taps):
        top, left = row * rows.dilation, column * columns.dilation
        yield row, column, padded[top :: rows.stride, left :: columns.stride][:down, :across]
