"""Runs a layer in passes and yet over its own input, by taking a strip of a few rows at a time.

Passes alone need the whole input until the last one. A strip makes all its passes before the next
starts, so its input rows are then free. The price is that each strip reads the weights again.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from .plan import Segment, StandIn
from .workload import MOVE_CYCLES_PER_BYTE, Workload

_STRIP_COUNTS = (2, 3, 4, 6, 8, 12, 16, 24, 32)
_MOST_PASSES = 16  # Each takes an entry in the tables.


def strips_of(units: int, rows: int) -> list[range]:
    """The short strip is first, since that one also reads the code and so is in no loop."""
    return [range(*ends) for ends in pairwise([0, *range((units - 1) % rows + 1, units + 1, rows)])]


def stand_ins_of(work: Workload, segment: Segment) -> list[StandIn]:
    """One for each pass but the first, if the segment runs in strips."""
    task, width = work.tasks[segment.start], segment.pass_channels
    firsts = range(width, task.shape.channels, width) if segment.strip_rows else ()
    return [StandIn(task.node, first, min(width, task.shape.channels - first)) for first in firsts]


def in_strips(work: Workload, passes: Segment) -> Iterator[Segment]:
    """Ways to run a layer's passes with its page over its source's."""
    rules, task, layer = work.rules, work.tasks[passes.start], work.layers[passes.start]
    count = -(-task.shape.channels // passes.pass_channels)
    if not (rules.rereads and task.has_alike_channels) or count > _MOST_PASSES:
        return
    ((source, wanted),) = task.wanted.items()
    page, costs = work.tasks[source], rules.costs
    if page.last_reader >= passes.stop or not page.page_bytes:
        return
    reading = costs.read_cycles(len(layer.weights)) + (count - 1) * costs.read_cycles(0)
    reading += round(costs.pace * (costs.seek + (count + 1) * costs.action))
    for rows in sorted({-(-task.units // each) for each in _STRIP_COUNTS}):
        strips = strips_of(task.units, rows)
        leads = (
            strip.stop * task.shape.row_bytes - int(wanted[strip.start]) * page.shape.row_bytes
            for strip in strips
        )
        head_start = work.aligned(max(*leads, task.page_bytes - page.page_bytes))
        cycles = (
            passes.cycles + (len(strips) - 1) * reading + MOVE_CYCLES_PER_BYTE * task.page_bytes
        )
        if head_start < task.page_bytes:
            yield passes._replace(
                size=passes.size - task.page_bytes + head_start,
                cycles=cycles,
                latency=cycles,
                overwrites=source,
                head_start=head_start,
                strip_rows=rows,
            )
