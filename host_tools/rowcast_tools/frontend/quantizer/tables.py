"""What a function of one value ignores, and whether its channels need several tables."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..floats.steps import Floats, Network, Step
from ..floats.weighted import Reals, Weighted
from ..int8.values import quantization_for
from .coding import AS_IT_IS, Coding
from .damage import MOST_TRIALS, damage, samples_for
from .observing import Interval
from .samples import Samples
from .ties import Numbers

_FLAT = 1 / 4096  # of the function's span
_SHARES = np.linspace(0, 1, 256)[:, None]
_TABLE_BYTES = 256
_GROUPS = 16
MOST_GROUPED = 2048  # channels
# The further tables may add this share to the weights, or this many bytes to a small model.
_FLASH_SHARE = 1 / 8
_LEAST_FLASH = 8192
# They must take away this much squared error from the outputs, in int8 steps.
_LEAST_GAIN = 1 / 4


def heeded(interval: Interval, table: Step | None) -> Interval:
    """Leaves out the ends over which the table is flat, such as all below -3 for hard-swish."""
    if table is None or table.operation.is_steep:
        return interval
    for _ in range(2):
        probes = interval.low + _SHARES * interval.width
        values = np.nan_to_num(table.evaluate(probes.astype(np.float32))).astype(np.float64)
        least = _FLAT * np.ptp(values, axis=0)
        leaves, arrives = (np.abs(values - end) > least for end in (values[0], values[-1]))
        first, last = (leaves.argmax(axis=0) - 1).clip(0), 256 - arrives[::-1].argmax(axis=0)
        interval = Interval(*np.take_along_axis(probes, np.array([first, last.clip(0, 255)]), 0))
    return interval


def grouped(source: Interval, result: Interval) -> Numbers:
    """Groups channels of like ranges, to share a table. Gives the first channel of each's group.

    It keeps merging the two groups whose members lose least by sharing their ranges.
    """
    low, high = np.array([source.low, result.low]), np.array([source.high, result.high])
    widths = high - low
    weights = 1 / (widths + widths.max(axis=1, keepdims=True) / 1024 + 1e-30)
    groups = np.arange(low.shape[1])

    def costs_with(one: int) -> Reals:
        merged = np.maximum(high, high[:, [one]]) - np.minimum(low, low[:, [one]])
        apart = (high - low) * weights
        costs = (merged * (weights + weights[:, [one]]) - apart - apart[:, [one]]).sum(axis=0)
        costs[groups != np.arange(len(groups))] = costs[one] = np.inf
        return np.asarray(costs)

    costs = np.array([costs_with(each) for each in range(len(groups))], np.float32)
    for _ in range(len(groups) - _GROUPS):
        kept, gone = sorted(divmod(int(costs.argmin()), len(groups)))
        groups[groups == gone] = kept
        low[:, kept], high[:, kept] = low[:, [kept, gone]].min(1), high[:, [kept, gone]].max(1)
        weights[:, kept] += weights[:, gone]
        costs[gone] = costs[:, gone] = np.inf
        costs[kept] = costs[:, kept] = costs_with(kept)
    return groups


def worth_their_flash(
    network: Network,
    groups: Mapping[Step, Numbers],
    codings: Mapping[Step, Coding],
    intervals: Mapping[Step, Interval],
    scales: Mapping[Step, float],
    samples: Samples,
) -> list[Step]:
    """Tries each table both ways, and takes those that help the outputs most for their bytes."""
    weights = (s.operation.weights for s in network.steps if isinstance(s.operation, Weighted))
    flash = max(_LEAST_FLASH, _FLASH_SHARE * sum(each.size for each in weights))
    sizes = {
        table: _TABLE_BYTES * len(np.unique(own))
        for table, own in groups.items()
        if table in codings or table.sources[0] in codings
    }
    gains = dict.fromkeys(sorted(sizes, key=sizes.__getitem__)[: MOST_TRIALS // 2], 0.0)
    count = min(len(samples), samples_for(network, 2 * len(gains))) if gains else 0
    for sample in samples.each("Trying tables", count):
        exact = network.evaluate(sample)
        for table in gains:
            (source,) = table.sources
            for sign, own in ((1, {}), (-1, codings)):
                values = _rounded(exact[source], own.get(source, AS_IT_IS), intervals[source])
                values = _rounded(
                    table.evaluate(values), own.get(table, AS_IT_IS), intervals[table]
                )
                gains[table] += sign * damage(network, exact, {table: values}, scales) / count
    chosen = []
    for table in sorted(gains, key=lambda each: -gains[each] / sizes[each]):
        if gains[table] >= _LEAST_GAIN and sizes[table] <= flash:
            chosen.append(table)
            flash -= sizes[table]
    return chosen


def _rounded(values: Floats, coding: Coding, interval: Interval) -> Floats:
    own = quantization_for(*coding.stored_interval(interval).whole)
    steps = own.quantize(coding.stored(values)).astype(np.float32) - own.zero_point
    return coding.real(steps * own.scale).astype(np.float32).reshape(values.shape)
