"""Merges steps, so that fewer values are rounded and stored."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..floats.arithmetic import Affine
from ..floats.moves import Reshape
from ..floats.steps import (
    UNBOUNDED,
    Floats,
    Identity,
    Network,
    Output,
    PerValue,
    Sketch,
    Step,
    network_of,
)
from ..floats.warping import Warp
from ..floats.weighted import Dense, Weighted
from ..limits import MAX_OPERATORS
from ..problems import Problem
from ..rolling import rolled


def fused(sketch: Sketch, outputs: Iterable[Output]) -> Network:
    """The network with its steps merged. The sketch itself is left as it is."""
    network = rolled(_rebuilt(network_of(sketch.steps, outputs), {}))
    if len(network.steps) > 4 * MAX_OPERATORS:
        raise Problem("The model is far larger than any board", "Use a smaller model.")
    return _with_tables(_folded(network))


def _rebuilt(network: Network, chains: Mapping[Step, Chain]) -> Network:
    copies: dict[Step, Step] = {}
    for step in network.steps:
        chain = chains.get(step)
        sources = tuple(copies[source] for source in ([chain.root] if chain else step.sources))
        copies[step] = replace(step, operation=chain or step.operation, sources=sources)
    outputs = (each._replace(step=copies[each.step]) for each in network.outputs)
    return network_of(list(copies.values()), outputs)


def _folded(network: Network) -> Network:
    """Folds scales, offsets, bounds and quantisations into the step that computes the values."""
    reads = Counter({step: len(readers) for step, readers in network.readers().items()})
    stand_ins: dict[Step, Step] = {}
    for step in network.steps[1:]:
        step.sources = tuple(stand_ins.get(source, source) for source in step.sources)
        source = step.sources[0]
        if isinstance(step.operation, Warp):
            _take_dense(step, step.operation)
        elif _changes_nothing(step) or (reads[source] == 1 and _fold(step, source, reads)):
            stand_ins[step] = source
            reads[source] += reads[step] - 1
    outputs = (each._replace(step=stand_ins.get(each.step, each.step)) for each in network.outputs)
    return network_of(network.steps, outputs)


def _take_dense(step: Step, warp: Warp) -> None:
    """A matrix in int8 would move samples visibly, so the warp computes it from the features."""
    picture, matrix = step.sources
    while isinstance(matrix.operation, Reshape) and matrix.quantization is None:
        matrix = matrix.sources[0]
    dense, is_open = matrix.operation, (matrix.bounds, matrix.quantization) == (UNBOUNDED, None)
    if is_open and isinstance(dense, Dense) and len(dense.weights) == warp.weights.shape[1]:
        step.operation = replace(
            warp, weights=warp.weights @ dense.weights, bias=warp.weights @ dense.bias + warp.bias
        )
        step.sources = (picture, *matrix.sources)


def _changes_nothing(step: Step) -> bool:
    source = step.sources[0]
    return (
        isinstance(step.operation, Identity | Reshape)
        and (step.dimensions, step.bounds) == (source.dimensions, UNBOUNDED)
        and step.quantization in (None, source.quantization)
    )


def _fold(step: Step, source: Step, reads: Counter[Step]) -> bool:
    operation = step.operation
    if isinstance(operation, Affine):
        is_open = source.quantization is None and source.bounds == UNBOUNDED
        if not (is_open and isinstance(source.operation, Weighted | Affine)):
            return False
        source.operation = source.operation.then(operation.scale, operation.offset)
    elif isinstance(operation, Identity):
        while (
            source.operation.only_selects
            and step.bounds[0] <= 0 <= step.bounds[1]
            and source.quantization is None
            and reads[source.sources[0]] == 1
        ):
            source = source.sources[0]
        if source.quantization or not (source.operation.clamps or step.bounds == UNBOUNDED):
            return False
    else:
        return False
    low, high = np.clip(source.bounds, *step.bounds).tolist()
    source.bounds, source.quantization = (low, high), step.quantization
    return True


@dataclass(frozen=True)
class Chain(PerValue):
    """Steps that depend on `root` alone, such as x * logistic(x)."""

    root: Step
    steps: tuple[Step, ...]

    @property
    def is_steep(self) -> bool:
        return any(step.operation.is_steep for step in self.steps)

    def evaluate(self, *values: Floats) -> Any:
        known = {self.root: values[0]}
        for step in self.steps:
            known[step] = step.evaluate(*(known[source] for source in step.sources))
        return known[self.steps[-1]]


def _with_tables(network: Network) -> Network:
    """Makes one step of each run of per-value steps, which one table then holds."""
    chains: dict[Step, Chain] = {}
    for step in network.steps[1:]:
        if not step.operation.is_per_value:
            continue
        # A quantisation that the model states is a rounding that it expects.
        before = [
            chains[source] if source in chains and not source.quantization else Chain(source, ())
            for source in step.sources
        ]
        if len({chain.root for chain in before}) == 1:
            earlier = dict.fromkeys(each for chain in before for each in chain.steps)
            chains[step] = Chain(before[0].root, (*earlier, step))
    return _rebuilt(
        network,
        {s: chain for s, chain in chains.items() if len(chain.steps) > 1 or len(s.sources) > 1},
    )
