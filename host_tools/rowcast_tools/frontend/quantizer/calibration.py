"""Chooses each step's ranges, and rounds its weights, by the values that real samples give it."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..floats.arithmetic import Binary
from ..floats.moves import Concatenate
from ..floats.reductions import ArgMax, Softmax
from ..floats.steps import Floats, Identity, Network, Operation, Output, Range, Step, network_of
from ..floats.weighted import Conv, Dense
from ..int8.values import quantization_for
from . import ends
from .coding import AS_IT_IS, Coding, codings_for, recoded
from .headroom import with_headroom
from .observing import Interval, Observed, observe
from .rounding import rounded
from .samples import Samples
from .tables import MOST_GROUPED, grouped, heeded, worth_their_flash
from .ties import Ties, is_table, only_table

_BINS = 4096
_NARROWEST = 1e-30  # The bins of a narrower range would be too fine for float32.
# Each end of a range may shrink to one of these shares of its extreme.
_SHARES = np.geomspace(1, 1 / 32, 31)
# Later frames will go further than the samples did, so errors from clipping count this much more.
_CLIPPING_COST = 4
# Fewer samples than this say too little about a single channel.
_FEWEST_FOR_CHANNELS = 10
_MARGIN = 1.5  # of a channel's width, on each side, over the root of the number of samples
_WAKING = 1 / 4  # of its width: the room for a channel that a ReLU has always cut off


class Calibration(NamedTuple):
    """`ranges` are of stored values. A step without a coding stores its real values.

    `steps` replace the network's own. `scales` are those of the outputs and the steps just before.
    """

    ranges: dict[Step, Range]
    steps: Mapping[Step, Step] = {}
    codings: Mapping[Step, Coding] = {}
    scales: Mapping[Step, float] = {}


def calibrate(network: Network, samples: Samples) -> Calibration:
    observed = observe(network, samples.each("Finding ranges"), len(samples))
    extremes = {step: observed.interval(step).whole for step in network.steps}
    readers = network.readers()
    # Only inner steps may be clipped: an output's rare extremes are often the very answers.
    outer = [step for step in network.steps[1:] if _reaches_caller(step, readers)]
    ranges = extremes | with_headroom(outer, extremes)
    mixed = [] if samples.pixel_range else ends.in_mixed_units(network, observed)
    offsets = ends.offset_outputs(network, observed) if len(samples) > 1 else {}
    ranges |= {step: own for step, (_, own) in offsets.items()}
    scales = {
        step: quantization_for(*ranges[step]).scale
        for step in outer
        if not isinstance(step.operation, ArgMax)
    }
    codings: dict[Step, Coding] = {}
    normalisation = None
    if len(samples) >= _FEWEST_FOR_CHANNELS:
        intervals = {step: _expected(step, observed, readers[step]) for step in network.steps}
        for step in mixed:
            seen = ends.feature_interval(observed.interval(step))
            intervals[step] = seen.widened(_MARGIN / math.sqrt(len(samples)))
        if network.input in mixed:
            normalisation = ends.leading_normalisation(network)
        free = [*mixed, *filter(None, [normalisation])]
        if normalisation:
            intervals[normalisation] = Interval(
                *(
                    normalisation.evaluate(end)
                    for end in np.array(intervals[network.input], np.float32)
                )
            )
        codings = _codings(network, free, outer, intervals, scales, samples)
        ranges |= {
            step: own.stored_interval(intervals[step]).whole for step, own in codings.items()
        }
    plain = [s for s in network.steps[1:] if not (s in outer or s in codings or s.quantization)]
    ranges |= _clipped(network, plain, extremes, samples)
    codings |= {step: coding for step, (coding, _) in offsets.items()}
    steps = {step: _rewritten(step, codings, observed) for step in network.steps[1:]}
    if normalisation:
        own = codings.get(normalisation, AS_IT_IS)
        codings[network.input] = ends.before_normalisation(normalisation, own)
        ranges[network.input] = ranges[normalisation]
        steps[normalisation] = replace(normalisation, operation=Identity())
    return Calibration(ranges, steps, codings, scales)


def _margin(step: Step, observed: Observed) -> float:
    """A map shows many values of each channel, but neighbours are alike, so they count for less."""
    return _MARGIN / math.sqrt(observed.samples * math.prod(step.dimensions[:-1]) ** (1 / 3))


def _expected(step: Step, observed: Observed, readers: Sequence[Step | None]) -> Interval:
    """What each channel should hold. One channel's extremes are less sure than a whole tensor's."""
    seen = observed.extremes[step]
    low, high = seen.widened(_margin(step, observed))
    high = np.maximum(high, step.bounds[0] + _WAKING * seen.width)
    expected = Interval(low, high).clip(*observed.interval(step).whole).clip(*step.bounds)
    return heeded(expected, only_table(readers))


def _codings(
    network: Network,
    free: Sequence[Step],
    outer: Collection[Step],
    intervals: Mapping[Step, Interval],
    scales: Mapping[Step, float],
    samples: Samples,
) -> dict[Step, Coding]:
    groups = {
        step: grouped(intervals[step.sources[0]], intervals[step])
        for step in network.steps
        if is_table(step)
        and step not in (*free, *outer)
        and 1 < len(intervals[step].low) <= MOST_GROUPED
    }

    def with_tables(tables: Collection[Step]) -> dict[Step, Coding]:
        ties = Ties(network, free, outer, {table: groups[table] for table in tables})
        return codings_for(network, ties, intervals)

    best = with_tables(groups)
    chosen = worth_their_flash(network, groups, best, intervals, scales, samples)
    return best if len(chosen) == len(groups) else with_tables(chosen)


def _rewritten(step: Step, codings: Mapping[Step, Coding], observed: Observed) -> Step:
    """The step as it works on stored values, with its weights rounded."""
    new, source = recoded(step, codings), codings.get(step.sources[0], AS_IT_IS)
    if not isinstance(new.operation, Conv | Dense):
        return new
    patches = observed.patches.pop(step)
    seen = source.stored(np.concatenate(patches)) if patches else None
    mean = source.stored(observed.means[step]).astype(np.float32)
    return replace(new, operation=rounded(new.operation, seen, mean))


def _clipped(
    network: Network, steps: Sequence[Step], extremes: Mapping[Step, Range], samples: Samples
) -> dict[Step, Range]:
    """Goes through the samples again, for a histogram of each step that has one range."""
    readers = network.readers()
    tables = {step: only_table(readers[step]) for step in steps}
    spans = {
        step: heeded(Interval(*np.array(extremes[step])[:, None]), table).whole
        for step, table in tables.items()
    }
    counts = {step: np.zeros(_BINS) for step in steps if not step.operation.keeps_scale(False)}
    needed = network_of(network.steps, (Output(step.name, step) for step in counts))
    for sample in samples.each("Calibrating") if counts else ():
        values = needed.evaluate(sample)
        for step, tally in counts.items():
            low, high = spans[step]
            bins = (values[step].ravel() - low) * ((_BINS - 1) / max(high - low, _NARROWEST)) + 0.5
            tally += np.bincount(bins.clip(0, _BINS - 1).astype(np.intp), minlength=_BINS)
    return {
        step: _least_error(spans[step], tally, t.evaluate if (t := tables[step]) else np.asarray)
        for step, tally in counts.items()
    }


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
