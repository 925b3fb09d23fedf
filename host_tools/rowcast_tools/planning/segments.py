"""Cuts a route into segments: the quickest cuts under a limit, or the smallest peak.

A segment's size is exactly what `layout.py` needs for it: the pages that it inherits, its weights,
its rings, and one pool for the scratch and for rows that the very next unit uses up.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..ir.layer import aligned
from ..targets import costs
from .plan import Segment
from .schedule import Schedule
from .workload import MOVE_CYCLES_PER_BYTE, Workload

Choices = list[list[Segment]]
IMPOSSIBLE = 1 << 62


def candidates(work: Workload, method: str) -> Choices:
    """For each node, every way to run a segment that ends with it."""
    return [list(_ending_at(work, stop, method)) for stop in range(1, len(work.tasks) + 1)]


def _ending_at(work: Workload, stop: int, method: str) -> Iterator[Segment]:
    starts, tasks, last = work.route.starts(stop, method), work.tasks, stop - 1
    if not starts:
        return
    schedule = work.route.schedule(stop, method)
    fleeting, first_row = schedule.fleeting, schedule.progress[-1 if tasks[last].accumulates else 0]
    is_page = tasks[last].last_reader >= stop and not tasks[last].accumulates and last > 0
    ends_last = is_page and schedule.order[schedule.order > 0][-1] == last
    largest = work.rules.piece_bytes // 2 or IMPOSSIBLE
    rings = weights = pool = last_need = cycles = latency = 0
    leads: dict[int, int] = {}  # the pages that die here, each with the lead that it demands
    for start in range(last, starts[0] - 1, -1):
        task = tasks[start]
        if start in schedule.refused:
            return
        need = work.pool_need(start, None, fleeting)
        pool, last_need = max(pool, need), need if start == last else last_need
        if start in fleeting:
            need = work.pool_need(task.readers[0], start, fleeting)
            pool = max(pool, need)
            last_need = max(last_need, need if task.readers[0] == last else 0)
        elif not task.external:
            rings += aligned(schedule.ring_rows[start] * task.shape.row_bytes)
        rings += work.own_scratch(start)
        weights += work.resident[start]
        cycles += work.cycles[start]
        early = int(first_row[start - schedule.start]) + (start == last)
        latency += work.cycles[start] * early // task.units
        leads.pop(start, None)
        for source in task.wanted:
            if is_page and tasks[source].last_reader < stop and tasks[source].page_bytes:
                leads[source] = max(
                    leads.get(source, 0), _lead(work, schedule, source, start, last)
                )
        fixed = work.base + work.route.held[start] + rings
        reading = costs.read_cycles(weights) if weights else 0
        whole = Segment(start, stop, fixed + weights + pool, cycles + reading, latency + reading)
        if start == last and start in starts and weights and not task.delivers:
            yield from _passes(work, whole, fixed, largest)
        if work.resident[start] > largest:
            return
        if start not in starts:
            continue
        yield whole
        page = tasks[last].page_bytes
        over = min(leads, key=leads.__getitem__, default=-1)
        saved = page - leads.get(over, page)
        if work.rules.piece_bytes and leads.get(over):
            saved = 0  # pages cannot move across pieces, so nothing could make room for the lead
        last_row = page - aligned(tasks[last].shape.size - tasks[last].shape.row_bytes)
        tail = min(last_row, pool - last_need) if ends_last else 0
        # Either saving ties buffers together, which tends to cost a move of the page.
        moved = whole.cycles + MOVE_CYCLES_PER_BYTE * page
        if saved > tail:
            yield whole._replace(size=whole.size - saved, cycles=moved, over=over, lead=leads[over])
        elif tail:
            yield whole._replace(size=whole.size - tail, cycles=moved, tail=tail)


def _lead(work: Workload, schedule: Schedule, source: int, reader: int, last: int) -> int:
    """How far below the source's page the last node's must start, to spare this reader's rows."""
    page, task, layer = work.tasks[source], work.tasks[last], work.layers[last]
    wanted = work.tasks[reader].wanted[source]
    row_bytes, source_bytes = task.shape.row_bytes, page.shape.row_bytes
    starts = np.arange(task.units) * row_bytes
    first = wanted[schedule.progress[:, reader - schedule.start]]
    leads = starts + row_bytes - first * source_bytes
    if reader == last and not work.parts[last]:
        if page.readers[-1:] == [last] and work.in_place(source, last):
            others = len(page.readers) > 1 and page.readers[-2] >= schedule.start
            same_rows = page.shape.height == task.units and (first == np.arange(task.units)).all()
            if same_rows and (not others or _read_early(work, schedule, source, last)):
                return 0
        elif layer.overlap_gap is not None:
            # A row that is being read for the last time need only be trailed.
            later = np.maximum(wanted[1:], first) * source_bytes
            trailing = starts + layer.overlap_gap - first * source_bytes
            clear = starts + row_bytes - np.minimum(later, (first + 1) * source_bytes)
            leads = np.minimum(leads, np.maximum(trailing, clear))
    return aligned(max(int(leads.max()), task.page_bytes - page.page_bytes, 0))


def _read_early(work: Workload, schedule: Schedule, source: int, last: int) -> bool:
    """Whether the other readers are done with each row before the last node overwrites it."""
    rows = np.arange(work.tasks[last].units)
    return all(
        (
            work.tasks[reader].wanted[source][schedule.progress[:, reader - schedule.start]] > rows
        ).all()
        for reader in work.tasks[source].readers[:-1]
        if reader >= schedule.start
    )


def _passes(work: Workload, whole: Segment, fixed: int, largest: int) -> Iterator[Segment]:
    layer, blocks = work.layers[whole.start], work.blocks(whole.start)
    repeated = layer.cycles_per_pass + costs.UNIT * work.tasks[whole.start].units + costs.READ
    paid = len(work.parts[whole.start][1:])
    for count in sorted({-(-blocks // passes) for passes in range(2, blocks + 1)} - {blocks}):
        channels, window = count * layer.block_channels, aligned(count * layer.block_bytes)
        if count <= work.blocks_per_call(whole.start) and window <= largest:
            cycles = whole.cycles + max(0, (blocks - 1) // count - paid) * repeated
            size = fixed + window + layer.scratch(channels)
            yield Segment(whole.start, whole.stop, size, cycles, cycles, channels)


def smallest_peak(choices: Choices) -> int:
    peaks = [0]
    for ending_here in choices:
        options = (max(peaks[each.start], each.size) for each in ending_here)
        peaks.append(min(options, default=IMPOSSIBLE))
    return peaks[-1]


def quickest(choices: Choices, limit: int, to_first_row: bool = False) -> list[Segment]:
    """`limit` must be at least the smallest peak."""
    best: dict[int, tuple[int, int, Segment]] = {0: (0, 0, Segment(0, 0, 0, 0, 0))}
    for stop, ending_here in enumerate(choices, 1):
        early = to_first_row and stop == len(choices)
        options = [
            (before[0] + (each.latency if early else each.cycles), max(before[1], each.size), each)
            for each in ending_here
            if each.size <= limit and (before := best.get(each.start))
        ]
        if options:
            best[stop] = min(options)
    path = [best[len(choices)][2]]
    while path[-1].start:
        path.append(best[path[-1].start][2])
    return path[::-1]
