"""Chooses among back ends and forms of the graph: plain ones first, and tiles if none fits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from .boards import Board
from .candidates import Candidate, Packed
from .errors import RowcastError
from .graph import Graph
from .options import Options
from .planning import Planner, routes_of
from .rewriting.accumulation import accumulate_dense, accumulate_pools
from .rewriting.ranges import trimmed
from .rewriting.tile_search import Tiles, TileSearch
from .rewriting.tiles import Tiling, tiled
from .rules import UNLIMITED, Budget, budget_of, rules_of
from .stage import Backend, Program

_TABLE_BYTES_PER_NODE = 48  # the least that a node adds


class Chooser:
    def __init__(
        self, program: Program, backends: Sequence[Backend], board: Board, options: Options
    ) -> None:
        self._program, self._backends, self._board, self._options = (
            program,
            backends,
            board,
            options,
        )
        self.budget = budget_of(options, board)
        graph = program.graph
        self._graph = graph if options.source == "endless" else accumulate_pools(trimmed(graph))
        self.plain = self._candidates(self._graph)
        self._tiled: dict[tuple[int, tuple[Tiling, ...]], Candidate] = {}
        self._searches: dict[int, TileSearch] = {}
        fixed_rings = set(options.rings) - {"node"}
        self.may_tile = self.plain[0].routes[0].rules.method == "auto" and not fixed_rings

    def _candidates(self, graph: Graph) -> list[Candidate]:
        routes = routes_of(graph, rules_of(self._program, graph, self._board, self._options))
        return [Candidate(self._program, routes, each, self._board) for each in self._backends]

    @cached_property
    def _frugal(self) -> list[Candidate]:
        graph = None if self._options.source == "endless" else accumulate_dense(self._graph)
        forms = self._candidates(graph) if graph else []
        return [form for form in forms if form.planner.is_possible]

    def choose(self) -> Packed:
        budget, options = self.budget, self._options
        if budget.priority == "ram":
            packed = self._least([*self.plain, *self._frugal])
        else:
            packed = self._quickest(self.plain) or self._quickest(self._frugal)
        if not packed and self.may_tile and "min" not in (options.ram, options.arena):
            packed = self._with_tiles(budget)
        if not packed:
            raise self._refusal()
        return packed

    def _least(self, candidates: Sequence[Candidate]) -> Packed | None:
        if self._options.arena == "min":
            by_arena = sorted(candidates, key=lambda each: each.planner.smallest.arena_bytes)
            return next(filter(None, (each.within(self.budget) for each in by_arena)), None)
        fits = filter(None, (each.within(self.budget) for each in candidates))
        return min(fits, key=lambda packed: packed.ram_bytes, default=None)

    def _quickest(self, candidates: Sequence[Candidate]) -> Packed | None:
        budget, fits = self.budget, list[Packed]()
        allowed = float("inf")
        for candidate in candidates:
            unhindered = candidate.planner.within(budget.arena, 0, budget.priority == "latency")
            if unhindered and budget.cost(unhindered) > allowed:
                break  # the back ends only get slower
            if packed := unhindered and candidate.within(budget):
                fits.append(packed)
                allowed = min(allowed, budget.cost(packed.plan) * (1 + budget.tolerance))
        close = [packed for packed in fits if budget.cost(packed.plan) <= allowed]
        return min(close, key=lambda packed: packed.ram_bytes, default=None)

    def search(self, number: int) -> TileSearch:
        """The search for tiles under one back end."""
        if number not in self._searches:
            plain = self.plain[number]
            rules = replace(plain.routes[0].rules, buffered=self._options.source == "buffer")
            planner = plain.planner
            if rules != plain.routes[0].rules:
                planner = Planner(routes_of(self._graph, rules, reorder=False), plain.layers)
            self._searches[number] = TileSearch(planner)
        return self._searches[number]

    def _tiled_candidate(self, number: int, tilings: tuple[Tiling, ...]) -> Candidate:
        if (number, tilings) not in self._tiled:
            graph = tiled(self._graph, tilings)
            rules = rules_of(self._program, graph, self._board, self._options)
            if self._options.source == "buffer" and (not tilings or tilings[0].start == 1):
                rules = replace(rules, buffered=True)
            routes = routes_of(graph, rules, reorder=False)
            candidate = Candidate(self._program, routes, self._backends[number], self._board)
            candidate.tiles = [
                {"first": self._graph.nodes[start].name, "last": self._graph.nodes[stop - 1].name}
                | {"layers": stop - start, "columns": columns, "rows": rows}
                for start, stop, columns, rows in tilings
            ]
            self._tiled[number, tilings] = candidate
        return self._tiled[number, tilings]

    def _backend_for(self, budget: Budget) -> int:
        """Tiles multiply a native back end's code, which only --ram counts."""
        return 0 if budget.ram == UNLIMITED else len(self._backends) - 1

    def _overhead(self, number: int, tiles: Tiles | None = None) -> int:
        smallest = self.plain[number].smallest
        tables = _TABLE_BYTES_PER_NODE * tiles.extra_nodes if tiles else 0
        return smallest.ram_bytes - smallest.plan.arena_bytes + tables

    def _with_tiles(self, budget: Budget) -> Packed | None:
        number, capped = self._backend_for(budget), budget.ram != UNLIMITED
        limit = min(budget.arena, budget.ram - self._overhead(number)) if capped else budget.arena
        for tiles in self.search(number).ladder(limit):
            if capped and tiles.arena_bytes + self._overhead(number, tiles) > budget.ram:
                continue
            if packed := self._tiled_candidate(number, tiles.tilings).within(budget):
                return packed
        return None

    def _smallest(self, counts_all: bool) -> tuple[int, Candidate]:
        """The least --ram, or --arena, that `choose` meets: tiles' estimates must fit it too."""

        def needed(candidate: Candidate) -> int:
            if counts_all:
                return candidate.smallest.ram_bytes
            return candidate.planner.smallest.arena_bytes

        def overhead(tiles: Tiles | None = None) -> int:
            return self._overhead(number, tiles) if counts_all else 0

        best = min([*self.plain, *self._frugal], key=needed)
        least, number = needed(best), (len(self._backends) - 1) * counts_all
        ladder = self.search(number).ladder(least - 1 - overhead()) if self.may_tile else ()
        for estimate, tilings in sorted((t.arena_bytes + overhead(t), t.tilings) for t in ladder):
            if estimate < least:
                candidate = self._tiled_candidate(number, tilings)
                if needed(candidate) < least:
                    least, best = max(estimate, needed(candidate)), candidate
        return least, best

    def _refusal(self) -> RowcastError:
        options, rules = self._options, self.plain[0].routes[0].rules
        asked = "that budget"
        if options.ram is None and options.arena is None:
            asked = f"the {self.budget.ram:,} bytes that {self._board.name} has free"
        arena, candidate = self._smallest(counts_all=False)
        ram, _ = self._smallest(counts_all=True)
        hints = [] if rules.mapped else ["--weights mapped"]
        hints += [] if options.method == "auto" else ["--method auto"]
        hints += ["--source buffer"] if options.source == "stream" else []
        return RowcastError(
            f"The network does not fit in {asked}{', even in tiles' * self.may_tile}. "
            f"The smallest budget that works is --ram {ram} (or --arena {arena}), "
            f"which layer {candidate.fullest_layer!r} sets."
            + (f" It may need less with {' or '.join(hints)}." if hints else "")
        )
