"""Widens the ranges near the outputs, because later inputs will go further than the samples did."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..floats.moves import Concatenate
from ..floats.reductions import Softmax
from ..floats.steps import HEADROOM, Identity, Range, Step

# A clip up to that of ReLU6 states the values' range. A wider one may only be a safeguard.
_WIDEST_CLIP = 6
_COARSEST = 4  # the most output steps that one step of a function's source may cause
_DISTANCES = np.geomspace(1e-3, 1e6, 2000, dtype=np.float32)
_PROBES = np.concatenate([-_DISTANCES[::-1], _DISTANCES])


def with_headroom(steps: Sequence[Step], extremes: Mapping[Step, Range]) -> dict[Step, Range]:
    """New ranges for `steps`, which are the outputs and the steps just before them, in order."""
    ranges = {step: (HEADROOM * extremes[step][0], HEADROOM * extremes[step][1]) for step in steps}
    needs: dict[Step, Range] = {}  # what a later, bounded step needs to reach both of its ends
    for step in reversed(steps):
        need = needs.get(step) if _copies(step) else None
        if isinstance(step.operation, Softmax):
            # The best class needs about this lead to leave less than one step for all the others.
            half = math.log(256 * step.dimensions[-1]) / (2 * step.operation.beta)
            ranges[step], need = (0.0, 1.0), (-half, half)
        elif levelling := _levelling_off(step):
            ranges[step], need = levelling
        elif max(map(abs, step.bounds)) <= _WIDEST_CLIP:
            ranges[step] = step.bounds
        if need:
            needs |= {each: _spanning(need, needs.get(each, need)) for each in step.sources}
    for step in steps:
        if _copies(step):
            ranges[step] = _spanning(*(ranges.get(each, extremes[each]) for each in step.sources))
        low, high = np.clip(_spanning(ranges[step], needs.get(step, (0, 0))), *step.bounds)
        ranges[step] = float(low), float(high)
    return ranges


def _copies(step: Step) -> bool:
    return step.operation.only_selects or isinstance(step.operation, Concatenate)


def _levelling_off(step: Step) -> tuple[Range, Range] | None:
    """For a function that is flat at both ends, like a sigmoid: its range, and where it moves."""
    operation = step.operation
    if not operation.is_per_value or len(step.sources) != 1 or isinstance(operation, Identity):
        return None
    values = step.evaluate(_PROBES)
    if not np.isfinite(values).all():
        return None
    half_step = (float(values.max()) - float(values.min())) / 512
    leaves, arrives = (np.abs(values - end) > half_step for end in (values[0], values[-1]))
    first, last = _PROBES[leaves.argmax() - 1], _PROBES[-arrives[::-1].argmax()]
    # Only a function that stays flat over the last decades on both sides counts as bounded.
    if not half_step or max(abs(first), abs(last)) > _DISTANCES[-1] / 1000:
        return None
    # Some, like atan, take so long to level off that the steps would be too coarse in the middle.
    slopes = np.abs(np.diff(values) / np.diff(_PROBES))
    middle, reach = _PROBES[slopes.argmax()], _COARSEST * 256 * half_step / slopes.max()
    first, last = np.clip([first, last], middle - reach, middle + reach).tolist()
    return (float(values.min()), float(values.max())), (first, last)


def _spanning(*ranges: Range) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)
