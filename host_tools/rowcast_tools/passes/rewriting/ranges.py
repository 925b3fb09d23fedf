"""Finds the part of each map that a part of the outputs needs, and builds a graph of only that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...ir.graph import Graph, Node
from ...ir.ops.movement import Gather, Places
from ...ir.ops.windows import WindowOp
from ...ir.spans import Span, Window
from ...ir.tensors import Shape


class Box(NamedTuple):
    """A rectangle in a map."""

    rows: range
    columns: range

    @classmethod
    def of(cls, shape: Shape) -> Box:
        return cls(range(shape.height), range(shape.width))

    def shape(self, channels: int) -> Shape:
        return Shape(len(self.rows), len(self.columns), channels)

    def joined(self, other: Box) -> Box:
        pairs = zip(self, other, strict=True)
        return Box(*(range(min(a.start, b.start), max(a.stop, b.stop)) for a, b in pairs))


def _under(span: Span, wanted: range, length: int) -> range:
    """The positions of a source of that length which the wanted results read."""
    first, last = span.positions(wanted[0])[0], span.positions(wanted[-1])[-1]
    return range(max(0, first), max(1, min(length, last + 1)))


def _touching(span: Span, wanted: range, length: int) -> range:
    """Extends the range back until its first window touches the source, as the kernels need."""
    return range(min(wanted.start, max(0, length - 1 + span.padding) // span.stride), wanted.stop)


def boxes_for(
    graph: Graph, nodes: range, wanted: Mapping[int, Box], whole: Container[int] = ()
) -> dict[int, Box]:
    """The box that each of `nodes` and their sources must make. Those in `whole` are not cut."""
    boxes = dict(wanted)
    for index in reversed(nodes):
        if index not in boxes:
            continue
        node = graph.nodes[index]
        windows = None if index in whole else graph.windows(node)
        if windows is None:
            boxes[index] = Box.of(node.tensor.shape)
        for number, source in enumerate(node.sources):
            shape = graph.nodes[source].tensor.shape
            read = Box.of(shape)
            if windows:
                spans = (windows[number].rows, windows[number].columns)
                boxes[index] = Box(*map(_touching, spans, boxes[index], shape))
                read = Box(*map(_under, spans, boxes[index], shape))
            boxes[source] = read.joined(boxes.get(source, read))
    return boxes


class Builder:
    """Collects a new graph's nodes. `made` has each old node's latest copy, and that copy's box."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes: list[Node] = []
        self.origins: list[int | None] = []  # the old node that each new one copies
        self.made: dict[int, tuple[int, Box]] = {}

    def append(self, node: Node, origin: int | None = None) -> int:
        self.nodes.append(node)
        self.origins.append(origin)
        return len(self.nodes) - 1

    def exactly(self, index: int, box: Box) -> int:
        """A node that holds just that box of an old node."""
        source, held = self.made[index]
        if held == box:
            return source
        node = self.nodes[source]
        shape = box.shape(node.tensor.shape.channels)
        rows = np.array(box.rows) - held.rows.start
        left = (box.columns.start - held.columns.start) * shape.channels
        pattern = np.arange(shape.row_bytes)
        crop = Gather(Places(rows, np.full_like(rows, left)), Places(0 * pattern, pattern), "crop")
        tensor = replace(node.tensor, shape=shape)
        return self.append(Node(f"{node.name} (crop)", crop, (source,), tensor, node.number))

    def copy(self, index: int, box: Box, suffix: str = "") -> None:
        """Adds a copy of an old node that makes only that box."""
        node = self.graph.nodes[index]
        op, sources = node.op, []
        windows = self.graph.windows(node)
        for number, source in enumerate(node.sources):
            shape = self.graph.nodes[source].tensor.shape
            if windows and isinstance(op, WindowOp) and not number:
                spans, held = (op.window.rows, op.window.columns), self.made[source][1]
                read = Box(*map(_under, spans, box, shape))
                # Unread rows and columns need a crop only if they come before the first window.
                if all(a.start == b.start for a, b in zip(read, held, strict=True)):
                    read = held
                sources.append(self.exactly(source, read))
                op = replace(op, window=Window(*map(_shifted, spans, box, read)))
            else:
                sources.append(self.exactly(source, box if windows else Box.of(shape)))
        tensor = replace(node.tensor, shape=box.shape(node.tensor.shape.channels))
        added = self.append(
            Node(node.name + suffix, op, tuple(sources), tensor, node.number), index
        )
        self.made[index] = added, box

    def finish(self, wanted: Mapping[int, Box]) -> Graph:
        graph = self.graph
        ends = {node: self.exactly(node, box) for node, box in wanted.items()}
        outputs = tuple(replace(port, node=ends[port.node]) for port in graph.outputs)
        entry = replace(graph.input, node=self.origins.index(graph.input.node))
        return replace(graph, nodes=tuple(self.nodes), input=entry, outputs=outputs)


def _shifted(span: Span, made: range, read: range) -> Span:
    return replace(span, padding=span.padding + read.start - made.start * span.stride)


def whole_outputs(graph: Graph) -> dict[int, Box]:
    return {port.node: Box.of(graph.nodes[port.node].tensor.shape) for port in graph.outputs}


def narrowed(graph: Graph, wanted: Mapping[int, Box], whole: Container[int] = ()) -> Graph:
    """The graph that makes only those boxes of its outputs. The input is always made whole."""
    roots = (graph.input.node, *graph.feedback)
    goals = {**wanted, **{node: Box.of(graph.nodes[node].tensor.shape) for node in roots}}
    builder = Builder(graph)
    for index, box in sorted(boxes_for(graph, range(len(graph.nodes)), goals, whole).items()):
        builder.copy(index, box)
    return builder.finish(wanted)


def trimmed(graph: Graph) -> Graph:
    """Drops the last rows and columns that nothing reads, wherever that takes no crop."""
    readers = Counter(source for node in graph.nodes for source in node.sources)
    readers.update(port.node for port in graph.outputs)
    whole = set(range(graph.input.node + 1))
    for index, node in enumerate(graph.nodes):
        slides = isinstance(node.op, WindowOp) and len(node.sources) == 1
        needs_crop = not slides and any(s in whole or readers[s] > 1 for s in node.sources)
        if needs_crop or graph.windows(node) is None:
            whole.add(index)
    return narrowed(graph, whole_outputs(graph), whole)
