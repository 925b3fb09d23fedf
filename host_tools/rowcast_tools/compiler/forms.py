"""Rewrites a program's graph into forms that give the same results, but need different memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ..ir.graph import Graph
from ..ir.program import Program
from ..ir.report import TilesReport
from ..options.planning import PlanningOptions
from ..passes.rewriting.accumulation import accumulate_dense, accumulate_pools
from ..passes.rewriting.ranges import trimmed
from ..passes.rewriting.scripting import scripted
from ..passes.rewriting.tiles import Tiling, tiled
from ..passes.simplifying.simplify import simplified
from ..passes.zeros import with_zero_shares
from ..planning import Route, Rules, routes_of
from ..targets.boards import Board
from .limits import ring_rows_of, rules_of


class Job(NamedTuple):
    """What the search is asked to plan."""

    program: Program
    board: Board
    options: PlanningOptions

    def rules(self, graph: Graph) -> Rules:
        return rules_of(self.program, graph, self.board, self.options)


@dataclass(frozen=True, eq=False)
class Form:
    """One form of the graph, and the orders in which its nodes may run. Back ends share it."""

    job: Job
    graph: Graph
    routes: Sequence[Route]
    tiles: Sequence[TilesReport] = ()

    @property
    def rules(self) -> Rules:
        return self.routes[0].rules

    @cached_property
    def buffered_route(self) -> Route:
        """The graph's own order, with the frame read from the caller's buffer."""
        return self.routes[0].changed(buffered=True)

    @cached_property
    def rereading(self) -> Form:
        """The same, but its layers may run in strips."""
        return replace(self, routes=[route.changed(rereads=True) for route in self.routes])

    def in_tiles(self, tilings: Sequence[Tiling]) -> Form:
        nodes, graph = self.graph.nodes, tiled(self.graph, tilings)
        rules = self.job.rules(graph)
        # Tiles that start at the frame can each read the caller's buffer, so it needs no page.
        from_frame = not tilings or tilings[0].start == graph.frame + 1
        if from_frame and self.job.options.source == "buffer":
            rules = replace(rules, buffered=True)
        described = [
            TilesReport(
                first=nodes[start].name,
                last=nodes[stop - 1].name,
                layers=stop - start,
                columns=columns,
                rows=rows,
            )
            for start, stop, columns, rows in tilings
        ]
        return Form(self.job, graph, routes_of(graph, rules, reorder=False), described)


class Forms(NamedTuple):
    """Tiled forms are not here, since the search makes them from `untiled` as it needs them."""

    untiled: Form
    dense_by_rows: Form | None  # its dense layers take their input row by row: smaller but slower


def rewrite(job: Job) -> Forms:
    def form(graph: Graph) -> Form:
        return Form(job, graph, routes_of(graph, job.rules(graph)))

    if job.program.slides:  # its rings last from hop to hop, so its nodes must stay as they are
        return Forms(form(job.program.graph), None)
    graph = scripted(job.program.graph, ring_rows_of(job.program.graph, job.options))
    named = ring_rows_of(graph, job.options)
    graph = with_zero_shares(simplified(graph, named), job.program.typical_inputs)
    graph = accumulate_pools(trimmed(graph))
    dense = accumulate_dense(graph)
    return Forms(form(graph), form(dense) if dense else None)
