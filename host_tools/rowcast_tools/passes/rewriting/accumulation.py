"""Lets layers that reduce a whole map take it row by row, so that it needs no page."""

from __future__ import annotations

from dataclasses import replace

from ...ir.graph import Graph, Node
from ...ir.ops import Convolution
from ...ir.ops.pooling import Pool
from ...ir.ops.running_dense import RunningDense


def accumulate_pools(graph: Graph) -> Graph:
    def changed(node: Node) -> Node:
        if isinstance(node.op, Pool):
            source = graph.source_tensors(node)[0].shape
            if node.op.can_accumulate(source, node.tensor.shape):
                return replace(node, op=replace(node.op, accumulates=True))
        return node

    return replace(graph, nodes=tuple(map(changed, graph.nodes)))


def accumulate_dense(graph: Graph) -> Graph | None:
    """None if it has no such layer. The kernel is slower, so this is for when RAM is short."""

    def changed(node: Node) -> Node:
        if isinstance(node.op, Convolution):
            source = graph.source_tensors(node)[0].shape
            if RunningDense.suits(node.op, source, node.tensor.shape):
                return replace(node, op=RunningDense(node.op))
        return node

    nodes = tuple(map(changed, graph.nodes))
    same = all(new is old for new, old in zip(nodes, graph.nodes, strict=True))
    return None if same else replace(graph, nodes=nodes)
