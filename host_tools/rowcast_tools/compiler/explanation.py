"""Says why the chosen plan won, and what each other method would need, for `rowcast inspect`."""

from __future__ import annotations

from collections.abc import Sequence

from ..ir.report import MethodReport, PlanReport
from ..planning import Plan
from ..planning.sharing import saved_cycles
from .candidates import Candidate, Candidates, Planned
from .limits import UNLIMITED, Budget

_TILE_EFFORT = 12  # it plans no more tiles than this, so that the report adds little to a compile
_TILE_SHARE = 0.9


def explain(candidates: Candidates, chosen: Planned, budget: Budget) -> PlanReport:
    forms, tiles = candidates.under(chosen.candidate.backend), chosen.candidate.form.tiles
    methods = {
        name: _smallest(forms, method)
        for name, method in (("page", "page"), ("band", "band"), ("mixed", "auto"))
    }
    methods["tiled"] = _figures(chosen.plan) if tiles else None
    if candidates.may_tile and not tiles:
        methods["tiled"] = _in_tiles(forms[0])
    report = PlanReport(
        call_ms=int(candidates.job.options.call_ms),
        priority=budget.priority,
        method="tiled" if tiles else _method(chosen),
        methods=methods,
        reason=_reason(chosen, budget),
        tiles=tiles,
        curve=(forms[0] if tiles else chosen.candidate).planner.curve(),
        cores=chosen.plan.rules.cores,
    )
    if chosen.board.cores > chosen.plan.rules.cores and chosen.code.native:
        report["two_core_cycles"] = _on_two_cores(chosen)
    return report


def _on_two_cores(chosen: Planned) -> int:
    tasks, pairs_rows = chosen.candidate.form.routes[0].tasks, not chosen.program.slides
    saved = (saved_cycles(task, chosen.layers[task.node], pairs_rows, ()) for task in tasks)
    return chosen.plan.cycles - sum(saved)


def _smallest(candidates: Sequence[Candidate], method: str) -> MethodReport | None:
    """None if the user's rings or pieces rule the method out."""
    planners = (
        each.planner
        if method == each.form.rules.method
        else each.planner_for(each.form.routes, method)
        for each in candidates
    )
    plans = [planner.smallest for planner in planners if planner.is_possible]
    return _figures(min(plans, key=lambda plan: plan.arena_bytes)) if plans else None


def _figures(plan: Plan) -> MethodReport:
    return MethodReport(arena_bytes=plan.arena_bytes, cycles=plan.cycles, latency=plan.latency)


def _in_tiles(untiled: Candidate) -> MethodReport | None:
    """An estimate for the cheapest tiles that save a tenth of the arena."""
    plan = untiled.planner.smallest
    tiles = untiled.tile_search.best(int(plan.arena_bytes * _TILE_SHARE), _TILE_EFFORT)
    if not tiles or not tiles.tilings:
        return None
    cycles = plan.cycles + plan.cycles * tiles.extra_macs // max(1, untiled.form.graph.macs)
    return MethodReport(arena_bytes=tiles.arena_bytes, cycles=cycles, latency=cycles)


def _method(chosen: Planned) -> str:
    layers = [set(each.nodes) - {chosen.graph.frame} for each in chosen.plan.segments]
    if len(layers) == 1:
        return "band"
    return "page" if max(map(len, layers)) <= 1 else "mixed"


def _reason(chosen: Planned, budget: Budget) -> str:
    method = chosen.plan.rules.method
    caps = [f"{budget.ram:,} bytes of RAM"] * (budget.ram != UNLIMITED)
    caps += [f"{budget.arena:,} bytes of arena"] * (budget.arena != UNLIMITED)
    within = f" within {' and '.join(caps)}" if caps else ""
    plans = "plan" if method == "auto" else f"{method} plan"
    if chosen.candidate.form.tiles:
        return f"Nothing untiled fits{within} with these kernels, and these tiles recompute least."
    if chosen.candidate.is_squeezed:
        return f"To fit{within}, some convolutions use the plain style, which is small but slow."
    if chosen.plan.stand_ins:
        return f"To fit{within}, some layers run in strips, which read their weights again."
    if budget.priority == "ram":
        return f"It is the smallest {plans} that computes no value twice."
    aim = "quickest" if budget.priority == "speed" else "quickest to its first output row"
    return (
        f"Of the {plans}s{within}, it is the smallest within {budget.tolerance:.1%} of the {aim}."
    )
