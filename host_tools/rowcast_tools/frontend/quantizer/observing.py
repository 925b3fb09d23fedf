"""What the samples show of each step: how far its channels go, and what its layers read."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import RowcastError
from ..floats.steps import Floats, Network, Range, Step
from ..floats.weighted import Conv, Dense, Reals
from .rounding import patches, patches_wanted

# A large model's layers share this many values of patches, which is 256 MB.
_MAX_PATCH_VALUES = 1 << 26


class Interval(NamedTuple):
    """The ends of each channel. A channel is a place on a step's last axis."""

    low: Reals
    high: Reals

    @property
    def width(self) -> Reals:
        return self.high - self.low

    @property
    def whole(self) -> Range:
        """The one range that holds every channel, and zero."""
        return min(0.0, float(self.low.min())), max(0.0, float(self.high.max()))

    def clip(self, low: Any, high: Any) -> Interval:
        return Interval(self.low.clip(low, high), self.high.clip(low, high))

    def widened(self, share: float) -> Interval:
        return Interval(self.low - share * self.width, self.high + share * self.width)


class Observed(NamedTuple):
    samples: int
    extremes: dict[Step, Interval]  # before the step's bounds, to show how near a channel came
    means: dict[Step, Floats]  # of each layer's source
    patches: dict[Step, list[Floats]]  # some of what each layer's filters were laid over

    def interval(self, step: Step) -> Interval:
        return self.extremes[step].clip(*step.bounds)


def observe(network: Network, samples: Iterable[NDArray[Any]], count: int) -> Observed:
    layers = {s: s.operation for s in network.steps if isinstance(s.operation, Conv | Dense)}
    means = {step: np.zeros(step.sources[0].dimensions, np.float32) for step in layers}
    share = _MAX_PATCH_VALUES // max(1, len(layers))
    wanted = {
        step: -(-patches_wanted(layer, step.sources[0].dimensions[-1], share) // count)
        for step, layer in layers.items()
    }
    observed = Observed(count, {}, means, {step: [] for step in layers})
    random = np.random.default_rng(0)
    for seen, sample in enumerate(samples, 1):
        values = {network.input: network.reals_of(sample)}
        _note(observed.extremes, network.input, values[network.input])
        for step in network.steps[1:]:
            unbounded = step.unbounded(*(values[source] for source in step.sources))
            values[step] = step.bounded(unbounded)
            _note(observed.extremes, step, unbounded)
        for step, layer in layers.items():
            source = values[step.sources[0]]
            means[step] += (source - means[step]) / seen
            if wanted[step]:
                observed.patches[step].append(patches(layer, source, wanted[step], random))
    return observed


def _note(extremes: dict[Step, Interval], step: Step, values: Floats) -> None:
    # numpy is slow to reduce short rows, so the first axis goes while the rows are long.
    rows = values.reshape(-1, *values.shape[-2:] or (1,))
    low, high = (
        each.reshape(-1, rows.shape[-1]).astype(np.float64) for each in (rows.min(0), rows.max(0))
    )
    ends = np.array([low.min(axis=0), high.max(axis=0)])
    ends = np.where(np.isfinite(ends), ends, ends.clip(*step.bounds))
    if not np.isfinite(ends).all():
        raise RowcastError(
            f"Layer {step.name} gives infinite or undefined values for a sample. "
            "Check that the samples have the range that the model was trained on."
        )
    before = extremes.get(step, ends)
    extremes[step] = Interval(np.minimum(before[0], ends[0]), np.maximum(before[1], ends[1]))
