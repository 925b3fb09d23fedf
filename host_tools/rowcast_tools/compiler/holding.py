"""Spends spare RAM on weights, which `load` then reads once instead of every frame reading them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ..ir.layer import aligned
from ..passes.rewriting.splitting import can_split, split_outputs
from ..planning import routes_of
from .candidates import Candidate, Planned
from .forms import Form
from .limits import Budget

_LEAST_GAIN = 0.002  # as a share of the frame
_SLACK_BYTES = 256  # The tables change a little with the plan.
_WORTH_A_SPLIT = 0.01  # as a share of the frame
_SPLIT_BYTES = 2048  # for the code and the records of two more nodes


def with_held_weights(streamed: Planned, budget: Budget) -> Planned:
    """The quickest of that plan and those that hold the weights whose reads cost most."""
    if streamed.plan.rules.mapped or budget.priority == "ram":
        return streamed
    best = streamed
    for candidate in _holding(streamed, budget):
        planned = candidate.within(budget)
        if planned and budget.cost(planned.plan) < budget.cost(best.plan) * (1 - _LEAST_GAIN):
            best = planned
    return best


def _holding(streamed: Planned, budget: Budget) -> Iterator[Candidate]:
    candidate, saved = streamed.candidate, _savings(streamed)
    tried = {frozenset[bytes]()}
    least, most = (
        min(budget.ram - base.ram_bytes, budget.block - base.plan.arena_bytes)
        for base in (streamed, candidate.smallest)
    )
    # Held weights need no buffer, so the later tries count on a smaller arena.
    for spare in dict.fromkeys((least, (least + most) // 2, most)):
        held = _most_saving(saved, spare - _SLACK_BYTES, streamed.plan.rules.alignment)
        if held not in tried:
            tried.add(held)
            yield candidate.holding(held)
        yield from _holding_part(streamed, held, spare - _SPLIT_BYTES - sum(map(len, held)))


def _holding_part(streamed: Planned, held: frozenset[bytes], spare: int) -> Iterator[Candidate]:
    """Also holds as many outputs as fit of the largest dense layer that is left, if that pays."""
    candidate, graph, layers = streamed.candidate, streamed.graph, list(streamed.layers)
    job = candidate.form.job
    dense = [n for n, node in enumerate(graph.nodes) if can_split(node)]
    dense = [n for n in dense if layers[n].block_channels and layers[n].weights not in held]
    gain = streamed.plan.rules.costs.cycles_per_byte * spare / streamed.plan.cycles
    if not dense or gain < _WORTH_A_SPLIT or candidate.form.tiles or job.program.slides:
        return
    index = max(dense, key=lambda node: len(layers[node].weights))
    count = spare // layers[index].block_bytes * layers[index].block_channels
    if 0 < count < graph.nodes[index].tensor.shape.channels:
        graph = split_outputs(graph, index, count)
        parts = candidate.backend.lower(graph)[index : index + 3]
        form = Form(job, graph, routes_of(graph, job.rules(graph)))
        layers = [*layers[:index], *parts, *layers[index + 1 :]]
        split = Candidate(form, candidate.backend, layers, candidate.resident_code)
        yield split.holding(held | {parts[0].weights})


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
