"""Chooses a plan for a budget."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property

from ..ir.layer import Layer, aligned
from .layout import SmallPieces, lay_out
from .plan import Plan, Segment
from .routes import Route
from .segments import IMPOSSIBLE, quickest, segment_choices, smallest_peak
from .workload import Workload

_CURVE_POINTS = 12
_CURVE_TOLERANCE = 0.001  # the curve ends where more RAM buys next to no speed


class Planner:
    """Knows every way to cut each route into segments. `least` is the smallest arena of all."""

    def __init__(
        self,
        routes: Sequence[Route],
        layers: Sequence[Layer],
        method: str = "",
        resident_code: bool = False,
    ) -> None:
        self._method = method or routes[0].rules.method
        self._layers, self._resident_code = layers, resident_code
        # One alignment serves the whole arena, since any buffer may be any layer's source.
        alignment = max(layer.alignment for layer in layers)
        if alignment != routes[0].rules.alignment:
            routes = [route.changed(alignment=alignment) for route in routes]
        self.works = [Workload(route, layers, resident_code) for route in routes]
        self.choices = [segment_choices(work, self._method) for work in self.works]
        self._peaks = [smallest_peak(choices) for choices in self.choices]
        self.least = min(self._peaks)

    @cached_property
    def _limits(self) -> list[int]:
        sizes = {each.size for choices in self.choices for ending in choices for each in ending}
        return sorted(size for size in sizes if size >= self.least)

    def _best(self, limit: int, to_first_row: bool = False) -> tuple[int, int, list[Segment]]:
        """The cycles, the route's number and the segments."""
        found = []
        for number, choices in enumerate(self.choices):
            if self._peaks[number] <= limit:
                path = quickest(choices, limit, to_first_row)
                last = path[-1].latency if to_first_row else path[-1].cycles
                found.append((sum(each.cycles for each in path[:-1]) + last, number, path))
        return min(found)

    def _plan(self, limit: int, to_first_row: bool = False) -> Plan:
        _, number, segments = self._best(limit, to_first_row)
        return lay_out(self.works[number], segments, self._method)

    @cached_property
    def _smallest(self) -> Plan | None:
        try:
            return self._plan(self.least) if self.least < IMPOSSIBLE else None
        except SmallPieces:
            return None

    @property
    def is_possible(self) -> bool:
        """False if the user's rings or pieces allow no plan."""
        return self._smallest is not None

    @property
    def smallest(self) -> Plan:
        assert self._smallest, "ask is_possible first"
        return self._smallest

    @property
    def least_latency(self) -> int:
        """The cycles until the first output row, with no limit on the arena."""
        return self._best(IMPOSSIBLE - 1, to_first_row=True)[0]

    def _least_limit(self, most: int, tolerance: float, to_first_row: bool) -> int:
        """The least arena whose quickest plan is within `tolerance` of the quickest in `most`."""
        limits = [limit for limit in self._limits if limit <= most] or [self.least]
        allowed = self._best(limits[-1], to_first_row)[0] * (1 + tolerance)
        return limits[
            bisect_left(limits, True, key=lambda each: self._best(each, to_first_row)[0] <= allowed)
        ]

    def within(self, arena_bytes: int, tolerance: float, to_first_row: bool = False) -> Plan | None:
        """The smallest plan that fits and is at most `tolerance` slower than the quickest."""
        if arena_bytes < self.smallest.arena_bytes:
            return None
        limit = self._least_limit(arena_bytes, tolerance, to_first_row)
        # Pieces, and the counters of stand-ins, make an arena larger than its fullest segment.
        while limit >= self.least:
            try:
                plan = self._plan(limit, to_first_row)
            except SmallPieces:
                limit -= limit // 8
                continue
            if plan.arena_bytes <= arena_bytes:
                return plan
            fullest = min(limit, max(each.segment.size for each in plan.segments))
            limit = fullest - (plan.arena_bytes - arena_bytes)
        return self.smallest

    def curve(self) -> list[tuple[int, int]]:
        """Arena bytes against cycles, from the smallest plan to the quickest."""
        most = self._least_limit(IMPOSSIBLE - 1, _CURVE_TOLERANCE, False)
        points: dict[int, int] = {}
        for step in range(_CURVE_POINTS + 1):
            share = (step / _CURVE_POINTS) ** 2
            cycles, _, path = self._best(round(self.least * (most / self.least) ** share))
            points[max(each.size for each in path)] = cycles
        return sorted(points.items())

    def obstacle(self) -> str:
        """Why the rules allow no plan at all."""
        route = self.works[0].route
        rules, whole = route.rules, route.schedule(len(route.tasks), "band")
        if rules.piece_bytes and self._takes_pieces(0):
            size = rules.piece_bytes
            while not self._takes_pieces(size):
                size = aligned(size + size // 4, 256)
            return f"Pieces of {rules.piece_bytes:,} bytes are too small. Try --pieces {size}."
        for position, rows in whole.refused.items():
            node = route.tasks[position].node
            if node in rules.ring_rows or self._method == "band":
                return (
                    f"Layer {route.graph.nodes[node].name!r} needs a ring of {rows} rows, and "
                    f"--rings gives it {whole.ring_rows[position]}. Raise it, or leave it out."
                )
        return f"No {self._method} plan has the heights that --rings sets. Raise or drop them."

    def _takes_pieces(self, size: int) -> bool:
        routes = [work.route.changed(piece_bytes=size) for work in self.works]
        return Planner(routes, self._layers, self._method, self._resident_code).is_possible
