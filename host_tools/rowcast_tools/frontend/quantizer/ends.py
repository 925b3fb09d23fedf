"""Ranges for the two ends of a network: inputs in mixed units, and outputs far from zero."""

from __future__ import annotations

import numpy as np

from ..floats.arithmetic import Affine
from ..floats.inputs import TakeInput
from ..floats.steps import UNBOUNDED, Input, Network, Range, Step
from ..floats.weighted import Weighted
from ..int8.values import quantization_for
from .coding import Coding
from .observing import Interval, Observed

_MIXED = 8  # one range is too coarse for a feature that is this many times narrower
_PIXEL_RANGES = ((0, 1), (-1, 1), (0, 255), (-128, 127))
_OFFSET_MARGIN = 0.25  # of the samples' span, on each side


def in_mixed_units(network: Network, observed: Observed) -> list[Step]:
    """The float inputs that would lose some of their features under one range."""
    inputs = [step for step in network.steps if isinstance(step.operation, Input | TakeInput)]
    return [
        step
        for step in inputs
        if not (step.quantization or network.given.channels_first)
        and _is_mixed(observed.interval(step))
    ]


def _is_mixed(interval: Interval) -> bool:
    low, high = interval.whole
    # Some pixels of a flattened picture hardly vary, but they are all in one unit.
    if any(np.allclose((low, high), usual, atol=(high - low) / 255) for usual in _PIXEL_RANGES):
        return False
    return bool(((interval.width > 0) & (_MIXED * interval.width < high - low)).any())


def feature_interval(interval: Interval) -> Interval:
    """A feature that never changed in the samples gets the width of the narrowest that did."""
    least = interval.width[interval.width > 0].min()
    extra = (least - interval.width).clip(0) / 2
    return Interval(interval.low - extra, interval.high + extra)


def leading_normalisation(network: Network) -> Step | None:
    """The scale and offset that alone reads the input, if the input's ranges can stand for it."""
    reader, *others = network.readers()[network.input]
    if others or not reader or reader.bounds != UNBOUNDED or reader.quantization:
        return None
    is_rising = isinstance(reader.operation, Affine) and reader.operation.scale.min() > 0
    return reader if is_rising else None


def before_normalisation(step: Step, coding: Coding) -> Coding:
    """The input's coding under which the normalisation changes no stored value."""
    assert isinstance(step.operation, Affine)
    scale, offset = step.operation.scale, step.operation.offset
    return Coding(coding.gain / scale, (coding.shift - offset) / scale)


def offset_outputs(network: Network, observed: Observed) -> dict[Step, tuple[Coding, Range]]:
    """Float outputs that stay far from zero are stored less an offset, in whole int8 steps."""
    readers, found = network.readers(), {}
    for _, step, dtype in network.outputs:
        interval = observed.interval(step)
        low, high = float(interval.low.min()), float(interval.high.max())
        is_free = (step.bounds, step.quantization, dtype) == (UNBOUNDED, None, "float32")
        is_free &= readers[step] == [None] and isinstance(step.operation, Weighted)
        if is_free and 0 < high - low < max(low, -high):
            half = (high - low) * (0.5 + _OFFSET_MARGIN)
            scale = quantization_for(-half, half).scale
            shift = round((low + high) / 2 / scale) * scale
            found[step] = Coding(shift=np.array([shift])), (-half, half)
    return found
