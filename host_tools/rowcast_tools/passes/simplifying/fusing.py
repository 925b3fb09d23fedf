"""Fuses each chain of per-value ops, and the addition before it, into one node.

A byte has only 256 values. So ops that all stem from one map come down to a table for each
channel, however they branch and round.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from ...errors import RowcastError
from ...ir.graph import Graph, Node
from ...ir.ops.chains import PIXELS_FOR_TABLES, Chain, LinearSum, Rectifier
from ...ir.ops.convolution import Convolution
from ...ir.ops.elementwise import EVERY_VALUE, Lookup
from ...ir.ops.pairwise import Add, Pairwise
from ...ir.scaling import Clamp
from ...ir.tensors import Int8Array, Shape, Tensor

_LONGEST = 16
_MOST_TABLE_BYTES = 4096  # for tables that have no smaller form to fall back on when RAM is short
_LEAST_PIXELS = 8  # with fewer, reading each channel's numbers takes as long as they save


def fused(graph: Graph, named: Collection[int]) -> Graph:
    fuser = _Fuser(graph, named)
    for index in reversed(range(graph.input.node + 1, len(graph.nodes))):
        if index not in fuser.absorbed:
            fuser.fuse(index)
    return replace(graph, nodes=tuple(fuser.nodes)).pruned()


class _Fuser:
    def __init__(self, graph: Graph, named: Collection[int]) -> None:
        self.graph, self.nodes, self.absorbed = graph, list(graph.nodes), set[int]()
        self.pinned = {*range(graph.input.node + 1), *named, *(each.node for each in graph.outputs)}
        self.readers = [set[int]() for _ in graph.nodes]
        for index, node in enumerate(graph.nodes):
            for source in node.sources:
                self.readers[source].add(index)

    def fuse(self, end: int) -> None:
        """Replaces the longest chain that ends at this node and has a quicker form."""
        node = self.nodes[end]
        for root, members in reversed(list(self._chains(end))):
            if fusion := self._fusion(root, members):
                self.nodes[end] = node = fusion
                self.absorbed |= {*members, root} - {*fusion.sources}
                break
        if total := self._linear(node):
            self.nodes[end] = replace(node, op=Chain(total))

    def _is_private(self, index: int, members: Collection[int]) -> bool:
        return index not in self.pinned and self.readers[index].issubset(members)

    def _is_plain(self, node: Node) -> bool:
        """Whether each value comes from the same place in each source, by its channel's rule."""
        op, sources = node.op, self.graph.source_tensors(node)
        if any(source.shape != node.tensor.shape for source in sources):
            return False
        if not isinstance(op, Pairwise):
            return isinstance(op, Lookup)
        try:
            op.kernel(op.operands(sources, node.tensor))
        except RowcastError:  # its scales would overflow, and lowering it will say so
            return False
        return self.graph.windows(node) is not None

    def _chains(self, end: int) -> Iterator[tuple[int, list[int]]]:
        """Ever longer chains, as the one node that feeds each, and its members in order."""
        members, feeding = list[int](), {end}
        while len(members) < _LONGEST and self._is_plain(self.nodes[last := max(feeding)]):
            if members and not self._is_private(last, members):
                return
            members = [last, *members]
            feeding = feeding - {last} | {*self.nodes[last].sources}
            if len(feeding) == 1:
                yield min(feeding), members

    def _linear(self, node: Node) -> LinearSum | None:
        if not isinstance(node.op, Add) or node.op.constant or not self._is_plain(node):
            return None
        return LinearSum.of(node.op, node.op.operands(self.graph.source_tensors(node), node.tensor))

    def _tables(self, root: int, members: list[int]) -> list[Int8Array]:
        """What the root and then each member hold, as channels x the root's 256 values."""
        shape = Shape(1, 256, self.nodes[root].tensor.shape.channels)
        values = {root: np.broadcast_to(EVERY_VALUE[:, None], shape)}
        for index in members:
            node = self.nodes[index]
            sources, inputs = self.graph.source_tensors(node), [values[s] for s in node.sources]
            values[index] = node.op.evaluate(inputs, sources, replace(node.tensor, shape=shape))
        return [np.ascontiguousarray(each[0].T) for each in values.values()]

    def _fusion(self, root: int, members: list[int]) -> Node | None:
        start, end = self.nodes[root], self.nodes[members[-1]]
        tables, is_private = self._tables(root, members), self._is_private(root, members)
        table, is_uniform = tables[-1], not np.ptp(tables[-1], axis=0).any()
        if is_private and is_uniform and (op := _clamped(start, table[0], end.tensor)):
            return replace(end, op=op, sources=start.sources)
        total = self._linear(start) if is_private else None
        if not total and len(members) == 1 and isinstance(end.op, Lookup):
            return None
        sources = start.sources if total else (root,)
        if is_uniform:
            lookup = Chain(total, table[0]) if total else Lookup(table[0])
            return replace(end, op=lookup, sources=sources)
        pixels = end.tensor.shape.height * end.tensor.shape.width
        if pixels < _LEAST_PIXELS:
            return None
        guesses = (each for each in tables[1:] if np.ptp(each, axis=0).any())
        rectifier = next(filter(None, (Rectifier.of(table, inner) for inner in guesses)), None)
        if rectifier or (pixels >= PIXELS_FOR_TABLES and table.size <= _MOST_TABLE_BYTES):
            return replace(end, op=Chain(total, table, rectifier), sources=sources)
        return None


def _clamped(node: Node, table: Int8Array, result: Tensor) -> Convolution | Add | None:
    """The node's op with the table as its activation, if the table only clamps."""
    op, only_clamps = node.op, np.array_equal(table, EVERY_VALUE.clip(table[0], table[-1]))
    if not (isinstance(op, Convolution | Add) and only_clamps and node.tensor == result):
        return None
    lowest, highest = (int(table[end + 128]) for end in op.clamp)
    return replace(op, clamp=Clamp(lowest, highest)) if lowest < highest else None
