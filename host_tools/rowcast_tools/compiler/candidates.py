"""One form of a graph under one back end, and the heap that each of its plans takes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ..bundle.description import manifest_of
from ..bundle.tables import Tables, pack_tables
from ..codegen.board_package.build import CORE_MODULES, compiled_module
from ..codegen.board_package.heap import Heap
from ..ir.layer import Layer
from ..ir.manifest import Manifest
from ..ir.program import Backend, Code, Program
from ..ir.report import RamReport, TilesReport
from ..planning import Plan, Planner, Route
from ..targets.boards import Board
from .rules import Budget


@dataclass(frozen=True)
class Packed:
    owner: Candidate
    plan: Plan
    tables: Tables
    manifest: Manifest
    ram: RamReport

    @property
    def ram_bytes(self) -> int:
        return self.ram["arena"] + self.ram["code"] + self.ram["tables"]


class Candidate:
    """It lowers, plans and links only when asked, since most candidates lose early."""

    def __init__(
        self, program: Program, routes: Sequence[Route], backend: Backend, board: Board
    ) -> None:
        self.program, self.routes, self.backend, self.board = program, routes, backend, board
        self.graph = routes[0].graph
        self.tiles: list[TilesReport] = []  # how its graph was tiled
        self.labels = "".join(f"{label}\n" for label in program.labels).encode()

    @cached_property
    def layers(self) -> list[Layer]:
        return self.backend.lower(self.graph)

    @cached_property
    def code(self) -> Code:
        return self.backend.link(self.graph, self.layers)

    @cached_property
    def planner(self) -> Planner:
        return Planner(self.routes, self.layers)

    @cached_property
    def smallest(self) -> Packed:
        return self.pack(self.planner.smallest)

    def pack(self, plan: Plan) -> Packed:
        program, architecture = self.program, self.board.architecture
        tables = pack_tables(self.graph, self.layers, plan)
        manifest = manifest_of(program, self.graph, self.layers, self.code, plan, tables)
        names = {*CORE_MODULES}
        names |= {"warp_store"} if program.warp else set()
        names |= {"feeding"} if program.signal else set()
        names |= {"history"} if program.signal and not program.slides else set()
        names |= {name for hook in manifest["hooks"] for name in (hook[0], "hooks")}
        names |= {"weight_checks"} if manifest["windows"] else set()
        heap = Heap(architecture)
        kept = [compiled_module(name, architecture) for name in sorted(names)]
        ram: RamReport = {
            "arena": plan.arena_bytes,
            "code": heap.modules([*kept, *self.code.modules]),
            "tables": heap.network(manifest, tables.data, self.labels) - plan.arena_bytes,
        }
        return Packed(self, plan, tables, manifest, ram)

    def within(self, budget: Budget) -> Packed | None:
        if not self.planner.is_possible or self.planner.smallest.arena_bytes > budget.arena:
            return None
        smallest = self.smallest
        if smallest.ram_bytes > budget.ram:
            return None
        if budget.priority == "ram":
            return smallest
        # Tables vary with the plan, so a first choice may pass the budget by a little.
        limit = min(budget.arena, budget.ram - smallest.ram_bytes + smallest.plan.arena_bytes)
        while plan := self.planner.within(limit, budget.tolerance, budget.priority == "latency"):
            packed = self.pack(plan)
            if packed.ram_bytes <= budget.ram:
                return packed
            limit = plan.arena_bytes - (packed.ram_bytes - budget.ram)
        return smallest

    @property
    def fullest_layer(self) -> str:
        """The layer that takes most of the smallest plan's fullest segment."""
        plan = self.planner.smallest
        stage = max(plan.stages, key=lambda each: each.segment.size)
        sizes = Counter({node: size for _, node, _, size in stage.extents})
        if not plan.rules.mapped:
            sizes.update({node: len(self.layers[node].weights) for node in stage.nodes})
        return self.graph.nodes[max(stage.nodes, key=sizes.__getitem__)].name
