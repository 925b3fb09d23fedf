"""Chooses the candidate and the plan that suit a budget.

Tiles compute some values twice, so a back end is tiled only if nothing else fits it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..errors import RowcastError
from .candidates import Candidate, Candidates, Planned, lower
from .folding import with_folds
from .forms import rewrite
from .holding import with_held_weights
from .limits import UNLIMITED, Budget, budgets_of
from .squeezing import fit_squeezed
from .tiled_search import fit_in_tiles, least_budget, quicker_in_tiles

_WORTH_MIXING = 1.04  # Styles are mixed if a plan is this much slower than its layers could be.
_WORTH_RESIDENCE = 0.02  # Code stays in RAM if streaming it takes more than this share of a frame.


def choose_plan(candidates: Candidates) -> tuple[Planned, Budget]:
    """The best plan, and the budget that it meets."""
    _, board, options = candidates.job
    budgets = budgets_of(*candidates.job)
    for budget in budgets:
        if planned := _within(candidates, budget):
            planned = _with_mixed_styles(candidates, planned, budget)
            planned = _with_fewer_plain(candidates, planned, budget)
            planned = _with_resident_code(planned, budget) or planned
            if options.ram is not None or (board.psram_bytes and not options.weights):
                planned = with_held_weights(planned, budget)
            return with_folds(planned, budget), budget
    # Folds may bring the smallest plan within a budget that nothing else meets.
    least = _least_untiled(candidates)
    if least and (planned := least.candidate.within(budgets[-1])):
        return planned, budgets[-1]
    if planned := fit_squeezed(candidates, budgets[-1]):
        return planned, budgets[-1]
    raise _refusal(candidates, budgets[-1])


def _least_untiled(candidates: Candidates) -> Planned | None:
    """The plan that --ram min would give, or --arena min if the arena has a cap."""
    budget, by_arena = Budget(UNLIMITED, UNLIMITED, "ram"), candidates.job.options.arena is not None
    least = _smallest([*candidates.untiled, *candidates.dense_by_rows], budget, by_arena)
    return least and with_folds(least, budget)


def _with_mixed_styles(candidates: Candidates, best: Planned, budget: Budget) -> Planned:
    """If the quickest style's weights are too large, most layers may still have room for theirs."""
    styles = _styles_of(candidates, best.candidate, budget) if budget.priority != "ram" else []
    if len(styles) < 2:
        return best
    quick, small = styles[:2]
    if best.candidate.form.tiles and (planned := quick.within(budget)):
        best = min(best, planned, key=lambda each: budget.cost(each.plan))
    allowed = quick.least_cost(budget) * max(_WORTH_MIXING, 1 + budget.tolerance)
    if budget.cost(best.plan) <= allowed:
        return best
    pairs = zip(quick.layers, small.layers, strict=True)
    sizes = sorted({len(a.weights) for a, b in pairs if len(a.weights) > len(b.weights)})[:-1]
    # The search halves the sizes each time, and goes on among the larger ones after a gain.
    while sizes and budget.cost(best.plan) > allowed:
        middle = len(sizes) // 2
        planned = quick.mixed_with(small, sizes[middle]).within(budget)
        if planned and budget.cost(planned.plan) * (1 + budget.tolerance) < budget.cost(best.plan):
            best, sizes = planned, sizes[middle + 1 :]
        else:
            sizes = sizes[:middle]
    return best


def _with_fewer_plain(candidates: Candidates, best: Planned, budget: Budget) -> Planned:
    """If only the plain style fits as a whole, most layers may still have room for another."""
    if not best.candidate.backend.is_last_resort or budget.priority == "ram":
        return best
    return min(best, fit_squeezed(candidates, budget) or best, key=lambda x: budget.cost(x.plan))


def _styles_of(candidates: Candidates, chosen: Candidate, budget: Budget) -> list[Candidate]:
    """Its form in each style, from the quickest. Tiles are lowered again only for a clear gain."""
    if not chosen.form.tiles:
        untiled = (*candidates.untiled, *candidates.dense_by_rows)
        return [each for each in untiled if each.form is chosen.form]
    quick, small = candidates.untiled[0], candidates.under(chosen.backend)[0]
    if quick.least_cost(budget) * _WORTH_MIXING > small.least_cost(budget):
        return []
    return [Candidate(chosen.form, quick.backend, None, chosen.resident_code), chosen]


def _with_resident_code(streamed: Planned, budget: Budget) -> Planned | None:
    """A plan that keeps its code in RAM, if that fits and is clearly quicker or next to free."""
    blocks, cost = streamed.plan.code_blocks, budget.cost(streamed.plan)
    cycles = streamed.plan.rules.costs.cycles_per_byte * sum(len(block.data) for block in blocks)
    is_worth_it = len(blocks) == 1 or cycles > cost * min(budget.tolerance, _WORTH_RESIDENCE)
    resident = streamed.candidate.resident if is_worth_it and budget.priority != "ram" else None
    planned = resident and resident.within(budget)
    if not planned:
        return None
    price = budget.ram_price * max(0, planned.ram_bytes / streamed.ram_bytes - 1)
    return planned if budget.cost(planned.plan) * (1 + price) < cost else None


def _within(candidates: Candidates, budget: Budget) -> Planned | None:
    (_, _, options), _, untiled, dense_by_rows = candidates
    may_repeat = "min" not in (options.ram, options.arena)
    may_tile = candidates.may_tile and may_repeat
    if budget.priority == "ram":
        best = _smallest([*untiled, *dense_by_rows], budget, options.arena == "min")
        if may_repeat and not best:
            best = _smallest(candidates.rereading, budget, by_arena=False)
        return best or (fit_in_tiles(untiled, budget) if may_tile else None)
    best = _quickest(untiled, budget)
    if best and best.candidate is untiled[0]:
        return best
    if not best or _is_smaller_by_rows(candidates, best.candidate):
        fits = filter(None, (best, _quickest(dense_by_rows, budget)))
        best = min(fits, key=lambda each: budget.cost(each.plan), default=None)
    if may_tile:
        best = best or fit_in_tiles(untiled, budget)
    if may_repeat:
        best = _quicker_in_strips(candidates, budget, best) or best
    if may_tile and best:
        best = quicker_in_tiles(untiled, budget, best) or best
    return best


def _quicker_in_strips(
    candidates: Candidates, budget: Budget, slow: Planned | None
) -> Planned | None:
    """Strips may fit where nothing else does, or make room for quicker kernels than `slow` has."""
    found, cost = None, budget.cost(slow.plan) if slow else float("inf")
    for each in (*candidates.untiled, *candidates.dense_by_rows):
        wanted = cost / (1 + budget.tolerance)
        if (slow and slow.candidate is each) or each.least_cost(budget) > wanted:
            continue
        planned = each.rereading and each.rereading.within(budget)
        if planned and budget.cost(planned.plan) < wanted:
            found, cost = planned, budget.cost(planned.plan)
    return found


def _is_smaller_by_rows(candidates: Candidates, untiled: Candidate) -> bool:
    """If dense layers by rows save nothing with this back end, the others are not worth trying."""
    forms = candidates.under(untiled.backend)
    return any(each.planner.least < untiled.planner.least for each in forms)


def _smallest(candidates: Sequence[Candidate], budget: Budget, by_arena: bool) -> Planned | None:
    if by_arena:
        possible = [each for each in candidates if each.planner.is_possible]
        possible.sort(key=lambda each: each.planner.smallest.arena_bytes)
        return next(filter(None, (each.within(budget) for each in possible)), None)
    fits = filter(None, (each.within(budget) for each in candidates))
    return min(fits, key=lambda each: each.ram_bytes, default=None)


def _quickest(candidates: Sequence[Candidate], budget: Budget) -> Planned | None:
    """Of the plans that come within the budget's tolerance of the quickest, the smallest."""
    fits, allowed = list[Planned](), float("inf")
    for candidate in candidates:
        if fits and candidate.least_cost(budget) > allowed:
            break  # the back ends only get slower
        if planned := candidate.within(budget):
            fits.append(planned)
            allowed = min(allowed, budget.cost(planned.plan) * (1 + budget.tolerance))
    close = [each for each in fits if budget.cost(each.plan) <= allowed]
    return min(close, key=lambda each: each.ram_bytes, default=None)


def _under_one_cap(candidates: Candidates, all_ram: bool) -> Candidates:
    """The candidates that --ram alone would have, or else --arena alone."""
    job = candidates.job
    # Whether copied weights count depends on the cap, and the one that is named must count them.
    is_same_ram = job.options.arena is None and job.options.weights != "mapped"
    if is_same_ram if all_ram else job.options.caps_arena_alone:
        return candidates
    ram, arena = ("min", None) if all_ram else (None, "min")
    job = job._replace(options=replace(job.options, ram=ram, arena=arena))
    return lower(rewrite(job), candidates.backends)


def _least_cap(candidates: Candidates, all_ram: bool) -> tuple[int, Candidate]:
    candidates = _under_one_cap(candidates, all_ram)
    cap, candidate = least_budget(candidates, all_ram)
    if folded := _least_untiled(candidates):
        cap = min(cap, folded.budgeted_bytes if all_ram else folded.plan.arena_bytes)
    return cap, candidate


def _refusal(candidates: Candidates, budget: Budget) -> RowcastError:
    (program, board, options), rules = candidates.job, candidates.untiled[0].form.rules
    asked = "that budget"
    if options.ram is None and options.arena is None:
        asked = f"the {budget.ram:,} bytes that {board.name} has free for it"
        if budget.block < budget.ram:
            asked += f", whose largest block has {budget.block:,}"
    arena, candidate = _least_cap(candidates, all_ram=False)
    ram, _ = _least_cap(candidates, all_ram=True)
    hints = ["--weights file"] if candidate.smallest.ram["weights"] else []
    hints += ["--weights mapped"] if board.weights == "mapped" and not rules.mapped else []
    hints += [] if options.method == "auto" else ["--method auto"]
    largest = board.largest_block_bytes or board.heap_bytes
    has_room = not board.is_esp32 or program.graph.frame_shape.size <= largest
    hints += ["--source buffer"] if options.source == "stream" and has_room else []
    hints += ["--pieces"] if budget.block < arena else []
    hints += ["larger --pieces"] if rules.piece_bytes else []
    return RowcastError(
        f"A whole frame would not fit in {board.name}'s RAM, so it must be a stream. "
        * (options.source == "stream" and not has_room)
        + f"The network does not fit in {asked}{', even in tiles' * candidates.may_tile}. "
        f"The smallest budget that works is --ram {ram} (or --arena {arena}), "
        f"which layer {candidate.fullest_layer!r} sets."
        + (f" It may need less with {' or '.join(hints)}." if hints else "")
    )
