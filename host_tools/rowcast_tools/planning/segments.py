"""Cuts a route into segments: the quickest cuts under a limit, or the smallest peak.

A segment's size is exactly what `layout.py` needs for it: the pages that it inherits, its code,
its weights, its rings, and one pool for the scratch and for rows that the very next unit uses up.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .plan import Segment
from .schedule import Schedule
from .sharing import waiting_cycles
from .strips import in_strips
from .workload import MOVE_CYCLES_PER_BYTE, Workload

Choices = list[list[Segment]]
IMPOSSIBLE = 1 << 62


def segment_choices(work: Workload, method: str) -> Choices:
    """For each node, every way to run a segment that ends with it."""
    return [list(_ending_at(work, stop, method)) for stop in range(1, len(work.tasks) + 1)]


def _ending_at(work: Workload, stop: int, method: str) -> Iterator[Segment]:
    starts, tasks, last = work.route.starts(stop, method), work.tasks, stop - 1
    if not starts:
        return
    schedule = work.route.schedule(stop, method)
    transient = schedule.transient
    first_row = schedule.progress[-1 if tasks[last].accumulates else 0]
    is_page = tasks[last].last_reader >= stop
    is_page &= not (tasks[last].accumulates or tasks[last].is_frame)
    computed = (node for node in schedule.order[::-1] if not tasks[node].is_frame)
    ends_last = is_page and next(computed) == last
    largest = work.rules.piece_bytes // 2 or IMPOSSIBLE
    # The segment grows backwards, one node at a time, and these are its totals so far.
    rings = weights = pool = last_need = cycles = latency = code = in_place = walked = 0
    routines: set[bytes] = set()
    head_starts: dict[int, int] = {}  # for each page that is last read here
    for start in range(last, starts[0] - 1, -1):
        task = tasks[start]
        if start in schedule.refused:
            return
        need = work.pool_need(start, None, transient)
        pool, last_need = max(pool, need), need if start == last else last_need
        if start in transient:
            need = work.pool_need(task.readers[0], start, transient)
            pool = max(pool, need)
            last_need = max(last_need, need if task.readers[0] == last else 0)
        elif task.in_arena:
            rings += work.row_bytes(start, schedule.ring_rows[start])
        rings += work.own_scratch(start)
        weights += work.weights[start]
        if not work.resident_code and (routine := work.layers[start].code) not in routines:
            routines.add(routine)
            code += len(routine)
        if code > largest or (code > work.rules.code_bytes and start < last):
            return
        if task.has_errands:
            cycles += waiting_cycles(work.layers[start].cycles, cycles)
        cycles += work.cycles[start]
        early = int(first_row[start - schedule.start]) + (start == last)
        latency += work.cycles[start] * early // task.units
        head_starts.pop(start, None)
        for source in task.wanted:
            if is_page and tasks[source].last_reader < stop and tasks[source].page_bytes:
                needed = _head_start(work, schedule, source, start, last)
                head_starts[source] = max(head_starts.get(source, 0), needed)
        fixed = work.base + work.route.held[start] + rings + work.aligned(code)
        if not work.weights[start]:
            in_place += len(work.layers[start].weights)
            walked += len(work.layers[start].weights) * task.units
        reading = work.loading_cycles(weights, code)
        reading += work.rules.costs.psram_cycles(in_place, walked)
        whole = Segment(start, stop, fixed + weights + pool, cycles + reading, latency + reading)
        if start == last and start in starts and weights and not task.delivers:
            for passes in _passes(work, whole, fixed, largest):
                yield from (passes, *in_strips(work, passes))
        if work.weights[start] > largest:
            return
        if start not in starts:
            continue
        yield whole
        page = tasks[last].page_bytes
        older = min(head_starts, key=head_starts.__getitem__, default=-1)
        saved = page - head_starts.get(older, page)
        if work.rules.piece_bytes and head_starts.get(older):
            saved = 0  # pages cannot move across pieces to make room for a head start
        last_row = page - work.row_bytes(last, tasks[last].shape.height - 1)
        borrowed = min(last_row, pool - last_need) if ends_last else 0
        # The page may be written over an older one, or lend its last row to the pool. Either
        # saving fixes where the page must lie, which tends to cost a move.
        size, moved = whole.size - max(saved, borrowed), whole.cycles + MOVE_CYCLES_PER_BYTE * page
        if saved > borrowed:
            yield whole._replace(size=size, cycles=moved, overwrites=older, head_start=page - saved)
        elif borrowed:
            yield whole._replace(size=size, cycles=moved, borrowed=borrowed)


def _head_start(work: Workload, schedule: Schedule, source: int, reader: int, last: int) -> int:
    """How far below the source's page the last node's must start, to spare this reader's rows."""
    page, task, layer = work.tasks[source], work.tasks[last], work.layers[last]
    wanted = work.tasks[reader].wanted[source]
    row_bytes, source_bytes = task.shape.row_bytes, page.shape.row_bytes
    starts = np.arange(task.units) * row_bytes
    first = wanted[schedule.progress[:, reader - schedule.start]]
    head_starts = starts + row_bytes - first * source_bytes
    if reader == last and not work.parts[last]:
        if page.readers[-1:] == [last] and work.in_place(source, last):
            others = len(page.readers) > 1 and page.readers[-2] >= schedule.start
            same_rows = (
                page.shape.height == task.units and (wanted[:-1] == np.arange(task.units)).all()
            )
            if same_rows and (not others or _read_early(work, schedule, source, last)):
                return 0
        elif layer.overlap_gap is not None and not work.shared[last]:
            # The result may overlap a row that is being read for the last time, by keeping behind.
            later = np.maximum(wanted[1:], first) * source_bytes
            behind = starts + layer.overlap_gap - first * source_bytes
            clear = starts + row_bytes - np.minimum(later, (first + 1) * source_bytes)
            head_starts = np.minimum(head_starts, np.maximum(behind, clear))
    return work.aligned(max(int(head_starts.max()), task.page_bytes - page.page_bytes, 0))


def _read_early(work: Workload, schedule: Schedule, source: int, last: int) -> bool:
    """Whether the other readers are done with each row before the last node overwrites it."""
    rows, progress = np.arange(work.tasks[last].units), schedule.progress
    return all(
        (work.tasks[reader].wanted[source][progress[:, reader - schedule.start]] > rows).all()
        for reader in work.tasks[source].readers[:-1]
        if reader >= schedule.start
    )


def _passes(work: Workload, whole: Segment, fixed: int, largest: int) -> Iterator[Segment]:
    """Ways to run one layer in several passes, each with only some of its weights in RAM."""
    layer, blocks = work.layers[whole.start], work.blocks(whole.start)
    costs, units = work.rules.costs, work.tasks[whole.start].units
    repeated = layer.cycles_per_pass + costs.unit * units
    if work.shared[whole.start]:  # The cores repeat their work side by side.
        repeated = repeated * -(-units // work.tasks[whole.start].batch) // units
    repeated += costs.read_cycles(0)
    paid = len(work.parts[whole.start][1:])
    for count in sorted({-(-blocks // passes) for passes in range(2, blocks + 1)} - {blocks}):
        last_pass = ((blocks - 1) % count + 1) * layer.block_bytes + layer.tail_bytes
        weight_buffer = work.aligned(max(count * layer.block_bytes, last_pass))
        channels = count * layer.block_channels
        if count <= work.blocks_per_call(whole.start) and weight_buffer <= largest:
            cycles = whole.cycles + max(0, (blocks - 1) // count - paid) * repeated
            size = fixed + weight_buffer + work.scratch_for(whole.start, channels)
            yield Segment(whole.start, whole.stop, size, cycles, cycles, channels)


def smallest_peak(choices: Choices) -> int:
    """The least arena in which some chain of segments covers the whole route."""
    peaks = [0]
    for ending_here in choices:
        options = (max(peaks[each.start], each.size) for each in ending_here)
        peaks.append(min(options, default=IMPOSSIBLE))
    return peaks[-1]


def quickest(choices: Choices, limit: int, to_first_row: bool = False) -> list[Segment]:
    """The quickest chain of segments within `limit`, which must reach the smallest peak."""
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
