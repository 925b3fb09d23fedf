"""Finds the plan and the back end that suit a budget, checks them, and packs the bundle."""

from __future__ import annotations

from collections.abc import Sequence

from rowcast import layout

from .boards import Board
from .candidates import Budget, Candidate, Packed
from .checker import check
from .errors import RowcastError
from .options import Options
from .options.declaration import parse_size
from .packing.container import join_sections, json_section
from .packing.description import report_of
from .planning import Rules, routes_of
from .rewriting.accumulation import accumulate_pools
from .stage import Backend, Program

_DEFAULT_TOLERANCE = 0.05
_BUDGET_TOLERANCE = 0.002  # a budget is there to be spent, but not on nothing
_UNLIMITED = 1 << layout.REGION_SHIFT


def make_bundle(
    program: Program, backends: Sequence[Backend], board: Board, options: Options
) -> bytes:
    rules = Rules((options.weights or board.weights) == "mapped", options.method)
    routes = routes_of(accumulate_pools(program.graph), rules)
    packed = _choose([Candidate(program, routes, each, board) for each in backends], board, options)
    owner, plan = packed.owner, packed.plan
    units = check(owner.graph, owner.layers, packed.tables, plan.pieces)
    report = report_of(owner.graph, owner.layers, plan, units, board, packed.ram)
    report["macs"] = program.graph.macs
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


def _choose(candidates: list[Candidate], board: Board, options: Options) -> Packed:
    by_default = options.ram is None and options.arena is None
    ram = board.heap_bytes if by_default else _cap(options.ram, "--ram")
    arena = _cap(options.arena, "--arena")
    tolerance = _DEFAULT_TOLERANCE if by_default else _BUDGET_TOLERANCE
    budget = Budget(ram, arena, tolerance, "speed")
    smallest = [candidate.smallest for candidate in candidates]
    if "min" in (options.ram, options.arena):
        fits = [p for p in smallest if p.ram_bytes <= ram and p.plan.arena_bytes <= arena]
    else:
        fits = [packed for each in candidates if (packed := each.within(budget))]
        allowed = min((packed.plan.cycles for packed in fits), default=0) * (1 + tolerance)
        fits = [packed for packed in fits if packed.plan.cycles <= allowed]
    if fits:
        return min(
            fits, key=lambda p: p.plan.arena_bytes if options.arena == "min" else p.ram_bytes
        )
    asked = f"the {ram:,} bytes that {board.name} has free" if by_default else "that budget"
    hints = [] if smallest[0].plan.rules.mapped else ["--weights mapped"]
    hints += [] if options.method == "auto" else ["--method auto"]
    raise RowcastError(
        f"The network does not fit in {asked}. The smallest budget that works is "
        f"--ram {min(packed.ram_bytes for packed in smallest)} "
        f"(or --arena {min(packed.plan.arena_bytes for packed in smallest)})."
        + (f" It may need less with {' or '.join(hints)}." if hints else "")
    )
