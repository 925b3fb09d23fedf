"""The order of rows within a segment, and the ring heights that follow from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .plan import Task


class Schedule(NamedTuple):
    order: list[int]
    ring_rows: dict[int, int]


def pull_rows(tasks: Sequence[Task], nodes: range) -> Schedule:
    """Makes each row just before it is needed. Whatever outlives the segment is a page.

    Moving the segment's start changes neither the order nor the rings of the nodes after it.
    """
    start = nodes.start
    pages = [node for node in nodes if tasks[node].last_reader >= nodes.stop]
    # Pages advance together, so that branches from one band stay close.
    goals = sorted(
        ((row + 1) / tasks[node].shape.height, -node, row)
        for node in pages
        for row in range(tasks[node].shape.height)
    )
    if start == 0:
        goals.append((1, 0, tasks[0].shape.height - 1))  # a stream must be left at a frame's end
    made = dict.fromkeys(nodes, 0)
    ring_rows = dict.fromkeys(nodes, 1)
    order = []
    for _, goal, goal_row in goals:
        wanted = [(-goal, goal_row)]
        while wanted:
            node, row = wanted[-1]
            if made[node] > row:
                wanted.pop()
                continue
            needs = tasks[node].needs[made[node]]
            for source, _, last in needs:
                if source >= start and made[source] <= last:
                    wanted.append((source, last))
                    break
            else:
                for source, first, _ in needs:
                    if source >= start and made[source] - first > ring_rows[source]:
                        ring_rows[source] = made[source] - first
                made[node] += 1
                order.append(node)
    ring_rows.update({node: tasks[node].shape.height for node in pages})
    return Schedule(order, ring_rows)
