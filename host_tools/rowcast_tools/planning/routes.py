"""Orders in which to visit a graph's nodes, with the row geometry that follows from each."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from ..ir.graph import Graph
from ..ir.layer import aligned
from .plan import Rules
from .schedule import Schedule, Task, pull_rows

_LONGEST_BAND = 64


class Route:
    """Nothing here depends on the kernels, so several back ends share one route."""

    def __init__(self, graph: Graph, order: Sequence[int], rules: Rules) -> None:
        self.graph, self.rules = graph, rules
        position = {node: index for index, node in enumerate(order)}
        readers = _readers(graph)
        outputs = {port.node for port in graph.outputs} - rules.by_rows
        self.tasks: list[Task] = []
        for index, node in enumerate(order):
            after = sorted(position[reader] for reader in readers[node])
            last = len(order) if node in outputs else max(after, default=index)
            sources = [position[source] for source in graph.nodes[node].sources]
            self.tasks.append(Task(graph, node, sources, self.tasks, after, last, rules))
        changes = [0] * (len(order) + 2)
        for index, task in enumerate(self.tasks):
            changes[index + 1] += task.page_bytes
            changes[task.last_reader + 1] -= task.page_bytes
        self.held = list(accumulate(changes))  # bytes of pages still wanted before each position
        self._schedules: dict[tuple[int, int], Schedule] = {}

    def changed(self, **rules: Any) -> Route:
        """The same order under other rules for the frame, the pieces or the alignment."""
        route = Route(self.graph, [task.node for task in self.tasks], replace(self.rules, **rules))
        # Only the schedules that start at the frame can depend on those rules.
        route._schedules = {key: each for key, each in self._schedules.items() if key[0]}
        return route

    def starts(self, stop: int, method: str) -> range:
        """Where a segment that ends before `stop` may start."""
        if method == "band":
            return range(stop == len(self.tasks))
        if method == "page":
            # The frame itself needs no page.
            return range(stop - 1, stop) if stop > 2 else range(stop == 2)
        return range(0 if stop == len(self.tasks) else max(0, stop - _LONGEST_BAND), stop)

    def schedule(self, stop: int, method: str) -> Schedule:
        """One schedule serves every segment that ends before `stop`, wherever it starts."""
        key = (self.starts(stop, method)[0], stop)
        if key not in self._schedules:
            self._schedules[key] = pull_rows(self.tasks, range(*key), self.rules)
        return self._schedules[key]


def routes_of(graph: Graph, rules: Rules, reorder: bool = True) -> list[Route]:
    """The first keeps the graph's own order."""
    orders = [list(range(len(graph.nodes)))]
    if reorder:
        orders += [_freeing_first(graph), _branch_by_branch(graph)]
    return [Route(graph, order, rules) for order in dict.fromkeys(map(tuple, orders))]


def _readers(graph: Graph) -> list[set[int]]:
    readers: list[set[int]] = [set() for _ in graph.nodes]
    for index, node in enumerate(graph.nodes):
        for source in node.sources:
            readers[source].add(index)
    return readers


def _freeing_first(graph: Graph) -> list[int]:
    """Of the nodes that are ready, takes the one that leaves the fewest bytes of pages alive."""
    nodes, readers = graph.nodes, _readers(graph)
    unread = Counter({index: len(each) for index, each in enumerate(readers)})
    unread.update(port.node for port in graph.outputs)
    missing = [len(set(node.sources)) for node in nodes]

    def growth(index: int) -> tuple[int, int]:
        freed = sum(nodes[s].tensor.shape.size for s in set(nodes[index].sources) if unread[s] == 1)
        return nodes[index].tensor.shape.size - freed, index

    order, ready = [], [index for index, count in enumerate(missing) if not count]
    chosen = graph.frame
    ready.remove(chosen)
    while True:
        order.append(chosen)
        unread.subtract(set(nodes[chosen].sources))
        for reader in readers[chosen]:
            missing[reader] -= 1
            if not missing[reader]:
                ready.append(reader)
        if not ready:
            return order
        chosen = min(ready, key=growth)
        ready.remove(chosen)


def _branch_by_branch(graph: Graph) -> list[int]:
    """Finishes each branch before the next, starting with the one whose pages are largest."""
    nodes, readers = graph.nodes, _readers(graph)
    # What a branch needs at its widest, less what it leaves behind at its end.
    widest = [aligned(node.tensor.shape.size) for node in nodes]
    end = list(widest)
    for index in reversed(range(len(nodes))):
        if len(readers[index]) == 1 and len(set(nodes[min(readers[index])].sources)) == 1:
            (reader,) = readers[index]
            widest[index], end[index] = max(widest[index], widest[reader]), end[reader]
    missing = [len(set(node.sources)) for node in nodes]
    ready = [(-len(nodes) * (i == graph.frame), 0, i) for i, n in enumerate(missing) if not n]
    order: list[int] = []
    while ready:
        order.append(heapq.heappop(ready)[2])
        for reader in readers[order[-1]]:
            missing[reader] -= 1
            if not missing[reader]:
                heapq.heappush(ready, (-len(order), end[reader] - widest[reader], reader))
    return order
