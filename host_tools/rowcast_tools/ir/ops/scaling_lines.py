"""Fits the lines by which `rowcast.kernels.scaling` requantises in two multiplications.

That pays on a core with no 64-bit product, and works after a ReLU. Over the sums that are not
clamped, TFLite Micro's result is a staircase along a straight line. We look for a line of fewer
bits that steps at exactly the same sums, and check it on both sides of every step. Both
staircases only rise, so they are then equal everywhere.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from rowcast import layout
from rowcast.kernels.scaling import LINE_FINE_BITS, LINE_POINT

from ..layer import ConvolutionSpec
from ..tensors import Int64Array

_LONGEST_SHIFT = 22


def fit_lines(spec: ConvolutionSpec) -> Int64Array | None:
    """For each channel, the words of its line record after the bias. None if any has no line."""
    zero, lowest, highest = (
        spec.parameters[field] for field in (layout.OUT_ZERO, layout.OUT_LOWEST, layout.OUT_HIGHEST)
    )
    multiplier, shift = spec.scaling.multiplier[:, None], -spec.scaling.exponent[:, None]
    if not zero == lowest < highest or not 0 < shift.min() <= shift.max() <= _LONGEST_SHIFT:
        return None
    # The least sum that gives each level.
    levels = np.arange(zero, highest + 1)
    needed = (levels - zero << 31 + shift) - (1 << 30) - (1 << 30 + shift)
    steps = np.maximum(-(-needed // np.maximum(multiplier, 1)), 0)
    reach = spec.bias + 255 * spec.weights.clip(min=0).sum(axis=1)
    limit = np.minimum(steps[:, -1], np.maximum(reach, 0) + 1)[:, None]
    if limit.max() > 1 << 32 - LINE_FINE_BITS:
        return None
    steps, lines = np.minimum(steps, limit), np.full((len(steps), 4), -1)
    for nudge in (0, 1, -1, 2, -2, 3):
        slope = np.maximum((multiplier << LINE_POINT + LINE_FINE_BITS - 31 >> shift) + nudge, 0)
        coarse, fine = np.divmod(slope, 1 << LINE_FINE_BITS)
        at, before = (
            (levels << LINE_POINT) - sums * coarse - (sums * fine >> LINE_FINE_BITS)
            for sums in (steps, steps - 1)
        )
        offset = np.where(steps < limit, at, 0).max(axis=1, keepdims=True)
        exact = (offset < before[:, 1:]).all(axis=1)
        lines[exact] = np.hstack([coarse, fine, offset, limit])[exact]
        if lines.min() >= 0:
            return lines
    return None


def line_records(lines: Int64Array, bias: Int64Array) -> NDArray[np.uint8]:
    words = np.column_stack([bias.ravel(), lines.reshape(-1, 4)])
    return np.ascontiguousarray(words, "<i4").view(np.uint8)
