"""Lets layers that reduce a whole map take it row by row, so that it needs no page."""

from __future__ import annotations

from dataclasses import replace

from ...ir.graph import Graph, Node
from ...ir.ops.windows import WindowOp


def accumulate_pools(graph: Graph) -> Graph:
    return _accumulating(graph, slowly=False) or graph


def accumulate_dense(graph: Graph) -> Graph | None:
    """This is slower, so it is for when RAM is short. None if the graph has no such layer."""
    return _accumulating(graph, slowly=True)


def _accumulating(graph: Graph, slowly: bool) -> Graph | None:
    def changed(node: Node) -> Node:
        op = node.op
        if not isinstance(op, WindowOp) or op.accumulates or op.accumulates_slowly != slowly:
            return node
        suits = op.can_accumulate(graph.source_tensors(node)[0].shape, node.tensor.shape)
        return replace(node, op=replace(op, accumulates=True)) if suits else node

    nodes = tuple(map(changed, graph.nodes))
    same = all(new is old for new, old in zip(nodes, graph.nodes, strict=True))
    return None if same else replace(graph, nodes=nodes)
