"""Lets layers that reduce a whole map take it row by row, so that it needs no page."""

from __future__ import annotations

from dataclasses import replace

from ..graph import Graph, Node
from ..ops.pooling import Pool


def accumulate_pools(graph: Graph) -> Graph:
    def changed(node: Node) -> Node:
        if isinstance(node.op, Pool):
            source = graph.source_tensors(node)[0].shape
            if node.op.can_accumulate(source, node.tensor.shape):
                return replace(node, op=replace(node.op, accumulates=True))
        return node

    return replace(graph, nodes=tuple(map(changed, graph.nodes)))
