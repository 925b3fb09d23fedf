"""Cuts the graph into segments: the quickest cuts under a limit, or the smallest peak."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate

from .. import costs
from ..layer import aligned
from .plan import Segment, Task, control_bytes
from .schedule import pull_rows

_LONGEST_BAND = 64


def candidates(tasks: Sequence[Task], method: str, mapped: bool) -> list[list[Segment]]:
    """For each node, every way to run a segment that ends with it."""
    changes = [control_bytes(tasks)] + [0] * (len(tasks) + 1)
    for node, task in enumerate(tasks):
        changes[node + 1] += aligned(task.shape.size)
        changes[task.last_reader + 1] -= aligned(task.shape.size)
    held = list(accumulate(changes))  # pages alive across the cut before each node

    def starts(stop: int) -> range:
        if method == "band":
            return range(stop == len(tasks))
        if method == "page":
            # The frame itself needs no page.
            return range(stop - 1, stop) if stop > 2 else range(stop == 2)
        return range(max(0, stop - _LONGEST_BAND), stop)

    return [
        list(_ending_at(tasks, stop, starts(stop), held, mapped))
        for stop in range(1, len(tasks) + 1)
    ]


def _ending_at(
    tasks: Sequence[Task], stop: int, starts: range, held: list[int], mapped: bool
) -> Iterator[Segment]:
    if not starts:
        return
    ring_rows = pull_rows(tasks, range(starts[0], stop)).ring_rows
    rings = weights = scratch = cycles = 0
    for start in range(stop - 1, starts[0] - 1, -1):
        shape, layer = tasks[start].shape, tasks[start].layer
        rings += aligned(ring_rows[start] * shape.row_bytes)
        weights += 0 if mapped else aligned(len(layer.weights))
        scratch = max(scratch, layer.scratch(shape.channels))
        cycles += layer.cycles + costs.UNIT * shape.height
        if start not in starts:
            continue
        nodes, fixed = range(start, stop), held[start] + rings
        total = cycles + (costs.read_cycles(weights) if weights else 0)
        yield Segment(nodes, 0, fixed + weights + scratch, total)
        if len(nodes) == 1 and layer.block_channels and not mapped:
            blocks = -(-shape.channels // layer.block_channels)
            repeated = layer.cycles_per_pass + costs.UNIT * shape.height + costs.READ
            for count in sorted(
                {-(-blocks // passes) for passes in range(2, blocks + 1)} - {blocks}
            ):
                channels = count * layer.block_channels
                size = fixed + aligned(count * layer.block_bytes) + layer.scratch(channels)
                yield Segment(nodes, channels, size, total + (blocks - 1) // count * repeated)


def smallest_peak(choices: list[list[Segment]]) -> int:
    peaks = [0]
    for ending_here in choices:
        options = (max(peaks[each.nodes.start], each.size) for each in ending_here)
        peaks.append(min(options, default=1 << 62))
    return peaks[-1]


def quickest(choices: list[list[Segment]], limit: int) -> list[Segment]:
    """`limit` must be at least the smallest peak."""
    best: dict[int, tuple[int, int, Segment | None]] = {0: (0, 0, None)}
    for stop, ending_here in enumerate(choices, 1):
        options = [
            (before[0] + each.cycles, max(before[1], each.size), each)
            for each in ending_here
            if each.size <= limit and (before := best.get(each.nodes.start))
        ]
        if options:
            best[stop] = min(options, key=lambda option: option[:2])
    path: list[Segment] = []
    while last := best[path[-1].nodes.start if path else len(choices)][2]:
        path.append(last)
    return path[::-1]
