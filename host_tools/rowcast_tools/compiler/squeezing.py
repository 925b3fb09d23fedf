"""The last resort for a budget: convolutions give up their microkernels, the largest first."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import replace

from ..ir.layer import Layer
from .candidates import Candidate, Candidates, Planned
from .limits import Budget


def squeezed(candidates: Candidates) -> list[Candidate]:
    """The smallest of each form, with and without strips."""
    smallest = [_Squeezer(*each).within(0) for each in _pairs(candidates)]
    return [*smallest, *filter(None, (each.rereading for each in smallest))]


def fit_squeezed(candidates: Candidates, budget: Budget) -> Planned | None:
    fits = filter(None, (_Squeezer(*each).fit(budget) for each in _pairs(candidates)))
    return min(fits, key=lambda each: budget.cost(each.plan), default=None)


def _pairs(candidates: Candidates) -> list[tuple[Candidate, Candidate]]:
    """Each form's smallest candidate with quick kernels, and the same in the plain style."""
    plain = candidates.backends[-1]
    quick = [each.backend for each in candidates.untiled if not each.backend.is_last_resort]
    if not (quick and plain.is_last_resort):
        return []
    return [(each, Candidate(each.form, plain)) for each in candidates.under(quick[-1])]


def _footprint(layer: Layer) -> int:
    """What it takes beside its maps, in its narrowest passes."""
    return len(layer.code) + layer.scratch(1) + (layer.block_bytes or len(layer.weights))


class _Squeezer:
    def __init__(self, quick: Candidate, plain: Candidate) -> None:
        self._quick = quick
        nodes = zip(quick.form.graph.nodes, quick.layers, plain.layers, strict=True)
        self._smaller = {
            index: small
            for index, (node, layer, small) in enumerate(nodes)
            if node.op.has_alike_channels and _footprint(small) < _footprint(layer)
        }

    def within(self, most: int) -> Candidate:
        """Layers whose footprint is larger than that are plain."""
        layers = [
            self._smaller.get(index, layer) if _footprint(layer) > most else layer
            for index, layer in enumerate(self._quick.layers)
        ]
        return replace(self._quick.with_layers(layers), is_squeezed=True)

    def fit(self, budget: Budget) -> Planned | None:
        """It finds by halving how many layers can stay quick."""
        sizes = [0, *sorted({_footprint(self._quick.layers[n]) for n in self._smaller})][:-1]
        fits: list[Planned | None] = []

        def fails(most: int) -> bool:
            candidate = self.within(most)
            planned = candidate.within(budget)
            if not planned and candidate.rereading:
                planned = candidate.rereading.within(budget)
            fits.append(planned)
            return not planned

        if sizes and not fails(0):
            bisect_left(sizes, True, 1, key=fails)
        return min(filter(None, fits), key=lambda each: budget.cost(each.plan), default=None)
