"""Turns the many small layers around a matrix that is used again and again into a few scripts.

That is how an int8 recurrent network comes, unrolled or as a loop. Each of its steps may have
scales of its own, so every layer keeps its exact arithmetic, as one instruction.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rowcast.kernels.script import INSTRUCTION_BYTES

from ...ir.graph import Graph, Node
from ...ir.ops.elementwise import Reshape
from ...ir.ops.movement import Gather, Join
from ...ir.ops.script import (
    MOST_VALUES,
    RESULT,
    SCRATCH,
    Instruction,
    Place,
    Script,
    Work,
)
from ...ir.tensors import Int64Array, Shape, Tensor

_LEAST_USES = 4
_LARGEST_MATRIX = 1 << 17
# A script ends once its own bytes pass this and its matrices', since all are in RAM at once.
_SCRIPT_BYTES = 12 << 10
_MOST_BYTES = 1 << 17
_MOST_STEPS = 1000
_OFFSET_BITS = 32


class _Run(NamedTuple):
    """Neighbouring bytes. A buffer has the index of the node that it holds, or a higher number."""

    buffer: int
    offset: int


class _Step(NamedTuple):
    work: Work
    target: _Run
    operands: Sequence[_Run]
    node: Node


def scripted(graph: Graph, named: Collection[int] = ()) -> Graph:
    """The nodes in `named` remain nodes of their own."""
    works = _works(graph, named)
    return _Writer(graph, works).finish() if works else graph


def _works(graph: Graph, named: Collection[int]) -> dict[int, Work | None]:
    """The nodes that scripts take over. Those that only move values need no work."""
    nodes, first = graph.nodes, graph.input.node + 1
    found = {
        index: Work.of(node.op, graph.source_tensors(node), node.tensor)
        for index, node in enumerate(nodes[first:], first)
        if index not in named
    }
    matrices = {index: work.matrix for index, work in found.items() if work and work.matrix}
    uses = Counter(each for each in matrices.values() if len(each[1]) <= _LARGEST_MATRIX)
    pending = [index for index, matrix in matrices.items() if uses[matrix] >= _LEAST_USES]
    fitting = {
        n for n, work in found.items() if (work and not work.matrix) or _only_moves(nodes[n])
    }
    neighbours: list[list[int]] = [[] for _ in nodes]
    for index, node in enumerate(nodes):
        for source in node.sources:
            neighbours[source].append(index)
            neighbours[index] += [source] * (nodes[source].tensor.shape.height == 1)
    taken = {}
    while pending:
        if (index := pending.pop()) not in taken:
            taken[index] = found[index]
            pending += fitting.intersection(neighbours[index])
    return taken


def _only_moves(node: Node) -> bool:
    if isinstance(node.op, Join):
        return node.op.fill is None
    return isinstance(node.op, Gather | Reshape) and node.tensor.shape.height == 1


def _bytes(size: int) -> Tensor:
    return Tensor(Shape(1, 1, size))


class _Writer:
    """Lists the steps and the remaining nodes in order, and then cuts the steps into scripts."""

    def __init__(self, graph: Graph, works: dict[int, Work | None]) -> None:
        self._graph, self._works = graph, works
        self._sizes = [node.tensor.shape.size for node in graph.nodes]
        self._places: dict[int, Int64Array] = {}  # each value's buffer and offset, by node
        self._order: list[_Step | int] = []
        self._given: dict[int, _Run] = {}  # the scripts' values that other nodes or the caller read
        for index, node in enumerate(graph.nodes):
            if index not in works:
                self._give(node.sources)
                self._order.append(index)
            elif work := works[index]:
                operands = [self._run_of(each) for each in node.sources[: len(work.sources)]]
                self._order.append(_Step(work, _Run(index, 0), operands, node))
            else:
                self._places[index] = self._moved(node)
        self._give([port.node for port in graph.outputs])
        self._nodes: list[Node] = []
        self._numbers: dict[int, int] = {}  # the new index of each old node that remains
        self._homes: dict[int, _Run] = {}  # for each buffer that a script hands on: node and offset

    def _places_of(self, index: int) -> Int64Array:
        if index not in self._places:
            self._places[index] = (index << _OFFSET_BITS) + np.arange(self._sizes[index])
        return self._places[index]

    def _moved(self, node: Node) -> Int64Array:
        sources = map(self._places_of, node.sources)
        shapes = [each.shape for each in self._graph.source_tensors(node)]
        if isinstance(node.op, Gather):
            return next(sources)[node.op.positions(shapes[0])]
        if not isinstance(node.op, Join):
            return next(sources)
        joined = np.zeros(node.tensor.shape, np.int64)
        for corner, part, shape in zip(node.op.corners, sources, shapes, strict=True):
            box = (slice(at, at + size) for at, size in zip(corner, shape, strict=True))
            joined[*box] = part.reshape(shape)
        return joined.ravel()

    def _runs(self, index: int) -> Iterator[tuple[int, _Run, int]]:
        """Each run's position among the node's values, where it lies, and its size."""
        places = self._places_of(index)
        buffers, offsets = np.divmod(places, 1 << _OFFSET_BITS)
        breaks = np.diff(places, prepend=-2) != 1
        for buffer in np.unique(buffers[buffers < len(self._graph.nodes)]).tolist():
            # The rows of a node that remains need not lie side by side.
            row_bytes = self._graph.nodes[buffer].tensor.shape.row_bytes
            breaks |= (buffers == buffer) & (offsets % row_bytes == 0)
        breaks[::MOST_VALUES] = True
        starts = np.flatnonzero(breaks).tolist()
        for start, stop in zip(starts, [*starts[1:], len(places)], strict=True):
            yield start, _Run(int(buffers[start]), int(offsets[start])), stop - start

    def _run_of(self, index: int, is_own: bool = False) -> _Run:
        """Where the node's values lie side by side. `is_own` asks for a buffer of a script's."""
        runs = list(self._runs(index))
        if len(runs) == 1 and not (is_own and self._remains(runs[0][1].buffer)):
            return runs[0][1]
        buffer, node = len(self._sizes), self._graph.nodes[index]
        self._sizes.append(self._sizes[index])
        for start, run, size in runs:
            work = Work(None, [_bytes(size)], _bytes(size))
            self._order.append(_Step(work, _Run(buffer, start), [run], node))
        return _Run(buffer, 0)

    def _remains(self, buffer: int) -> bool:
        return buffer < len(self._graph.nodes) and buffer not in self._works

    def _give(self, indices: Sequence[int]) -> None:
        for index in indices:
            if index in self._works and index not in self._given:
                self._given[index] = self._run_of(index, is_own=True)
                self._order.append(index)

    def finish(self) -> Graph:
        last_uses: dict[int, int] = {}
        for time, item in enumerate(self._order):
            if isinstance(item, _Step):
                last_uses.update({run.buffer: time for run in (item.target, *item.operands)})
        last_uses.update({run.buffer: len(self._order) for run in self._given.values()})
        steps: dict[int, _Step] = {}
        matrices: set[tuple[int, bytes]] = set()
        size, constants = 0, {b""}
        for time, item in enumerate(self._order):
            if isinstance(item, _Step):
                shared = sum(len(data) for _, data in matrices)
                is_full = size > max(_SCRIPT_BYTES, shared) or size + shared > _MOST_BYTES
                ends = (is_full or len(steps) >= _MOST_STEPS) and not item.target.offset
            else:
                ends = item in self._given and self._given[item].buffer not in self._homes
            if ends and steps:
                self._add_script(steps, last_uses)
                steps, size, constants, matrices = {}, 0, {b""}, set()
            if isinstance(item, _Step):
                steps[time], new = item, {item.work.constants[1], item.work.values} - constants
                size += INSTRUCTION_BYTES + sum(map(len, new))
                constants |= new
                matrices.update(filter(None, [item.work.matrix]))
            else:
                self._add_node(item)
        graph, numbers = self._graph, self._numbers
        outputs = tuple(replace(port, node=numbers[port.node]) for port in graph.outputs)
        entry = replace(graph.input, node=numbers[graph.input.node])
        return replace(graph, nodes=tuple(self._nodes), input=entry, outputs=outputs)

    def _add_node(self, index: int) -> None:
        node = self._graph.nodes[index]
        if run := self._given.get(index):
            (script, offset), shape = self._homes[run.buffer], node.tensor.shape
            positions = offset + run.offset + np.arange(shape.size).reshape(shape)
            op = Gather.of(positions, self._nodes[script].tensor.shape, "slice")
            assert op
            node = replace(node, op=op, sources=(script,))
        else:
            node = replace(node, sources=tuple(self._numbers[each] for each in node.sources))
        self._numbers[index] = len(self._nodes)
        self._nodes.append(node)

    def _outer(self, run: _Run) -> tuple[int, int, int]:
        """The new node, the row and the offset of a run that was made before this script."""
        if run.buffer in self._homes:
            script, offset = self._homes[run.buffer]
            return script, 0, offset + run.offset
        row_bytes = self._graph.nodes[run.buffer].tensor.shape.row_bytes
        return self._numbers[run.buffer], *divmod(run.offset, row_bytes)

    def _add_script(self, steps: dict[int, _Step], last_uses: dict[int, int]) -> None:
        starts: dict[int, Place] = {}
        live: dict[int, int] = {}  # the buffers in the scratch, by their offsets
        result_bytes = scratch_bytes = 0
        end = max(steps)
        for time, (_, (buffer, _), _, _) in steps.items():
            if buffer in starts:
                continue
            if last_uses[buffer] > end:
                starts[buffer] = Place(RESULT, result_bytes)
                result_bytes += self._sizes[buffer]
                continue
            live, offset = {at: each for at, each in live.items() if last_uses[each] >= time}, 0
            for at in sorted(live):
                if at < offset + self._sizes[buffer]:
                    offset = at + self._sizes[live[at]]
            starts[buffer], live[offset] = Place(SCRATCH, offset), buffer
            scratch_bytes = max(scratch_bytes, offset + self._sizes[buffer])
        rows: dict[int, range] = {}
        for run in (run for step in steps.values() for run in step.operands):
            if run.buffer not in starts:
                source, row, _ = self._outer(run)
                known = rows.get(source, range(row, row))
                rows[source] = range(min(row, known.start), max(row + 1, known.stop))
        rows = rows or {self._numbers[self._graph.input.node]: range(1)}
        firsts = dict(zip(rows, np.cumsum([0, *map(len, rows.values())]).tolist(), strict=False))

        def place_of(run: _Run) -> Place:
            if start := starts.get(run.buffer):
                return Place(start.row, start.offset + run.offset)
            source, row, offset = self._outer(run)
            return Place(firsts[source] + row - rows[source].start, offset)

        instructions = [
            Instruction(work, place_of(target), list(map(place_of, operands)))
            for work, target, operands, _ in steps.values()
        ]
        op, last = Script(instructions, list(rows.values()), scratch_bytes), steps[end].node
        for buffer, (row, offset) in starts.items():
            if row == RESULT:
                self._homes[buffer] = _Run(len(self._nodes), offset)
        name = f"{last.name} (script)"
        self._nodes.append(Node(name, op, tuple(rows), _bytes(result_bytes), last.number))
