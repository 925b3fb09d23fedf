"""Measures what one layer's errors do to the outputs, with every other layer left in float."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from ..floats.steps import Floats, Network, Step
from ..floats.weighted import Conv
from .ties import only_table

# Each trial runs the rest of the network again. This much work takes a few seconds.
_WORK = 2e9
_WORK_PER_CALL = 10_000
_MOST_SAMPLES = 8
MOST_TRIALS = 64


def samples_for(network: Network, trials: int) -> int:
    """How many samples this many trials can afford."""

    def work(step: Step) -> int:
        layer = step.operation
        taps = layer.rows.taps * layer.columns.taps if isinstance(layer, Conv) else 1
        return taps * (math.prod(step.dimensions) + _WORK_PER_CALL)

    each = max(1, trials) * sum(map(work, network.steps))
    return min(_MOST_SAMPLES, math.ceil(_WORK / each))


def damage(
    network: Network,
    exact: Mapping[Step, Floats],
    changes: Mapping[Step, Floats],
    scales: Mapping[Step, float],
) -> float:
    """The mean squared error that `changes` cause in the steps of `scales`, in int8 steps."""
    values = dict(changes)
    for step in network.steps[1:]:
        if step not in changes and any(source in values for source in step.sources):
            values[step] = step.evaluate(*(values.get(s, exact[s]) for s in step.sources))
    errors = ((values[s] - exact[s]) / scale for s, scale in scales.items() if s in values)
    return sum(float(np.square(np.nan_to_num(each).clip(-255, 255)).mean()) for each in errors)


class Blame:
    """Finds where the damage starts. Later layers only inherit it, however noisy they look."""

    def __init__(self, network: Network, scales: Mapping[Step, float]) -> None:
        self._network, self._readers, self._scales = network, network.readers(), scales
        self._samples_left = samples_for(network, min(len(network.steps), MOST_TRIALS))
        self._totals: dict[Step, float] = {}

    def add(self, exact: Mapping[Step, Floats], found: Mapping[Step, Floats]) -> None:
        """`found` has what the int8 graph gave, for the steps that have a node."""
        if not self._samples_left:
            return
        self._samples_left -= 1
        values: dict[Step, Floats] = {}
        errors = {}
        for step in self._network.steps:
            sources = [values[source] for source in step.sources]
            ideal = step.evaluate(*sources) if sources else exact[step]
            values[step] = found.get(step, ideal)
            # What the next function ignores is clipped on purpose, so errors count after it.
            if step in found and (table := only_table(self._readers[step])):
                errors[step] = table, table.evaluate(found[step]) - table.evaluate(ideal)
            elif step in found:
                errors[step] = step, found[step] - ideal
        if not self._totals:
            noise = {step: _noise(exact[place], error) for step, (place, error) in errors.items()}
            self._totals = dict.fromkeys(sorted(noise, key=noise.__getitem__)[-MOST_TRIALS:], 0.0)
        for step in self._totals:
            place, error = errors[step]
            changes = {place: exact[place] + error}
            self._totals[step] += damage(self._network, exact, changes, self._scales)

    def worst_first(self) -> list[Step]:
        harmful = (step for step, total in self._totals.items() if total)
        return sorted(harmful, key=lambda step: -self._totals[step])


def _noise(exact: Floats, errors: Floats) -> float:
    """The mean over the channels of their error's share, so that a large one hides no other."""
    signal, noise = (
        np.square(each, dtype=np.float64).reshape(-1, *each.shape[-1:]).sum(axis=0)
        for each in (exact, errors)
    )
    return float(np.mean(noise / (signal + noise + 1e-30)))
