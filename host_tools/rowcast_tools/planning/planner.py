"""Chooses a plan for a budget, and lays it out."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence

from ..graph import Graph
from ..layer import Layer, aligned
from .placement import Buffer, place
from .plan import Placement, Plan, Read, Segment, control_bytes, counters_offset, tasks_of
from .schedule import pull_rows
from .segments import candidates, quickest, smallest_peak


class Planner:
    def __init__(self, graph: Graph, layers: Sequence[Layer], method: str, mapped: bool) -> None:
        self._tasks = tasks_of(graph, layers)
        self._mapped = mapped
        self._choices = candidates(self._tasks, method, mapped)
        least = smallest_peak(self._choices)
        self._limits = sorted({s.size for each in self._choices for s in each if s.size >= least})
        self.smallest = self._lay_out(quickest(self._choices, least))

    def within(self, arena_bytes: int, tolerance: float) -> Plan | None:
        """The smallest plan that fits and is at most `tolerance` slower than the quickest."""
        limits = [limit for limit in self._limits if limit <= arena_bytes]
        if arena_bytes < self.smallest.arena_bytes:
            return None

        def cycles(limit: int) -> int:
            return sum(segment.cycles for segment in quickest(self._choices, limit))

        allowed = cycles(limits[-1]) * (1 + tolerance)
        limit = limits[bisect_left(limits, True, key=lambda each: cycles(each) <= allowed)]
        # A limit bounds the bytes in use. Placing them may leave gaps.
        while limit > limits[0]:
            plan = self._lay_out(quickest(self._choices, limit))
            if plan.arena_bytes <= arena_bytes:
                return plan
            limit = max(each.size for each in plan.segments) - (plan.arena_bytes - arena_bytes)
        return self.smallest

    def _lay_out(self, segments: list[Segment]) -> Plan:
        tasks = self._tasks
        schedules = [pull_rows(tasks, segment.nodes) for segment in segments]
        time_of = [time for time, segment in enumerate(segments) for _ in segment.nodes]
        time_of.append(len(segments) - 1)
        ring_rows = {n: rows for each in schedules for n, rows in each.ring_rows.items()}
        buffers = [
            Buffer(
                aligned(ring_rows[node] * task.shape.row_bytes),
                range(time_of[node], time_of[task.last_reader] + 1),
            )
            for node, task in enumerate(tasks)
        ]
        loads = [self._loads(segment) for segment in segments]
        for time, segment in enumerate(segments):
            scratch = max(tasks[n].layer.scratch(self._channels(segment, n)) for n in segment.nodes)
            now = range(time, time + 1)
            buffers += [Buffer(aligned(len(loads[time][0])), now), Buffer(scratch, now)]
        base = control_bytes(tasks)
        offsets, peak = place(buffers)

        placements, working_space = [], []
        steps: list[int | Read] = []
        for time, segment in enumerate(segments):
            pair = range(len(tasks) + 2 * time, len(tasks) + 2 * time + 2)
            extents = [(base + offsets[each], buffers[each].size) for each in pair]
            working_space.append([(0, base), *extents])
            (window, _), (scratch, _) = extents
            for data in loads[time]:
                steps += [Read(window, data)] if data else []
                steps += schedules[time].order
            for node in segment.nodes:
                channels = self._channels(segment, node)
                ring = base + offsets[node]
                placements.append(Placement(ring, ring_rows[node], window, scratch, channels))
                window += aligned(len(tasks[node].layer.weights))
        return Plan(
            tuple(segments),
            tuple(placements),
            tuple(steps),
            tuple(working_space),
            counters_offset(tasks),
            base + peak,
            self._mapped,
        )

    def _channels(self, segment: Segment, node: int) -> int:
        return segment.pass_channels or self._tasks[node].shape.channels

    def _loads(self, segment: Segment) -> list[bytes]:
        """What is read from the file before each of the segment's passes."""
        layers = [self._tasks[node].layer for node in segment.nodes]
        if segment.pass_channels:
            return layers[0].pass_weights(segment.pass_channels)
        return [b"" if self._mapped else b"".join(layer.padded_weights for layer in layers)]
