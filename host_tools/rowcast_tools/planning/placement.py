"""Gives each buffer an offset, so that none overlaps another that is alive at the same time."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

_SEARCH_EFFORT = 40_000  # buffers placed, over all attempts


class Buffer(NamedTuple):
    size: int
    lifetime: range


def place(buffers: Sequence[Buffer]) -> tuple[list[int], int]:
    """The offsets and their peak. First fit, then a short seeded search over the order."""
    load: dict[int, int] = defaultdict(int)
    for buffer in buffers:
        for time in buffer.lifetime:
            load[time] += buffer.size
    bound = max(load.values())
    indices = range(len(buffers))
    orders = (
        sorted(indices, key=lambda i: (-len(buffers[i].lifetime), -buffers[i].size)),
        sorted(indices, key=lambda i: (len(buffers[i].lifetime) == 1, buffers[i].lifetime[0])),
    )
    order = min(orders, key=lambda each: _fit(buffers, each, bound)[1])
    offsets, peak = _fit(buffers, order, bound)
    chance = random.Random(0)
    for _ in range(_SEARCH_EFFORT // len(buffers)):
        if peak == bound:
            break
        trial = list(order)
        trial.insert(chance.randrange(len(trial)), trial.pop(chance.randrange(len(trial))))
        trial_offsets, trial_peak = _fit(buffers, trial, bound)
        if trial_peak <= peak:
            order, offsets, peak = trial, trial_offsets, trial_peak
    return offsets, peak


def _fit(buffers: Sequence[Buffer], order: list[int], bound: int) -> tuple[list[int], int]:
    offsets = [0] * len(buffers)
    taken: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for index in order:
        size, lifetime = buffers[index]
        others = sorted({extent for time in lifetime for extent in taken[time]})
        offset = 0
        for start, stop in others:
            if start - offset >= size:
                break
            offset = max(offset, stop)
        # Pages hug either end of the arena, which leaves one gap between them for the rest.
        if offset and len(lifetime) > 1 and max(stop for _, stop in others) <= bound - size:
            offset = bound - size
        offsets[index] = offset
        for time in lifetime:
            taken[time].append((offset, offset + size))
    return offsets, max(offset + each.size for offset, each in zip(offsets, buffers, strict=True))
