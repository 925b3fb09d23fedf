"""What each method would need, and why the chosen plan won, for `rowcast inspect`."""

from __future__ import annotations

from collections.abc import Sequence

from ..ir.report import MethodReport, PlanReport
from ..planning import Plan, Planner
from .candidates import Candidate, Packed
from .rules import UNLIMITED
from .search import Chooser

_TILE_EFFORT = 12  # tiles planned, so that a report adds little to a compile
_TILE_SHARE = 0.9


def comparison(chooser: Chooser, packed: Packed) -> PlanReport:
    number = [each.backend for each in chooser.plain].index(packed.owner.backend)
    plain = chooser.plain[number]
    forms = [plain, *(each for each in chooser.frugal if each.backend == plain.backend)]
    methods = {
        name: _smallest(forms, method)
        for name, method in (("page", "page"), ("band", "band"), ("mixed", "auto"))
    }
    methods["tiled"] = _figures(packed.plan) if packed.owner.tiles else None
    if chooser.may_tile and not packed.owner.tiles:
        methods["tiled"] = _with_tiles(chooser, number)
    return {
        "call_ms": int(chooser.options.call_ms),
        "priority": chooser.budget.priority,
        "method": _method(packed),
        "methods": methods,
        "reason": _reason(chooser, packed),
        "tiles": packed.owner.tiles,
        "curve": (plain if packed.owner.tiles else packed.owner).planner.curve(),
    }


def _smallest(forms: Sequence[Candidate], method: str) -> MethodReport | None:
    """None if the user's rings or pieces rule the method out."""
    planners = (
        each.planner
        if method == each.routes[0].rules.method
        else Planner(each.routes, each.layers, method)
        for each in forms
    )
    plans = [planner.smallest for planner in planners if planner.is_possible]
    return _figures(min(plans, key=lambda plan: plan.arena_bytes)) if plans else None


def _figures(plan: Plan) -> MethodReport:
    return {"arena_bytes": plan.arena_bytes, "cycles": plan.cycles, "latency": plan.latency}


def _with_tiles(chooser: Chooser, number: int) -> MethodReport | None:
    """An estimate for the cheapest tiles that save a tenth of the arena."""
    plain = chooser.plain[number]
    plan = plain.planner.smallest
    tiles = chooser.search(number).best(int(plan.arena_bytes * _TILE_SHARE), _TILE_EFFORT)
    if not tiles or not tiles.tilings:
        return None
    cycles = plan.cycles + plan.cycles * tiles.extra_macs // max(1, plain.graph.macs)
    return {"arena_bytes": tiles.arena_bytes, "cycles": cycles, "latency": cycles}


def _method(packed: Packed) -> str:
    stages = packed.plan.stages
    if packed.owner.tiles:
        return "tiled"
    if len(stages) == 1:
        return "band"
    return "page" if all(len(set(stage.nodes) - {0}) <= 1 for stage in stages) else "mixed"


def _reason(chooser: Chooser, packed: Packed) -> str:
    budget, method = chooser.budget, packed.plan.rules.method
    caps = [f"{budget.ram:,} bytes of RAM"] * (budget.ram != UNLIMITED)
    caps += [f"{budget.arena:,} bytes of arena"] * (budget.arena != UNLIMITED)
    within = f" within {' and '.join(caps)}" if caps else ""
    plans = "plan" if method == "auto" else f"{method} plan"
    if packed.owner.tiles:
        return f"Nothing untiled fits{within} with these kernels, and these tiles recompute least."
    if budget.priority == "ram":
        return f"It is the smallest {plans} that computes no value twice."
    aim = "quickest" if budget.priority == "speed" else "quickest to its first output row"
    return (
        f"Of the {plans}s{within}, it is the smallest within {budget.tolerance:.1%} of the {aim}."
    )
