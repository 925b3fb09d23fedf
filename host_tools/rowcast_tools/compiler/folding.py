"""Folds chains into the layers before them, if the plan is then no slower and no larger."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from ..ir.graph import Node
from ..ir.layer import Fold, Layer
from ..ir.ops.chains import Chain
from ..ir.ops.elementwise import Lookup
from ..ir.ops.folded import Folded
from ..ir.ops.pairwise import Pairwise
from ..ir.ops.windows import WindowOp
from ..planning import Part, Route
from .candidates import Candidate, Planned
from .limits import Budget

_CHAIN_SHARE = 0.25  # of the longest call, which a chain may add to the last part of a split unit
# The planner overrates what a unit costs, so a plan must keep this share of the folds' gain.
_KEPT_GAIN = 0.8


class _Offer(NamedTuple):
    """The node and the layer that could replace two of the graph's."""

    first: int
    chain: int
    node: Node
    layer: Layer


def with_folds(apart: Planned, budget: Budget) -> Planned:
    """A fold across a segment's edge may crowd that segment, so the second try has none."""
    if apart.program.slides:  # Its rings last from hop to hop.
        return apart
    segment = {node: n for n, each in enumerate(apart.plan.segments) for node in each.nodes}
    every = list(_offers(apart, segment))
    inner = [each for each in every if segment[each.first] == segment[each.chain]]
    no_larger = budget._replace(ram=apart.budgeted_bytes, tolerance=0)
    for offers in filter(None, [every] if len(inner) == len(every) else [every, inner]):
        candidate = _taking(offers, apart, list(segment))
        for planned in filter(None, map(candidate.within, (budget, no_larger))):
            if _is_no_worse(planned, apart, budget):
                return planned
    return apart


def _is_no_worse(planned: Planned, apart: Planned, budget: Budget) -> bool:
    arena_counts = apart.candidate.form.job.options.arena is not None
    if arena_counts and planned.plan.arena_bytes > apart.plan.arena_bytes:
        return False
    before, after = (each.candidate.planner.works[0].least_cycles for each in (apart, planned))
    is_quick = planned.plan.cycles <= apart.plan.cycles - max(0, before - after) * _KEPT_GAIN
    is_quick &= budget.cost(planned.plan) <= budget.cost(apart.plan)
    return is_quick and planned.ram_bytes <= apart.ram_bytes


def _offers(apart: Planned, segment: Mapping[int, int]) -> Iterator[_Offer]:
    """`segment` has each node's, in the order that they run."""
    graph, plan = apart.graph, apart.plan
    position = {node: n for n, node in enumerate(segment)}
    uses = Counter(source for node in graph.nodes for source in node.sources)
    uses.update([*(port.node for port in (graph.input, *graph.outputs)), *plan.rules.ring_rows])
    uses.update(each.node for each in plan.stand_ins)  # A fold cannot run in strips.
    split = {unit for unit, step in pairwise(plan.steps) if isinstance(step, Part)}
    split |= {each.nodes[0] for each in plan.segments if each.segment.pass_channels}
    for chain, node in enumerate(graph.nodes):
        is_chain = isinstance(node.op, Chain | Lookup | Pairwise) and apart.layers[chain].in_place
        shapes = {each.shape for each in graph.source_tensors(node)}
        if not is_chain or shapes != {node.tensor.shape}:
            continue
        for first in sorted(node.sources, key=position.__getitem__, reverse=True):
            is_near = segment[first] == segment[chain] or position[first] + 1 == position[chain]
            is_private = uses[first] == 1
            if is_near and is_private and (offer := _offer(apart, first, chain, first in split)):
                yield offer
                break


def _offer(apart: Planned, first: int, chain: int, is_split: bool) -> _Offer | None:
    """`is_split` says whether the plan makes the layer's rows a few channels at a time."""
    graph, rules = apart.graph, apart.plan.rules
    start, end = graph.nodes[first], graph.nodes[chain]
    layer, after, shape = apart.layers[first], apart.layers[chain], end.tensor.shape
    if not (isinstance(start.op, WindowOp) and graph.windows(start)) or layer.keeps_scratch:
        return None
    # Two cores make the parts of a row at once, so neither could finish it.
    if is_split and (rules.cores > 1 or layer.block_bytes % after.alignment):
        return None
    cycles = after.cycles / _CHAIN_SHARE if is_split else layer.cycles + after.cycles
    if cycles > rules.call_cycles * shape.height:
        return None
    others = tuple(source for source in end.sources if source != first)
    slot = sum(span.taps for span in graph.row_spans(start)) * len(others)
    fold = Fold(layer, after, shape, end.sources.index(first), slot, is_split)
    if not (joined := apart.candidate.backend.fold(fold)):
        return None
    op = Folded(start, end.op, fold.operand, joined)
    return _Offer(first, chain, replace(end, op=op, sources=start.sources + others), joined)


def _taking(offers: Sequence[_Offer], apart: Planned, order: Sequence[int]) -> Candidate:
    """It has only the route that the plan took, which keeps the second search short."""
    nodes, layers, rules = list(apart.graph.nodes), list(apart.layers), apart.plan.rules
    for each in offers:
        nodes[each.chain], layers[each.chain] = each.node, each.layer
    gone = {each.first for each in offers}
    places = {old: new for new, old in enumerate(n for n in range(len(nodes)) if n not in gone)}
    graph = replace(apart.graph, nodes=tuple(nodes)).only(places)
    rules = replace(
        rules,
        by_rows=frozenset(places[node] for node in rules.by_rows),
        ring_rows={places[node]: rows for node, rows in rules.ring_rows.items()},
    )
    route = Route(graph, [places[node] for node in order if node in places], rules)
    form = replace(apart.candidate.form, graph=graph, routes=[route])
    kept = [layers[node] for node in places]
    return Candidate(form, apart.candidate.backend, kept, apart.candidate.resident_code)
