"""Spends spare RAM on weights, which `load` then reads once instead of every frame reading them."""

from __future__ import annotations

from collections import Counter

from .candidates import Planned
from .limits import Budget

_LEAST_GAIN = 0.002  # as a share of the frame
_SLACK_BYTES = 256  # The tables change a little with the plan.


def with_held_weights(streamed: Planned, budget: Budget) -> Planned:
    """The quickest of that plan and those that hold the weights whose reads cost most."""
    if streamed.plan.rules.mapped or budget.priority == "ram":
        return streamed
    candidate, ranked = streamed.candidate, _by_saving(streamed)
    best, tried = streamed, {frozenset[bytes]()}
    # Held weights need no buffer, so the second try counts on a smaller arena.
    for base in (streamed, candidate.smallest):
        spare = min(budget.ram - base.ram_bytes, budget.block - base.plan.arena_bytes)
        spare -= _SLACK_BYTES
        chosen = set()
        for weights in ranked:
            if (size := len(weights) + streamed.plan.rules.alignment) <= spare:
                chosen.add(weights)
                spare -= size
        if (held := frozenset(chosen)) not in tried:
            tried.add(held)
            planned = candidate.holding(held).within(budget)
            if planned and budget.cost(planned.plan) < budget.cost(best.plan) * (1 - _LEAST_GAIN):
                best = planned
    return best


def _by_saving(planned: Planned) -> list[bytes]:
    """The layers' weights, starting with those that save the most cycles for each byte."""
    costs, saved = planned.plan.rules.costs, Counter[bytes]()
    for segment, nodes, _ in planned.plan.segments:
        for node in nodes:
            layer = planned.layers[node]
            passes = len(layer.pass_weights(segment.pass_channels)) if segment.pass_channels else 1
            repeated = layer.cycles_per_pass + costs.read_cycles(0)
            saved[layer.weights] += costs.read_cycles(len(layer.weights)) + (passes - 1) * repeated
    return sorted(filter(None, saved), key=lambda weights: -saved[weights] / len(weights))
