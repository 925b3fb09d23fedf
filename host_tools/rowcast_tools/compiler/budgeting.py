"""Plans a program within its budget, checks the plan, and packs the bundle."""

from __future__ import annotations

from collections.abc import Sequence

from rowcast import layout

from ..bundle.checker import check
from ..bundle.container import join_sections, json_section
from ..bundle.description import report_of
from ..ir.program import Backend, Program
from ..options.planning import PlanningOptions
from ..targets.boards import Board
from .comparison import comparison
from .search import Chooser


def make_bundle(
    program: Program, backends: Sequence[Backend], board: Board, options: PlanningOptions
) -> bytes:
    chooser = Chooser(program, backends, board, options)
    packed = chooser.choose()
    owner, plan = packed.owner, packed.plan
    units = check(owner.graph, owner.layers, packed.tables, plan.pieces)
    compared = comparison(chooser, packed)
    report = report_of(
        program, owner.graph, owner.layers, owner.code, plan, units, board, packed.ram, compared
    )
    return join_sections(
        {
            layout.SECTION_MANIFEST: json_section({**packed.manifest, "ram": packed.ram_bytes}),
            layout.SECTION_TABLES: packed.tables.data,
            layout.SECTION_LABELS: owner.labels,
            layout.SECTION_CODE: owner.code.section,
            layout.SECTION_WEIGHTS: packed.tables.weights,
            layout.SECTION_REPORT: json_section(report),
        }
    )
