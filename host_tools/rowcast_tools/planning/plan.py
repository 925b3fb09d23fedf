"""What the planner is given, and what it decides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rowcast import layout

from ..graph import Graph, Shape, Span
from ..layer import Layer


@dataclass(frozen=True)
class Task:
    """A node as the planner sees it: row geometry and sizes, but no op."""

    shape: Shape
    reads: tuple[tuple[int, Span], ...]
    layer: Layer
    last_reader: int  # past the last node for an output
    source_heights: tuple[int, ...]

    @cached_property
    def needs(self) -> list[list[tuple[int, int, int]]]:
        """For each row: each source that it reads, with the first and last row read there."""
        return [
            [
                (source, inside[0], inside[-1])
                for (source, span), height in zip(self.reads, self.source_heights, strict=True)
                if (inside := [each for each in span.positions(row) if 0 <= each < height])
            ]
            for row in range(self.shape.height)
        ]


def tasks_of(graph: Graph, layers: Sequence[Layer]) -> list[Task]:
    last_reader = {s: index for index, node in enumerate(graph.nodes) for s in node.sources}
    last_reader.update({port.node: len(graph.nodes) for port in graph.outputs})
    tasks = []
    for index, (node, layer) in enumerate(zip(graph.nodes, layers, strict=True)):
        sources = graph.source_tensors(node)
        reads = tuple(zip(node.sources, node.op.row_spans(sources, node.tensor), strict=True))
        heights = tuple(source.shape.height for source in sources)
        tasks.append(Task(node.tensor.shape, reads, layer, last_reader.get(index, index), heights))
    return tasks


def counters_offset(tasks: Sequence[Task]) -> int:
    """The control block ends with room for the tallest window's row addresses."""
    rows = max(sum(span.taps for _, span in task.reads) for task in tasks)
    return 4 * layout.CALL_ROWS + layout.ADDRESS_BYTES * rows


def control_bytes(tasks: Sequence[Task]) -> int:
    return counters_offset(tasks) + layout.COUNTER_BYTES * len(tasks)


@dataclass(frozen=True)
class Segment:
    """Nodes that run interleaved, row by row. A lone node may make several passes."""

    nodes: range
    pass_channels: int  # 0 for a single pass
    size: int  # bytes of arena in use while it runs
    cycles: int


class Read(NamedTuple):
    """Fills the arena at `offset` with the next weights in the file."""

    offset: int
    data: bytes


@dataclass(frozen=True)
class Placement:
    """One node's buffers. `weights` is an arena offset only if they are read from a file."""

    ring: int
    ring_rows: int
    weights: int
    scratch: int
    pass_channels: int


@dataclass(frozen=True)
class Plan:
    segments: tuple[Segment, ...]
    placements: tuple[Placement, ...]
    steps: tuple[int | Read, ...]  # an int makes that node's next row
    working_space: tuple[list[tuple[int, int]], ...]  # per segment: extents that are not rings
    counters: int
    arena_bytes: int
    mapped: bool

    @property
    def cycles(self) -> int:
        return sum(segment.cycles for segment in self.segments)
