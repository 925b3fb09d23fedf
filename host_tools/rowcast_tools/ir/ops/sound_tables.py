"""The tables of TFLite Micro's audio front end, for 16 kHz sound and 40 bands.

It has two editions, whose tables differ in their rounding: the microfrontend library, and the
later signal ops. Both make some in float32, so these formulas round to that at the same places.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rowcast.kernels.sound import BANDS, POINTS, SAMPLE_RATE, WEIGHT_BITS, WINDOW_SAMPLES

from ..tensors import Int64Array

_LOWEST_HZ, _HIGHEST_HZ = 125, 7500
_GAIN_STRENGTH, _GAIN_OFFSET, _GAIN_BITS = 0.95, 80, 21
_NOISE_POINT = 7  # the gain takes a noise estimate to have this many bits after the point
_LOG_SEGMENT_BITS = 7
# These bins' weights lie just under a half, and the error of C's usual log1pf takes them over it.
_NEAR_TIES = np.array([149, 221])


def _single(function: Callable[..., Any], *arguments: Any) -> Any:
    """numpy's own float32 functions differ in their last bit from one CPU to another."""
    return np.float32(function(*(np.float64(np.float32(each)) for each in arguments)))


def _rounded(values: Any) -> Int64Array:
    return np.asarray(np.floor(values + 0.5), np.int64)


@cache
def window(is_signal_ops: bool) -> Int64Array:
    """A Hann window."""
    if is_signal_ops:
        angles = np.pi * (np.arange(WINDOW_SAMPLES) + 0.5) / WINDOW_SAMPLES
        return _rounded(np.sin(angles) ** 2 * (1 << WEIGHT_BITS))
    step = np.float32(np.pi) * 2 / WINDOW_SAMPLES
    angles = step * (np.arange(WINDOW_SAMPLES, dtype=np.float32) + 0.5)
    return _rounded((0.5 - 0.5 * _single(np.cos, angles)) * (1 << WEIGHT_BITS))


def turn(shares: Any) -> tuple[Int64Array, Int64Array]:
    """The real and imaginary parts of a clockwise turn by those shares of a circle."""
    angles = -2 * np.pi * shares
    return _rounded(32767 * np.cos(angles)), _rounded(32767 * np.sin(angles))


def reversed_digits(count: int) -> Int64Array:
    """Each number of `count` digits in base 4, with those digits in reverse order."""
    return np.arange(4**count, dtype=np.int64).reshape((4,) * count).T.ravel()


class FilterBank(NamedTuple):
    """Triangular bands. Each stretch of bins lies under one band's fall and the next one's rise."""

    edges: Int64Array  # the first bin of each stretch, and the bin after the last
    falling: Int64Array  # each of those bins' weight in the band that falls
    whole: int  # the sum of its two weights


def _mel(hertz: Any) -> Any:
    return 1127 * _single(np.log1p, np.float32(hertz) / 700)


@cache
def filter_bank(is_signal_ops: bool) -> FilterBank:
    low, high = _mel(_LOWEST_HZ), _mel(_HIGHEST_HZ)
    peaks = low + (high - low) / (BANDS + 1) * np.arange(BANDS + 2, dtype=np.float32)
    hertz_per_bin = SAMPLE_RATE / (2 * POINTS)
    mels = _mel(np.arange(POINTS) * hertz_per_bin)
    edges = np.searchsorted(mels, peaks, "right").astype(np.int64)
    edges[0] = int(1.5 + _LOWEST_HZ / hertz_per_bin)
    stretch = np.repeat(np.arange(BANDS + 1), np.diff(edges))
    before, after = peaks[stretch], peaks[stretch + 1]
    falling = (after - mels[edges[0] : edges[-1]]) / (after - before)
    falling *= 1 << WEIGHT_BITS
    if is_signal_ops:
        return FilterBank(edges, falling.astype(np.int64), (1 << WEIGHT_BITS) - 1)
    weights = _rounded(falling)
    weights[_NEAR_TIES - edges[0]] += 1
    return FilterBank(edges, weights, 1 << WEIGHT_BITS)


@cache
def gain_curves() -> Int64Array:
    """For each top bit of a noise estimate, a parabola's constant, slope and bend."""
    noise = np.float32(np.outer([1, 1.5, 2], 2.0 ** np.arange(31)) / (1 << _NOISE_POINT))
    gains = _single(np.power, noise + _GAIN_OFFSET, -_GAIN_STRENGTH) * (1 << _GAIN_BITS)
    first, middle, last = _rounded(gains)
    slope = 4 * (middle - first) - (last - first)
    return np.stack([first, slope, last - first - slope], axis=1)


def logarithm(values: Int64Array) -> Int64Array:
    """64 times the natural logarithm, or 0 below 2, with all the front end's own rounding."""
    knots = np.arange((1 << _LOG_SEGMENT_BITS) + 1) / (1 << _LOG_SEGMENT_BITS)
    bulge = _rounded((np.log2(1 + knots) - knots) * 65536)
    values = values.clip(min=1)
    whole = np.frexp(values)[1].astype(np.int64) - 1
    fraction = (values << 16 >> whole) - 65536
    segment, within = np.divmod(fraction, 65536 >> _LOG_SEGMENT_BITS)
    fraction += bulge[segment] + (np.diff(bulge)[segment] * within >> 16)
    natural = ((whole << 16) + fraction) * _rounded(np.log(2) * 65536) + 32768 >> 16
    return np.asarray((natural << 6) + 32768 >> 16)
