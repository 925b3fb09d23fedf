"""Chooses among back ends and forms of the graph. A back end is tiled if nothing else fits it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from ..errors import RowcastError
from ..ir.graph import Graph
from ..ir.program import Backend, Program
from ..options.planning import PlanningOptions
from ..passes.rewriting.accumulation import accumulate_dense, accumulate_pools
from ..passes.rewriting.ranges import trimmed
from ..passes.rewriting.tile_search import Tiles, TileSearch
from ..passes.rewriting.tiles import Tiling, tiled
from ..planning import Planner, Route, routes_of
from ..planning.workload import Workload
from ..targets.boards import Board
from .candidates import Candidate, Packed
from .rules import UNLIMITED, budgets_of, rules_of

_TABLE_BYTES_PER_NODE = 48  # the least that a node adds
_WORTH_TILES = 1.25  # how much quicker tiles must be than an untiled plan with slower kernels
_TRIES_FOR_SPEED = 3


class Chooser:
    def __init__(
        self, program: Program, backends: Sequence[Backend], board: Board, options: PlanningOptions
    ) -> None:
        self._program, self._backends, self._board, self.options = (
            program,
            backends,
            board,
            options,
        )
        self._budgets = budgets_of(program, options, board)
        self.budget = self._budgets[0]  # after `choose`, the one that was met
        graph = program.graph
        self._graph = graph if program.slides else accumulate_pools(trimmed(graph))
        self.plain = self._candidates(self._graph)
        self._tiled: dict[tuple[int, tuple[Tiling, ...]], Candidate] = {}
        self._searches: dict[int, TileSearch] = {}
        fixed_rings = set(options.rings) - {"node"}
        self.may_tile = self.plain[0].routes[0].rules.method == "auto" and not fixed_rings

    def _candidates(self, graph: Graph) -> list[Candidate]:
        routes = routes_of(graph, rules_of(self._program, graph, self._board, self.options))
        return [Candidate(self._program, routes, each, self._board) for each in self._backends]

    @cached_property
    def frugal(self) -> list[Candidate]:
        """With dense layers that take their input by rows: smaller, but slower."""
        graph = None if self._program.slides else accumulate_dense(self._graph)
        return self._candidates(graph) if graph else []

    def choose(self) -> Packed:
        if not self.plain[0].planner.is_possible:
            # The quickest kernels want the most scratch, so small pieces may rule only them out.
            self.plain = [each for each in self.plain if each.planner.is_possible] or self.plain[
                -1:
            ]
            self._backends = [each.backend for each in self.plain]
            if not self.plain[0].planner.is_possible:
                raise RowcastError(self.plain[0].planner.obstacle())
        for budget in self._budgets:
            self.budget = budget
            if packed := self._within_budget():
                return packed
        raise self._refusal()

    def _within_budget(self) -> Packed | None:
        may_tile = self.may_tile and "min" not in (self.options.ram, self.options.arena)
        if self.budget.priority == "ram":
            packed = self._least([*self.plain, *self.frugal])
            return packed or (self._with_tiles() if may_tile else None)
        packed = self._quickest(self.plain)
        if packed and packed.owner is self.plain[0]:
            return packed
        if not packed or self._frugal_is_smaller(packed.owner):
            fits = filter(None, (packed, self._quickest(self.frugal)))
            packed = min(fits, key=lambda each: self.budget.cost(each.plan), default=None)
        if not may_tile:
            return packed
        packed = packed or self._with_tiles()
        return packed and (self._quicker_in_tiles(packed) or packed)

    def _frugal_is_smaller(self, plain: Candidate) -> bool:
        """If it is not under one back end, the others are not worth compiling."""
        forms = (each for each in self.frugal if each.backend == plain.backend)
        return any(each.planner.least < plain.planner.least for each in forms)

    def _least(self, candidates: Sequence[Candidate]) -> Packed | None:
        if self.options.arena == "min":
            candidates = [each for each in candidates if each.planner.is_possible]
            by_arena = sorted(candidates, key=lambda each: each.planner.smallest.arena_bytes)
            return next(filter(None, (each.within(self.budget) for each in by_arena)), None)
        fits = filter(None, (each.within(self.budget) for each in candidates))
        return min(fits, key=lambda packed: packed.ram_bytes, default=None)

    def _quickest(self, candidates: Sequence[Candidate]) -> Packed | None:
        budget, fits = self.budget, list[Packed]()
        allowed = float("inf")
        for candidate in candidates:
            if fits and self._least_cost(candidate) > allowed:
                break  # the back ends only get slower
            if packed := candidate.within(budget):
                fits.append(packed)
                allowed = min(allowed, budget.cost(packed.plan) * (1 + budget.tolerance))
        close = [packed for packed in fits if budget.cost(packed.plan) <= allowed]
        return min(close, key=lambda packed: packed.ram_bytes, default=None)

    def _least_cost(self, candidate: Candidate) -> int:
        if self.budget.priority == "latency" and candidate.planner.is_possible:
            return candidate.planner.least_latency
        return Workload(candidate.routes[0], candidate.layers).least_cycles

    def search(self, number: int) -> TileSearch:
        """The search for tiles under one back end."""
        if number not in self._searches:
            plain = self.plain[number]
            planner = plain.planner
            if self.options.source == "buffer" and not plain.routes[0].rules.buffered:
                planner = Planner([self._buffered_route], plain.layers)
            self._searches[number] = TileSearch(planner)
        return self._searches[number]

    @cached_property
    def _buffered_route(self) -> Route:
        return self.plain[0].routes[0].changed(buffered=True)

    def _tiled_candidate(self, number: int, tilings: tuple[Tiling, ...]) -> Candidate:
        if (number, tilings) not in self._tiled:
            graph = tiled(self._graph, tilings)
            rules = rules_of(self._program, graph, self._board, self.options)
            if self.options.source == "buffer" and (not tilings or tilings[0].start == 1):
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

    def _backends_to_tile(self, counts_all: bool) -> list[int]:
        """The last has the least code and scratch. The first is worth its code if that is free."""
        last = len(self._backends) - 1
        return [last] if counts_all else sorted({0, last})

    def _overhead(self, number: int, tiles: Tiles | None = None) -> int:
        if not self.plain[number].planner.is_possible:
            return UNLIMITED
        smallest = self.plain[number].smallest
        tables = _TABLE_BYTES_PER_NODE * tiles.extra_nodes if tiles else 0
        return smallest.ram_bytes - smallest.plan.arena_bytes + tables

    def _arena_limit(self, number: int) -> int:
        budget = self.budget
        if budget.ram == UNLIMITED:
            return budget.arena
        return min(budget.arena, budget.ram - self._overhead(number))

    def _with_tiles(self) -> Packed | None:
        budget, capped = self.budget, self.budget.ram != UNLIMITED
        for number in self._backends_to_tile(capped):
            for tiles in self.search(number).ladder(self._arena_limit(number)):
                if capped and tiles.arena_bytes + self._overhead(number, tiles) > budget.ram:
                    continue
                if packed := self._tiled_candidate(number, tiles.tilings).within(budget):
                    return packed
        return None

    def _quicker_in_tiles(self, fallback: Packed) -> Packed | None:
        """A few halos cost far less than the slow kernels that `fallback` had to take."""
        budget = self.budget
        wanted = budget.cost(fallback.plan) / _WORTH_TILES
        for number in range(self._backends.index(fallback.owner.backend)):
            if self._least_cost(self.plain[number]) > wanted:
                break
            limit = self._arena_limit(number)
            for _ in range(_TRIES_FOR_SPEED):
                if not (tiles := self.search(number).best(limit)):
                    break
                candidate = self._tiled_candidate(number, tiles.tilings)
                if packed := candidate.within(budget):
                    return packed if budget.cost(packed.plan) <= wanted else None
                if not candidate.planner.is_possible:
                    break
                limit = tiles.arena_bytes - max(1, candidate.smallest.ram_bytes - budget.ram)
        return None

    def _smallest(self, counts_all: bool) -> tuple[int, Candidate]:
        """The least --ram, or --arena, that `choose` meets: tiles' estimates must fit it too."""

        def needed(candidate: Candidate) -> int:
            if not candidate.planner.is_possible:
                return UNLIMITED
            if counts_all:
                return candidate.smallest.ram_bytes
            return candidate.planner.smallest.arena_bytes

        def overhead(number: int, tiles: Tiles | None = None) -> int:
            return self._overhead(number, tiles) if counts_all else 0

        best = min([*self.plain, *self.frugal], key=needed)
        least = needed(best)
        for number in reversed(self._backends_to_tile(counts_all)) if self.may_tile else ():
            ladder = self.search(number).ladder(least - 1 - overhead(number))
            estimates = ((each.arena_bytes + overhead(number, each), each) for each in ladder)
            for estimate, tiles in sorted(estimates):
                if estimate < least:
                    candidate = self._tiled_candidate(number, tiles.tilings)
                    if needed(candidate) < least:
                        least, best = max(estimate, needed(candidate)), candidate
        return least, best

    def _refusal(self) -> RowcastError:
        options, rules = self.options, self.plain[0].routes[0].rules
        asked = "that budget"
        if options.ram is None and options.arena is None:
            asked = f"the {self.budget.ram:,} bytes that {self._board.name} has free for it"
        arena, candidate = self._smallest(counts_all=False)
        ram, _ = self._smallest(counts_all=True)
        hints = [] if rules.mapped else ["--weights mapped"]
        hints += [] if options.method == "auto" else ["--method auto"]
        hints += ["--source buffer"] if options.source == "stream" else []
        hints += ["larger --pieces"] if rules.piece_bytes else []
        return RowcastError(
            f"The network does not fit in {asked}{', even in tiles' * self.may_tile}. "
            f"The smallest budget that works is --ram {ram} (or --arena {arena}), "
            f"which layer {candidate.fullest_layer!r} sets."
            + (f" It may need less with {' or '.join(hints)}." if hints else "")
        )
