"""Follows a cell from each step in time to the next, and puts one layer in place of them all."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from ..floats.arithmetic import Binary
from ..floats.moves import Concatenate, Literal, Rearrange, Reshape, Take, Transpose
from ..floats.recurrent import Recurrent
from ..floats.steps import UNBOUNDED, Network, Step
from ..floats.weighted import Dense
from .cells import (
    Body,
    bare,
    cell_of,
    fits_a_cell,
    is_linear,
    is_vector,
    layer_of,
    reshaped,
    size_of,
)
from .repeats import hoisted

_SEEDS = 3  # Exporters fold the zeros of the first state away, so the first steps are unusual.
_MOST_STEPS = 256  # in one cell


class _Run(NamedTuple):
    layer: Recurrent
    bodies: list[Body]
    cells: list[Step]


def rolled(network: Network) -> Network:
    """It changes the network's steps."""
    groups: dict[bytes, list[Step]] = {}
    for step in network.steps:
        if isinstance(step.operation, Dense) and is_vector(step):
            groups.setdefault(step.operation.weights.tobytes(), []).append(step)
    finder = None
    for group in (each for each in groups.values() if len(each) > 1):
        # Steps that are left over may hold another run, as when two inputs share a layer.
        while run := (finder := finder or _Finder(network)).run_through(group):
            _replace(run)
            network, finder = _in_order(network), None
    sequences = {step.sources[0] for step in network.steps if isinstance(step.operation, Recurrent)}
    sequences.update(filter(None, map(hoisted, network.steps)))
    if not sequences:
        return network
    network = _in_order(network)
    _undo_splits(network, sequences)
    return _in_order(network)


def _sources(step: Step) -> Sequence[Step]:
    return () if isinstance(step.operation, Literal) else step.sources


class _Finder:
    def __init__(self, network: Network) -> None:
        self._steps, self._readers = network.steps, network.readers()
        self._places = {step: place for place, step in enumerate(network.steps)}

    def run_through(self, group: Sequence[Step]) -> _Run | None:
        """`group` are dense layers with equal weights. What they read may be a layer's state."""
        feeds = []
        for dense in [each for each in group if each in self._places][: _SEEDS + 1]:
            feed = bare(dense.sources[0])
            parts = feed.sources if isinstance(feed.operation, Concatenate) else [feed]
            feeds.append(list(map(bare, parts)))
        for earlier, later in pairwise(feeds):
            for before, hidden in zip(earlier, later, strict=False):
                body = self._between(before, hidden)
                if body and (layer := layer_of(body)) and (run := self._extended(layer, body)):
                    return run
        return None

    def _behind(self, last: Step, goes_on: Callable[[Step], bool]) -> list[Step]:
        """`last` and what it depends on, in order, as far as `goes_on` allows and a cell could."""
        found, pending = set[Step](), [last]
        while pending and len(found) < _MOST_STEPS:
            if (step := pending.pop()) not in found and goes_on(step):
                found.add(step)
                pending += _sources(step)
        return sorted(found, key=self._places.__getitem__)

    def _after(self, first: Step, last: Step | None = None) -> Iterator[Step]:
        """The nearest steps that depend on `first`, in order."""
        places, seen = [self._places[first]], set[Step]()
        end = self._places[last] if last else len(self._steps)
        while places and len(seen) < _MOST_STEPS:
            for reader in self._readers[self._steps[heapq.heappop(places)]]:
                if reader and reader not in seen and self._places[reader] <= end:
                    seen.add(reader)
                    heapq.heappush(places, self._places[reader])
            if places:
                yield self._steps[places[0]]

    def _between(self, before: Step, hidden: Step) -> Body | None:
        """The body that makes `hidden` of `before`, if it has one source and at most one cell."""
        inner = self._behind(hidden, set(self._after(before, hidden)).__contains__)
        known, steps = {before, *inner}, set(inner)
        sources, cells = set[Step](), set[Step]()
        for step in inner:
            for outer in (each for each in step.sources if each not in known):
                is_cell = step.operation == Binary("mul")
                path = _path(outer, to_dense=not is_cell)
                steps.update(path[:-1])
                (cells if is_cell else sources).add(path[-1])
        if len(sources) != 1 or len(cells) > 1 or not all(map(fits_a_cell, steps)):
            return None
        ordered = sorted(steps, key=self._places.__getitem__)
        return Body(ordered, sources.pop(), (before, *cells), hidden)

    def _extended(self, layer: Recurrent, seed: Body) -> _Run | None:
        run = _Run(layer, [seed], [cell_of(seed)])
        while body := self._next(run):
            run.bodies.append(body)
            run.cells.append(cell_of(body))
        if first := self._first(layer, seed):
            run.bodies.insert(0, first)
            run.cells.insert(0, seed.before[-1])
        # A decoder feeds its own results back as inputs, and then there is no sequence to read.
        later = {run.bodies[0].hidden, run.cells[0]}
        for step in self._steps:
            if not later.isdisjoint(step.sources):
                later.add(step)
        is_free = later.isdisjoint(body.source for body in run.bodies)
        return run if is_free and len(run.bodies) > 1 else None

    def _next(self, run: _Run) -> Body | None:
        last, state = run.bodies[-1], {bare(run.bodies[-1].hidden), bare(run.cells[-1])}
        for step in self._after(last.hidden):
            if type(step.operation) is type(last.hidden.operation):
                body = self._between(last.hidden, step)
                if body and set(body.before) == state and body.follows(run.layer, cell_of(body)):
                    return body
        return None

    def _first(self, layer: Recurrent, seed: Body) -> Body | None:
        """The body before the seed, if it starts from zero."""
        hidden = seed.before[0]
        readers = (each for each in seed.steps if isinstance(each.operation, Dense))
        wanted = [each.operation for each in readers if bare(each.sources[0]) is seed.source]
        feeds: set[Step] = set()

        def goes_on(step: Step) -> bool:
            if isinstance(step.operation, Dense) and any(
                np.array_equal(step.operation.weights, each.weights)
                for each in wanted
                if isinstance(each, Dense)
            ):
                feeds.add(bare(step.sources[0]))
            return step not in feeds and bool(step.sources) and fits_a_cell(step)

        steps = self._behind(hidden, goes_on)
        known = {*steps, *feeds}
        if len(feeds) != 1 or not all(known.issuperset(_sources(step)) for step in steps):
            return None
        body = Body([step for step in steps if step not in feeds], feeds.pop(), (), hidden)
        return body if body.follows(layer, seed.before[-1]) else None


def _path(step: Step, to_dense: bool) -> list[Step]:
    """The steps back to the one whose values count: past a dense layer, or else past reshapes."""
    path = [step]
    while to_dense and is_linear(path[-1]) and len(_sources(path[-1])) == 1:
        path.append(path[-1].sources[0])
        if isinstance(path[-2].operation, Dense) and is_vector(path[-2]):
            break
    else:
        path = [step]
    while path[-1] is not bare(path[-1]):
        path.append(path[-1].sources[0])
    return path


def _replace(run: _Run) -> None:
    """Each step's state becomes a row of the layer's result. What made it is then unused."""
    layer, bodies, cells = run
    name, (_, depth) = bodies[-1].hidden.name, layer.inputs.weights.shape
    steps, channels = len(bodies), size_of(cells[0])
    rows = tuple(reshaped(body.source, 1, 1, depth) for body in bodies)
    sources = [Step(f"{name}/sequence", Concatenate(1), rows, (1, steps, depth))]
    start = [reshaped(each, 1, channels) for each in bodies[0].before]
    literals = (each.operation for each in bodies[0].before)
    if not all(isinstance(each, Literal) and not each.values.any() for each in literals):
        sources += [start[0], start[-1]]
    ends = [(layer, [body.hidden for body in bodies])]
    ends += [(replace(layer, gives_cell=True), cells)] * (layer.kind == "lstm")
    for operation, results in ends:
        whole = Step(name, operation, tuple(sources), (1, steps, channels))
        for place, step in enumerate(results):
            take = Take([np.array([0]), np.array([place]), np.arange(channels)])
            step.sources = (Step(step.name, take, (whole,), (1, 1, channels)),)
            step.operation, step.bounds = Reshape(step.dimensions), UNBOUNDED


def _undo_splits(network: Network, sequences: Collection[Step]) -> None:
    """Where a join only puts parts of one tensor together again, one move takes their place."""

    @cache
    def origin(step: Step) -> tuple[Step, Any]:
        """The step that holds its values, and their places there."""
        is_move = isinstance(step.operation, Reshape | Transpose | Take | Rearrange | Concatenate)
        if is_move and step.quantization is None:
            bases, places = zip(*map(origin, step.sources), strict=True)
            if len(set(bases)) == 1:
                return bases[0], step.operation.evaluate(*places)
        return step, np.arange(size_of(step), dtype=np.int32).reshape(step.dimensions)

    for step in network.steps:
        origin(step)  # Taken in order, each step finds its sources' origins already known.
    for step in network.steps:
        if not isinstance(join := step.operation, Concatenate):
            continue
        parts: list[Step] = []
        for base, group in groupby(step.sources, key=lambda each: origin(each)[0]):
            own = list(group)
            if own[1:] and (step in sequences or isinstance(base.operation, Recurrent)):
                places = join.evaluate(*(origin(each)[1] for each in own))
                is_same = np.array_equal(places.ravel(), np.arange(size_of(base)))
                move = Reshape(places.shape) if is_same else Rearrange.of(places)
                own = [Step(f"{step.name}/part", move, (base,), places.shape)]
            parts += own
        if len(parts) == 1 < len(step.sources):
            step.operation = Reshape(step.dimensions)
        step.sources = tuple(parts)


def _in_order(network: Network) -> Network:
    """Puts each step after its sources, and leaves out those that no output needs."""
    placed = {network.input: None}
    pending = [step for step in reversed(network.steps) if step.operation.feeds_back]
    pending += [output.step for output in reversed(network.outputs)]
    while pending:
        if waiting := [each for each in pending[-1].sources if each not in placed]:
            pending += reversed(waiting)
        else:
            placed[pending.pop()] = None
    return replace(network, steps=tuple(placed))
