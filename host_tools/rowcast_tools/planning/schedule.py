"""The order of rows within a segment, and the ring heights that follow from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..ir.graph import Graph
from ..ir.layer import aligned
from .plan import Rules


class Task:
    """A node as the planner sees it: row geometry, but no op. Other tasks are named by position."""

    def __init__(
        self,
        graph: Graph,
        node: int,
        sources: list[int],
        earlier: Sequence[Task],
        readers: list[int],
        last_reader: int,  # past the last task for an output
        rules: Rules,
    ) -> None:
        self.node, self.sources, self.readers = node, sources, readers
        self.last_reader = last_reader
        op, tensor = graph.nodes[node].op, graph.nodes[node].tensor
        self.shape = tensor.shape
        self.units = graph.units(graph.nodes[node])
        self.accumulates = self.units != tensor.shape.height or op.lies_in_state
        self.has_state = node in graph.states
        self.finishes_frame = op.finishes_frame
        self.has_alike_channels = op.has_alike_channels
        self.is_frame = node == graph.frame  # the caller sends its rows, and no kernel makes them
        self.delivers = node in rules.by_rows
        self.in_callers_buffer = rules.buffered and self.is_frame
        self.in_arena = not (self.in_callers_buffer or op.lies_in_state)
        self.page_bytes = aligned(tensor.shape.size, rules.alignment) * self.in_arena
        self.depth: int = max((earlier[source].depth + 1 for source in sources), default=0)
        # For each unit: each source that it reads, with the first and last unit wanted there.
        self.needs: list[list[tuple[int, int, int]]] = [[] for _ in range(self.units)]
        # For each source: the first of its rows that is still wanted once so many units are made.
        self.wanted: dict[int, NDArray[np.int64]] = {}
        # A short branch goes first, so that its source need not wait for a long one.
        reads = zip(sources, graph.row_spans(graph.nodes[node]), strict=True)
        for source, span in sorted(reads, key=lambda read: earlier[read[0]].depth):
            other = earlier[source]
            # A source that accumulates has its row only after its last unit.
            height, lag = other.shape.height, other.units - other.shape.height
            firsts = np.full(self.units + 1, height)
            for unit in range(self.units):
                inside = span.positions(unit)
                if inside[0] < 0 or inside[-1] >= height:
                    inside = inside[max(0, -(inside[0] // inside.step)) :]
                    inside = range(inside.start, min(inside.stop, height), inside.step)
                if inside:
                    firsts[unit] = inside[0]
                    if other.in_arena:
                        self.needs[unit].append((source, inside[0] + lag, inside[-1] + lag))
                    elif other.has_state:  # Its one unit makes all its rows.
                        self.needs[unit].append((source, 0, 0))
            firsts = np.minimum.accumulate(firsts[::-1])[::-1]
            self.wanted[source] = np.minimum(self.wanted.get(source, firsts), firsts)
        # It makes this many units at a time, and the first of them waits for what they all need.
        self.batch = 2 if rules.pairs_rows and not (self.is_frame or self.accumulates) else 1
        self.batches = range(0, self.units, self.batch)  # where each starts
        # Making a whole burst at once leaves the most time for the next one's errand.
        bursts = op.bursts(tensor) if rules.pairs_rows else None
        self.has_errands = bool(bursts)
        if bursts:
            self.batch, self.batches = bursts.step, bursts
        for start in self.batches if self.batch > 1 else ():
            for unit in range(max(start, 0) + 1, min(start + self.batch, self.units)):
                self.needs[max(start, 0)] += self.needs[unit]

    def batch_at(self, unit: int) -> int:
        """How many units it makes together with this one, which starts a batch."""
        return min(self.batch - (unit - self.batches.start) % self.batch, self.units - unit)


class Schedule(NamedTuple):
    """The order in which a segment's nodes make their units, and the rings which that needs."""

    start: int
    order: NDArray[np.int32]
    ring_rows: dict[int, int]
    refused: dict[int, int]  # the rows needed by each ring that the rules make too short
    transient: set[int]  # nodes that need no ring, since the very next unit uses up each row
    progress: NDArray[np.int32]  # before each of the last node's units, every node's units so far


def pull_rows(tasks: Sequence[Task], nodes: range, rules: Rules) -> Schedule:
    """Makes each row just before it is needed. Whatever outlives the segment is a page.

    Moving the segment's start changes neither the order nor the rings of the nodes after it.
    """
    start, last_node = nodes.start, nodes[-1]
    pages = [node for node in nodes if tasks[node].last_reader >= nodes.stop]
    # Pages advance together, so that branches from one band stay close.
    goals = sorted(
        ((unit + 1) / tasks[node].units, -node, unit)
        for node in nodes
        if tasks[node].last_reader >= nodes.stop or tasks[node].delivers
        for unit in range(tasks[node].units)
    )
    # Readers finish before their sources, whose rings would otherwise run ahead of them.
    goals += [(1, -n, tasks[n].units - 1) for n in reversed(nodes) if tasks[n].finishes_frame]
    made = [tasks[node].units if tasks[node].in_callers_buffer else 0 for node in nodes]
    ring_rows = {node: min(tasks[node].batch, tasks[node].units) for node in nodes}
    lasting = {*pages, *(node for node in nodes if tasks[node].is_frame)}
    order: list[int] = []
    progress: list[list[int]] = []
    latest = -1
    for _, goal, goal_unit in goals:
        wanted = [(-goal, goal_unit)]
        while wanted:
            node, unit = wanted[-1]
            if made[node - start] > unit:
                wanted.pop()
                continue
            needs = tasks[node].needs[made[node - start]]
            for source, _, last in needs:
                if source >= start and made[source - start] <= last:
                    wanted.append((source, last))
                    break
            else:
                for source, first, _ in needs:
                    if source >= start:
                        age = made[source - start] - first
                        if age > ring_rows[source]:
                            ring_rows[source] = age
                        if source != latest:
                            lasting.add(source)
                count = tasks[node].batch_at(made[node - start])
                if node == last_node:
                    progress += [made.copy()] * count
                made[node - start] += count
                order += [node] * count
                latest = node
    ring_rows.update({node: tasks[node].shape.height for node in pages})
    refused = _apply_rules(tasks, ring_rows, set(pages), rules)
    transient = {
        node
        for node in nodes
        if node not in lasting and ring_rows[node] == 1 == len(tasks[node].readers)
        if not tasks[node].accumulates and not tasks[node].delivers
    }
    steps, snapshots = np.array(order, np.int32), np.array(progress or [made], np.int32)
    return Schedule(start, steps, ring_rows, refused, transient, snapshots)


def _apply_rules(
    tasks: Sequence[Task], ring_rows: dict[int, int], pages: set[int], rules: Rules
) -> dict[int, int]:
    """Sets the heights that the user asked for. Returns the rows needed by each that is too low."""
    if not (rules.rings_by_layer or rules.band_rows or rules.ring_rows):
        return {}
    by_depth: dict[int, int] = {}
    for node in ring_rows.keys() - pages:
        by_depth[tasks[node].depth] = max(by_depth.get(tasks[node].depth, 0), ring_rows[node])
    refused = {}
    for node, needed in ring_rows.items():
        task, rows = tasks[node], needed
        if task.has_state and not task.in_arena:
            continue
        if node not in pages:
            rows = by_depth[task.depth] if rules.rings_by_layer else rules.band_rows or needed
        ring_rows[node] = min(rules.ring_rows.get(task.node, rows), task.shape.height)
        if ring_rows[node] < needed:
            refused[node] = needed
    return refused
