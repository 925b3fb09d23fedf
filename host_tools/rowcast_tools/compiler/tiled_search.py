"""The part of the search that turns to tiles, when no untiled plan is small or quick enough."""

from __future__ import annotations

import math

from ..passes.rewriting.tile_search import Tiles
from .candidates import Candidate, Candidates, Planned
from .limits import UNLIMITED, Budget
from .squeezing import squeezed

_TABLE_BYTES_PER_NODE = 100  # A tile's node has records, and steps that bring its code and weights.
_WORTH_TILES = 1.25  # how much quicker tiles must be than an untiled plan with slower kernels
_TRIES_FOR_SPEED = 3
_OVERESTIMATE = 1.08  # The tile search's arena is often this much above the one that is planned.


def fit_in_tiles(untiled: list[Candidate], budget: Budget) -> Planned | None:
    """The plan whose tiles recompute least, of those that fit."""
    all_ram = budget.ram != UNLIMITED
    for candidate in _worth_tiling(untiled, all_ram):
        limit = (
            min(budget.arena, _hopeful_limit(candidate, budget.ram)) if all_ram else budget.arena
        )
        for tiles in candidate.tile_search.ever_smaller(limit):
            if all_ram and _hoped_ram(candidate, tiles) > budget.ram:
                continue
            if planned := candidate.in_tiles(tiles.tilings).within(budget):
                return planned
    return None


def quicker_in_tiles(untiled: list[Candidate], budget: Budget, slow: Planned) -> Planned | None:
    """Tiles may make room for quicker kernels than `slow` has, and cost less than those save."""
    wanted = budget.cost(slow.plan) / _WORTH_TILES
    for candidate in untiled:
        if candidate.backend == slow.candidate.backend or candidate.least_cost(budget) > wanted:
            break
        limit = _arena_limit(candidate, budget)
        for _ in range(_TRIES_FOR_SPEED):
            if not (tiles := candidate.tile_search.best(limit)):
                break
            # Each tile gets routines of its own, so whatever the estimate rules out is not lowered.
            excess = tiles.arena_bytes + _besides_arena(candidate, tiles) - budget.ram
            if budget.ram != UNLIMITED and excess > 0:
                limit = tiles.arena_bytes - excess
                continue
            tiled = candidate.in_tiles(tiles.tilings)
            if planned := tiled.within(budget):
                return planned if budget.cost(planned.plan) <= wanted else None
            if not tiled.planner.is_possible:
                break
            limit = tiles.arena_bytes - max(1, tiled.smallest.budgeted_bytes - budget.ram)
    return None


def least_budget(candidates: Candidates, all_ram: bool) -> tuple[int, Candidate]:
    """The least --ram, or else --arena, that the search can meet, and the candidate that does.

    The search tries only tiles whose estimate fits, so that estimate counts as well.
    """

    def needed(candidate: Candidate) -> int:
        if not candidate.planner.is_possible:
            return UNLIMITED
        return (
            candidate.smallest.budgeted_bytes if all_ram else candidate.planner.smallest.arena_bytes
        )

    def hoped(candidate: Candidate, tiles: Tiles) -> int:
        return _hoped_ram(candidate, tiles) if all_ram else tiles.arena_bytes

    whole = [*candidates.untiled, *candidates.dense_by_rows, *candidates.rereading]
    best = min([*whole, *squeezed(candidates)], key=needed)
    least = needed(best)
    to_tile = _worth_tiling(candidates.untiled, all_ram) if candidates.may_tile else []
    for candidate in reversed(to_tile):
        limit = _hopeful_limit(candidate, least - 1) if all_ram else least - 1
        found = candidate.tile_search.ever_smaller(limit)
        for estimate, tiles in sorted((hoped(candidate, each), each) for each in found):
            if estimate < least and needed(tiled := candidate.in_tiles(tiles.tilings)) < least:
                least, best = max(estimate, needed(tiled)), tiled
    return least, best


def _worth_tiling(untiled: list[Candidate], all_ram: bool) -> list[Candidate]:
    """The last back end has the smallest buffers, so it is the likeliest to fit.

    Under a cap on the arena alone that is the portable style, so the quickest is tried first.
    """
    return untiled[-1:] if all_ram or len(untiled) == 1 else [untiled[0], untiled[-1]]


def _besides_arena(candidate: Candidate, tiles: Tiles | None = None) -> int:
    """An estimate of the heap that its code and its tables take."""
    if not candidate.planner.is_possible:
        return UNLIMITED
    tables = _TABLE_BYTES_PER_NODE * tiles.extra_nodes if tiles else 0
    return candidate.smallest.budgeted_bytes - candidate.smallest.plan.arena_bytes + tables


def _hoped_ram(candidate: Candidate, tiles: Tiles) -> int:
    """A low estimate, so that tiles which would fit are planned before a budget is refused."""
    return math.ceil(tiles.arena_bytes / _OVERESTIMATE) + _besides_arena(candidate, tiles)


def _hopeful_limit(candidate: Candidate, ram: int) -> int:
    return int((ram - _besides_arena(candidate)) * _OVERESTIMATE)


def _arena_limit(candidate: Candidate, budget: Budget) -> int:
    if budget.ram == UNLIMITED:
        return budget.arena
    return min(budget.arena, budget.ram - _besides_arena(candidate))
