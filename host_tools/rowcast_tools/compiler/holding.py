"""Spends spare RAM on weights, which `load` then reads once instead of every frame reading them."""

from __future__ import annotations

from collections import Counter

from ..ir.layer import aligned
from .candidates import Planned
from .limits import Budget

_LEAST_GAIN = 0.002  # as a share of the frame
_SLACK_BYTES = 256  # The tables change a little with the plan.


def with_held_weights(streamed: Planned, budget: Budget) -> Planned:
    """The quickest of that plan and those that hold the weights whose reads cost most."""
    if streamed.plan.rules.mapped or budget.priority == "ram":
        return streamed
    candidate, saved = streamed.candidate, _savings(streamed)
    best, tried = streamed, {frozenset[bytes]()}
    least, most = (
        min(budget.ram - base.ram_bytes, budget.block - base.plan.arena_bytes)
        for base in (streamed, candidate.smallest)
    )
    # Held weights need no buffer, so the later tries count on a smaller arena.
    for spare in (least, (least + most) // 2, most):
        held = _most_saving(saved, spare - _SLACK_BYTES, streamed.plan.rules.alignment)
        if held not in tried:
            tried.add(held)
            planned = candidate.holding(held).within(budget)
            if planned and budget.cost(planned.plan) < budget.cost(best.plan) * (1 - _LEAST_GAIN):
                best = planned
    return best


def _most_saving(saved: Counter[bytes], spare: int, alignment: int) -> frozenset[bytes]:
    """It takes those that save most for each byte, unless one large layer should go first."""

    def taken(order: list[bytes]) -> frozenset[bytes]:
        chosen, left = [], spare
        for weights in dict.fromkeys(order):
            if (size := aligned(len(weights), alignment)) <= left:
                chosen.append(weights)
                left -= size
        return frozenset(chosen)

    ranked = sorted(filter(None, saved), key=lambda weights: -saved[weights] / len(weights))
    choices = [taken(ranked), *(taken([first, *ranked]) for first in ranked)]
    return max(choices, key=lambda held: sum(saved[weights] for weights in held))


def _savings(planned: Planned) -> Counter[bytes]:
    """The cycles that holding each layer's weights would save."""
    costs, saved = planned.plan.rules.costs, Counter[bytes]()
    for segment, nodes, _ in planned.plan.segments:
        for node in nodes:
            layer = planned.layers[node]
            passes = len(layer.pass_weights(segment.pass_channels)) if segment.pass_channels else 1
            repeated = layer.cycles_per_pass + costs.read_cycles(0)
            saved[layer.weights] += costs.read_cycles(len(layer.weights)) + (passes - 1) * repeated
    return saved
