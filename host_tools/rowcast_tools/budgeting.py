"""Finds the plan and the back end that suit a budget, checks them, and packs the bundle."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rowcast import layout

from .boards import Board
from .checker import check
from .errors import RowcastError
from .options import Options
from .options.declaration import parse_size
from .packing.container import join_sections, json_section
from .packing.description import manifest_of, report_of
from .packing.tables import Tables, pack_tables
from .planning import Plan, Planner
from .runtime.build import CORE_MODULES, LOADING_MODULES, compiled_module
from .runtime.heap import Heap
from .stage import Backend, Program

_DEFAULT_TOLERANCE = 0.05
_BUDGET_TOLERANCE = 0.002  # a budget is there to be spent, but not on nothing
_UNLIMITED = 1 << layout.REGION_SHIFT


@dataclass(frozen=True)
class _Packed:
    owner: _Candidate
    plan: Plan
    tables: Tables
    manifest: dict[str, Any]
    ram: dict[str, int]

    @property
    def ram_bytes(self) -> int:
        return sum(self.ram.values())


class _Candidate:
    """A program under one back end."""

    def __init__(self, program: Program, backend: Backend, board: Board, options: Options) -> None:
        self.program, self.board = program, board
        self.labels = "".join(f"{label}\n" for label in program.labels).encode()
        self.layers = backend.lower(program.graph)
        self.code = backend.link(program.graph, self.layers)
        mapped = (options.weights or board.weights) == "mapped"
        self.planner = Planner(program.graph, self.layers, options.method, mapped)
        self.smallest = self.pack(self.planner.smallest)

    def pack(self, plan: Plan) -> _Packed:
        program, architecture = self.program, self.board.architecture
        tables = pack_tables(program.graph, self.layers, plan)
        manifest = {
            **manifest_of(program.graph, plan, tables),
            **program.manifest,
            **self.code.manifest,
        }
        heap = Heap(architecture)
        kept = [compiled_module(name, architecture) for name in (*CORE_MODULES, *program.modules)]
        loader = heap.modules(compiled_module(name, architecture) for name in LOADING_MODULES)
        ram = {
            "arena": plan.arena_bytes,
            # The loader is gone before the arena comes, so only the larger counts.
            "code": heap.modules([*kept, *self.code.modules]) + max(0, loader - plan.arena_bytes),
            "tables": heap.network(manifest, tables.data, self.labels) - plan.arena_bytes,
        }
        return _Packed(self, plan, tables, manifest, ram)

    def within(self, ram: int, arena: int, tolerance: float) -> _Packed | None:
        smallest = self.smallest
        if smallest.plan.arena_bytes > arena or smallest.ram_bytes > ram:
            return None
        # Tables vary with the plan, so a first choice may pass the budget by a little.
        limit = min(arena, ram - smallest.ram_bytes + smallest.plan.arena_bytes)
        while plan := self.planner.within(limit, tolerance):
            packed = self.pack(plan)
            if packed.ram_bytes <= ram:
                return packed
            limit = plan.arena_bytes - (packed.ram_bytes - ram)
        return smallest


def make_bundle(
    program: Program, backends: Sequence[Backend], board: Board, options: Options
) -> bytes:
    packed = _choose(
        [_Candidate(program, each, board, options) for each in backends], board, options
    )
    owner, plan = packed.owner, packed.plan
    rows = check(program.graph, owner.layers, packed.tables, plan.arena_bytes)
    report = report_of(program.graph, owner.layers, plan, rows, board, packed.ram)
    return join_sections(
        {
            layout.SECTION_MANIFEST: json_section({**packed.manifest, "ram": packed.ram_bytes}),
            layout.SECTION_TABLES: packed.tables.data,
            layout.SECTION_LABELS: owner.labels,
            layout.SECTION_CODE: owner.code.section,
            layout.SECTION_WEIGHTS: packed.tables.weights,
            layout.SECTION_REPORT: json_section({**report, **program.report, **owner.code.report}),
        }
    )


def _cap(value: int | str | None, flag: str) -> int:
    return _UNLIMITED if value is None or value == "min" else parse_size(value, flag)


def _choose(candidates: list[_Candidate], board: Board, options: Options) -> _Packed:
    by_default = options.ram is None and options.arena is None
    ram = board.heap_bytes if by_default else _cap(options.ram, "--ram")
    arena = _cap(options.arena, "--arena")
    tolerance = _DEFAULT_TOLERANCE if by_default else _BUDGET_TOLERANCE
    smallest = [candidate.smallest for candidate in candidates]
    if "min" in (options.ram, options.arena):
        fits = [p for p in smallest if p.ram_bytes <= ram and p.plan.arena_bytes <= arena]
    else:
        fits = [packed for each in candidates if (packed := each.within(ram, arena, tolerance))]
        allowed = min((packed.plan.cycles for packed in fits), default=0) * (1 + tolerance)
        fits = [packed for packed in fits if packed.plan.cycles <= allowed]
    if fits:
        return min(
            fits, key=lambda p: p.plan.arena_bytes if options.arena == "min" else p.ram_bytes
        )
    asked = f"the {ram:,} bytes that {board.name} has free" if by_default else "that budget"
    hints = [] if smallest[0].plan.mapped else ["--weights mapped"]
    hints += [] if options.method == "auto" else ["--method auto"]
    raise RowcastError(
        f"The network does not fit in {asked}. The smallest budget that works is "
        f"--ram {min(packed.ram_bytes for packed in smallest)} "
        f"(or --arena {min(packed.plan.arena_bytes for packed in smallest)})."
        + (f" It may need less with {' or '.join(hints)}." if hints else "")
    )
