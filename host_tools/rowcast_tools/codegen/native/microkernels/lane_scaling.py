"""Requantises a lane of a chain as it stands, in one high product, an addition and a shift.

After a ReLU, TFLite Micro's result is `(sum * multiplier + rounding) >> shift` in 64 bits. The bias
and the rounding could join the high word, but for what they leave in the low word. A lane has room
to start a little higher or lower, so we look for a start that makes that remainder too small to
move any step of the result.
"""

from __future__ import annotations

import numpy as np

from rowcast import layout

from ....ir.layer import ConvolutionSpec
from ....ir.tensors import Int64Array

MULTIPLIER, OFFSET, SHIFT, FIRST_TOTALS = range(4)  # the words of a record
_LONGEST_SHIFT = 22
_MOST_NUDGES = (1 << 11, 1 << 18)  # The first is nearly always enough.
_WORD = 1 << 32


def fit_lanes(spec: ConvolutionSpec, centre: int, bits: int) -> Int64Array | None:
    """For each channel: its multiplier, offset and shift, and the value that its lanes start at.

    The lanes add up weights times `input - centre`. None if any channel has no exact start.
    """
    zero, lowest, highest = (
        spec.parameters[field] for field in (layout.OUT_ZERO, layout.OUT_LOWEST, layout.OUT_HIGHEST)
    )
    shifts = -spec.scaling.exponent
    is_rectified = zero <= lowest < highest <= 255
    if not is_rectified or not 0 < shifts.min() <= shifts.max() <= _LONGEST_SHIFT:
        return None
    levels, middle, records = np.arange(lowest + 1, highest + 1) - zero, 1 << bits - 1, []
    channels = zip(spec.weights, spec.bias.tolist(), spec.scaling.multiplier, shifts, strict=True)
    for weights, bias, *scaling in channels:
        multiplier, shift = map(int, scaling)
        rounding = (1 << 30) + (1 << 30 + shift)
        # How far past each step its first sum lies. The error must leave that within one sum.
        past = (rounding - (levels << 31 + shift)) % max(multiplier, 1)
        allowed = range(-past.min(), multiplier - past.max())
        constant = (bias + centre * int(weights.sum()) - middle) * multiplier + rounding
        room = middle - centre * int(np.abs(weights).sum()) - 1
        if (nudge := _nudge(multiplier, constant, allowed, room)) is None:
            return None
        offset = (constant - nudge * multiplier + _WORD // 2) // _WORD + (zero << shift - 1)
        if abs(offset) >= 1 << 30:
            return None
        records.append((multiplier, offset, shift - 1, middle + nudge))
    return np.array(records)


def _nudge(multiplier: int, constant: int, allowed: range, room: int) -> int | None:
    """One for which `constant - nudge * multiplier` rounds to whole words with an allowed error."""
    for most in _MOST_NUDGES:
        nudges = np.arange(-min(most, room), min(most, room) + 1)
        errors = _WORD // 2 - (constant % _WORD - nudges * multiplier + _WORD // 2) % _WORD
        if len(exact := nudges[(errors >= allowed.start) & (errors < allowed.stop)]):
            return int(exact[0])
    return None
