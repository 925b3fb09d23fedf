"""Chooses each step's range, and corrects its bias, from the values that real samples give it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import RowcastError
from ..floats.arithmetic import Binary
from ..floats.moves import Concatenate
from ..floats.reductions import ArgMax, Softmax
from ..floats.steps import Floats, Network, Operation, Range, Step
from ..floats.weighted import Conv, Dense
from ..int8.values import quantization_for
from .headroom import with_headroom

_BINS = 4096
# Each end of a range may shrink to one of these shares of its extreme.
_SHARES = np.geomspace(1, 1 / 32, 31)
# Later frames will go further than the samples did, so errors from clipping count this much more.
_CLIPPING_COST = 4


class Calibration(NamedTuple):
    """`operations` has the layers whose bias was corrected. They replace the steps' own."""

    ranges: dict[Step, Range]
    operations: Mapping[Step, Operation] = {}


def calibrate(network: Network, samples: Callable[[str], Iterable[NDArray[Any]]]) -> Calibration:
    """Goes through the samples twice: for each step's extremes, then for its histogram."""
    extremes = _extremes(network, samples("Finding ranges"))
    readers = network.readers()
    # Only inner steps may be clipped: an output's rare extremes are often the very answers.
    outer = [step for step in network.steps[1:] if _reaches_caller(step, readers)]
    inner = [step for step in network.steps[1:] if step not in outer]
    counts = {step: np.zeros(_BINS) for step in inner if step.quantization is None}
    layers = {s: s.operation for s in network.steps if isinstance(s.operation, Conv | Dense)}
    means = {step: np.zeros(step.sources[0].dimensions, np.float32) for step in layers}
    for seen, sample in enumerate(samples("Calibrating"), 1):
        values = network.evaluate(sample)
        for step, mean in means.items():
            mean += (values[step.sources[0]] - mean) / seen
        for step, tally in counts.items():
            low, high = extremes[step]
            bins = (values[step].ravel() - low) * ((_BINS - 1) / (high - low or 1)) + 0.5
            tally += np.bincount(bins.astype(np.intp).clip(0, _BINS - 1), minlength=_BINS)
    clipped = {
        step: _least_error(extremes[step], tally, _only_table(readers[step]))
        for step, tally in counts.items()
    }
    unbiased = {step: layer.unbiased(means[step]) for step, layer in layers.items()}
    return Calibration(extremes | clipped | with_headroom(outer, extremes), unbiased)


def _extremes(network: Network, samples: Iterable[NDArray[Any]]) -> dict[Step, Range]:
    extremes = dict.fromkeys(network.steps, (0.0, 0.0))
    for sample in samples:
        for step, values in network.evaluate(sample).items():
            low, high = float(values.min()), float(values.max())
            if not np.isfinite([low, high]).all():
                raise RowcastError(
                    f"Layer {step.name} gives infinite or undefined values for a sample. "
                    "Check that the samples have the range that the model was trained on."
                )
            extremes[step] = min(low, extremes[step][0]), max(high, extremes[step][1])
    return extremes


def _reaches_caller(step: Step, readers: dict[Step, list[Step | None]]) -> bool:
    """Whether it becomes an output with nothing but moves, a table or a softmax in between."""
    pending: list[Step | None] = [step]
    while pending:
        if (each := pending.pop()) is None:
            return True
        pending += [r for r in readers[each] if r is None or _shows_extremes(r.operation)]
    return False


def _shows_extremes(operation: Operation) -> bool:
    is_table = operation.is_per_value and not isinstance(operation, Binary)
    return (
        is_table or operation.only_selects or isinstance(operation, ArgMax | Concatenate | Softmax)
    )


def _only_table(readers: list[Step | None]) -> Callable[[Floats], Floats]:
    """The function that alone reads a step, if any. Errors are measured after it."""
    (reader, *others) = readers
    if reader and not others and reader.operation.is_per_value and len(reader.sources) == 1:
        return reader.evaluate
    return np.asarray


def _least_error(extremes: Range, counts: NDArray[Any], then: Callable[[Floats], Floats]) -> Range:
    """The range that best trades rounding against clipping, for a histogram of values."""
    values = np.linspace(*extremes, _BINS, dtype=np.float32)[counts > 0]
    counts, exact = counts[counts > 0], then(values)

    def error(bounds: Range) -> float:
        step = quantization_for(*bounds).scale
        inside = values.clip(*bounds)
        # Rounding is as likely to move a value by any part of half a step, but it keeps zero.
        rounding = (then(inside + step / 2) - then(inside - step / 2)) ** 2 / 12
        rounding[np.abs(values) < (extremes[1] - extremes[0]) / _BINS] = 0
        return float(
            counts @ np.nan_to_num(rounding + _CLIPPING_COST * (then(inside) - exact) ** 2)
        )

    low, high = extremes
    for _ in range(2):
        high = min(extremes[1] * _SHARES, key=lambda end: error((low, end)))
        low = min(extremes[0] * _SHARES, key=lambda end: error((end, high))) if low else low
    return float(low), float(high)
