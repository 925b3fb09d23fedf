"""Gives each channel a range of its own, and rewrites the layers that write and read it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...ir.ops.grouped_tables import GroupedLookup
from ..floats.arithmetic import Affine
from ..floats.inputs import TakeInput
from ..floats.moves import Concatenate
from ..floats.recurrent import Recurrent
from ..floats.steps import UNBOUNDED, Floats, Input, Network, Operation, Step
from ..floats.weighted import Reals, Weighted
from ..int8.builder import GraphBuilder, Value
from ..int8.layers import Result, held_as_pixels
from ..int8.tables import look_up
from ..int8.values import levels_of
from .observing import Interval
from .ties import PLAIN, Ties, is_table

# A narrow channel is stretched only most of the way, as later inputs may wake it.
_STRETCH = 0.95
_LEAST_GAIN = 1 / 1024
_ZERO_SHARES = np.linspace(0, 1, 65).clip(1e-9, 1 - 1e-9)[:, None]


class Coding(NamedTuple):
    """real value = gain * stored value + shift, for each channel or for all alike."""

    gain: Reals = np.ones(1)
    shift: Reals = np.zeros(1)

    def stored(self, reals: Reals) -> Reals:
        return (reals - self.shift) / self.gain

    def real(self, stored: Reals) -> Reals:
        return stored * self.gain + self.shift

    def stored_interval(self, interval: Interval) -> Interval:
        return Interval(*map(self.stored, interval))


AS_IT_IS = Coding()


def codings_for(
    network: Network, ties: Ties, intervals: Mapping[Step, Interval]
) -> dict[Step, Coding]:
    """Stretches each tie as far as all its tensors allow. Plain steps are left out."""
    readers, count = network.readers(), len(ties.unshifted)
    steps = [step for step in network.steps if (ties.of[step] != PLAIN).any()]
    low, high = np.full(count, np.inf), np.full(count, -np.inf)
    for step in steps:
        np.minimum.at(low, ties.of[step], intervals[step].low)
        np.maximum.at(high, ties.of[step], intervals[step].high)
    shifts, gains = np.zeros(count), np.zeros(count)
    is_shifted = ~ties.unshifted & np.isfinite(low)
    shifts[is_shifted] = (low[is_shifted] + high[is_shifted]) / 2
    for step in steps:
        if _has_own_range(step, readers[step]):
            needs = _needs(Coding(shift=shifts[ties.of[step]]).stored_interval(intervals[step]))
            # The units of an input's features say nothing about each other.
            is_input = isinstance(step.operation, Input | TakeInput)
            wanted = needs if is_input else needs.clip(_LEAST_GAIN) ** _STRETCH
            np.maximum.at(gains, ties.of[step], wanted)
    gains[PLAIN] = gains[gains == 0] = 1
    codings = {step: Coding(gains[ties.of[step]], shifts[ties.of[step]]) for step in steps}
    return {step: own for step, own in codings.items() if (own.gain != 1).any() or own.shift.any()}


def _has_own_range(step: Step, readers: Sequence[Step | None]) -> bool:
    """A move keeps its source's range, and what only a join reads takes the join's."""
    is_joined = all(each and isinstance(each.operation, Concatenate) for each in readers)
    return not step.operation.keeps_scale(False) and not (is_joined and step.bounds[1] == np.inf)


def _needs(interval: Interval) -> Reals:
    """Each channel's width as a share of the widest, about the zero point that suits them best."""
    widths = np.maximum(-interval.low / _ZERO_SHARES, interval.high / (1 - _ZERO_SHARES))
    live = widths[:, widths[0] > 0]
    best = widths[np.log(live).sum(axis=1).argmin()]
    return np.asarray(best / (best.max() or 1))


@dataclass(frozen=True, eq=False)
class ChannelTables(Operation):
    """A function of one value, with a table for each coding. It works on stored values."""

    function: Callable[[Floats], Floats]
    source: Coding
    result: Coding

    def evaluate(self, *values: Floats) -> Any:
        reals = self.function(self.source.real(values[0]).astype(np.float32))
        return self.result.stored(np.nan_to_num(reals))

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        source = held_as_pixels(builder, sources[0])
        with np.errstate(over="ignore"):
            stored = self.evaluate(levels_of(source.quantization)[:, None])
            table = result.quantization.quantize(stored.T)
        tables, groups = np.unique(table, axis=0, return_inverse=True)
        if len(tables) == 1:
            return look_up(builder, source, tables[0], result.name, result.quantization)
        op, shape = GroupedLookup(tables, groups.astype(np.uint8).ravel()), builder.shape_of(source)
        return builder.add(result.name, op, [source], shape, result.quantization, source.dimensions)


def recoded(step: Step, codings: Mapping[Step, Coding]) -> Step:
    """The step as it works on stored values. Most need no change, since their channels are tied."""
    operation = step.operation
    source, result = (codings.get(each, AS_IT_IS) for each in (step.sources[0], step))
    if source is result is AS_IT_IS:
        return step
    if isinstance(operation, TakeInput):
        return replace(step, operation=replace(operation, coding=result))
    if isinstance(operation, Recurrent):
        return replace(step, operation=replace(operation, inputs=operation.inputs.after(*source)))
    if isinstance(operation, Weighted):
        if source is not AS_IT_IS:
            operation = operation.after(source.gain, source.shift)
    elif isinstance(operation, Affine) and not operation.is_per_value:
        operation = Affine(*source).then(operation.scale, operation.offset)
    elif is_table(step):
        tables = ChannelTables(step.evaluate, source, result)
        return replace(step, operation=tables, bounds=UNBOUNDED)
    else:
        return step
    return replace(step, operation=operation.then(1 / result.gain, -result.shift / result.gain))
