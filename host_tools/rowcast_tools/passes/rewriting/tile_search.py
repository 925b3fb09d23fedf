"""Finds the tiles that recompute least under a limit on the arena.

It is a search for the shortest path along the graph, from one cut between nodes to another. An
untiled segment costs nothing. A tiled run of nodes costs the values that its halos repeat. Sizing a
run means planning its largest tile, which is slow, so that waits until the search reaches the run.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from rowcast import layout

from ...ir.graph import Graph, Node, Port
from ...ir.layer import Layer
from ...ir.ops.elementwise import Frame
from ...planning import Planner, Rules, routes_of
from .ranges import Box, Builder
from .tiles import Tiling, add_tile

_COLUMNS = (2, 3, 4, 6, 8, 12)
_ROWS = (2, 4, 8)
_ENDS_PER_START = 8
_LEAST_WIDTH = 4  # a narrower map is no use to split
_LONGEST_RUN = 48
_MOST_COPIES = 400  # nodes that one run may become
_CROP = Layer("move", weights=bytes(28))  # stands in for a crop, of which only the size matters


class Tiles(NamedTuple):
    tilings: tuple[Tiling, ...]
    arena_bytes: int  # estimated
    extra_macs: int
    extra_nodes: int


class _Cost(NamedTuple):
    macs: int
    values: int
    nodes: int


class TileSearch:
    def __init__(self, planner: Planner) -> None:
        """`planner`'s first route must keep the graph's order."""
        self._work = work = planner.works[0]
        self._graph, self._tasks, self._held = work.route.graph, work.tasks, work.route.held
        self._untiled: list[dict[int, int]] = [
            {} for _ in self._held
        ]  # the least size for each stop
        for ending in planner.choices[0]:
            for start, stop, size, *_ in ending:
                self._untiled[start][stop] = min(size, self._untiled[start].get(stop, size))
        self._cost, self._peak = cache(self._count), cache(self._plan_tile)
        self._runs = cache(lambda start: list(self._runs_from(start)))
        self.planned = 0

    def _is_narrow(self, cut: int) -> bool:
        """Tiles start and end only at cuts across which few bytes are held, or where maps end."""
        held = self._held
        if cut in (1, len(self._tasks)):
            return True
        maps_end = self._tasks[cut].shape.width < _LEAST_WIDTH
        return held[cut] <= held[cut - 1] and (held[cut] <= held[cut + 1] or maps_end)

    def _runs_from(self, start: int) -> Iterator[list[Tiling]]:
        """For each place where a run may end, its tilings from the coarsest to the finest."""
        if self._tasks[start].is_frame or not self._is_narrow(start):
            return
        inputs: set[int] = set()
        reach = ends = 0
        for last in range(start, min(len(self._tasks), start + _LONGEST_RUN)):
            task, layer = self._tasks[last], self._work.layers[last]
            inputs |= {source for source in task.sources if source < start}
            stays_whole = layer.hook or layer.keeps_scratch or task.has_state
            if stays_whole or len(inputs) != 1 or ends == _ENDS_PER_START:
                return
            if start < last and reach <= last and self._is_narrow(last + 1):
                ends += 1
                height, width, _ = task.shape
                most = _MOST_COPIES // (last + 2 - start)
                counts = sorted({min(each, width, most) for each in _COLUMNS})
                splits = [(count, 1) for count in counts if count > 1]
                splits += [(counts[-1], r) for r in _ROWS if r <= min(height, most // counts[-1])]
                yield [Tiling(start, last + 1, *split) for split in splits]
            reach = max(reach, len(self._tasks) if task.delivers else task.last_reader)

    def _count(self, tiling: Tiling) -> _Cost:
        macs = values = nodes = 0
        needs = tiling.needs(self._graph)
        for index in range(tiling.start, tiling.stop):
            node = self._graph.nodes[index]
            height, width, channels = node.tensor.shape
            pixels = sum(len(b.rows) * len(b.columns) for n in needs if (b := n.get(index)))
            extra = max(0, pixels - height * width)
            macs += node.op.macs(node.tensor) * extra // (height * width)
            values, nodes = values + extra * channels, nodes + len(needs) - 1
        return _Cost(macs, values, nodes + len(needs) + 1)

    def _floor(self, tiling: Tiling) -> int:
        """The bytes held while any one tile runs: the run's input, and the other tiles' results."""
        page, tiles = self._tasks[tiling.stop - 1].page_bytes, tiling.columns * tiling.rows
        return self._held[tiling.start] + page - page // tiles

    def _plan_tile(self, tiling: Tiling) -> int:
        """The peak of the largest tile alone, without its input."""
        self.planned += 1
        graph, last = self._graph, tiling.stop - 1
        needs = max(tiling.needs(graph), key=lambda n: sum(box.shape(1).size for box in n.values()))
        source, builder = min(needs), Builder(graph)
        tensor = graph.nodes[source].tensor
        builder.made[source] = (builder.append(Node("", Frame(), (), tensor)), Box.of(tensor.shape))
        add_tile(builder, tiling, needs)
        port = Port("", builder.made[last][0], (), "int8")
        layers = [_CROP if n is None else self._work.layers[n] for n in builder.origins]
        layers[0] = Layer("")
        rules = Rules(self._work.rules.mapped, buffered=True)
        planner = Planner(
            routes_of(Graph(tuple(builder.nodes), port, (port,)), rules, False),
            layers,
            resident_code=self._work.resident_code,
        )
        return planner.least - planner.works[0].base

    def _size(self, tiling: Tiling, limit: int) -> int | None:
        tiles = tiling.columns * tiling.rows
        control = self._work.base + layout.COUNTER_BYTES * self._cost(tiling).nodes
        control += layout.ADDRESS_BYTES * tiles
        joining = self._held[tiling.stop] + self._tasks[tiling.stop - 1].page_bytes
        if control + max(joining, self._floor(tiling)) > limit:
            return None
        size = control + max(joining, self._floor(tiling) + self._peak(tiling))
        return size if size <= limit else None

    def best(self, limit: int, effort: int = 1 << 30) -> Tiles | None:
        """`effort` bounds how many more tiles it may plan."""
        enough = self.planned + effort
        # An entry has the cost so far, minus the cut reached, the peak so far and the tilings.
        # If the last tiling is not sized yet, it also has the finer ones to try in its place.
        queue: list[tuple[_Cost, int, int, tuple[Tiling, ...], list[Tiling] | None]]
        queue = [(_Cost(0, 0, 0), 0, 0, (), None)]
        reached: dict[int, _Cost] = {}

        def offer(peak: int, before: tuple[Tiling, ...], options: list[Tiling]) -> None:
            start, stop = options[0][:2]
            cost = _Cost(*map(sum, zip(reached[start], self._cost(options[0]), strict=True)))
            heapq.heappush(queue, (cost, -stop, peak, (*before, options[0]), options[1:]))

        while queue and self.planned <= enough:
            cost, cut, peak, tilings, finer = heapq.heappop(queue)
            cut = -cut
            if cut in reached:
                continue
            if finer is not None:
                size = self._size(tilings[-1], limit)
                if size is None:
                    if finer and self._may_fit(finer[-1], tilings[-1], limit):
                        offer(peak, tilings[:-1], finer)
                    continue
                peak = max(peak, size)
            if cut == len(self._tasks):
                return Tiles(tilings, peak, cost.macs, cost.nodes)
            reached[cut] = cost
            for stop, size in self._untiled[cut].items():
                if size <= limit and stop not in reached:
                    heapq.heappush(queue, (cost, -stop, max(peak, size), tilings, None))
            for options in self._runs(cut):
                if options and options[0].stop not in reached:
                    offer(peak, tilings, options)
        return None

    def _may_fit(self, finest: Tiling, coarser: Tiling, limit: int) -> bool:
        floor = self._work.base + self._floor(coarser)
        return floor < limit and floor + self._peak(finest) <= limit

    def ever_smaller(self, limit: int) -> Iterator[Tiles]:
        """The best tiles for `limit`, then for ever smaller limits."""
        while tiles := self.best(limit):
            yield tiles
            limit = tiles.arena_bytes - 1
