"""Splits a dense layer by its outputs, so that some of its weights can be held in RAM."""

from __future__ import annotations

from dataclasses import replace

from ...ir.graph import Graph, Node
from ...ir.ops.convolution import Convolution
from ...ir.ops.movement import Join
from ...ir.tensors import Shape


def can_split(node: Node) -> bool:
    return type(node.op) is Convolution and node.op.groups == 1 and node.tensor.shape[:2] == (1, 1)


def split_outputs(graph: Graph, index: int, count: int) -> Graph:
    """The node becomes three: one makes so many outputs, one the rest, and one joins them."""
    node = graph.nodes[index]
    op = node.op
    assert isinstance(op, Convolution)

    def part(kept: slice) -> Node:
        narrow = replace(op, weights=op.weights[kept], bias=op.bias[kept], factors=op.factors[kept])
        tensor = replace(node.tensor, shape=Shape(1, 1, len(narrow.weights)))
        return replace(node, name=f"{node.name} from {kept.start}", op=narrow, tensor=tensor)

    def moved(old: int) -> int:
        return old + 2 * (old >= index)

    joined = replace(node, op=Join(((0, 0, 0), (0, 0, count))), sources=(index, index + 1))
    later = (replace(x, sources=tuple(map(moved, x.sources))) for x in graph.nodes[index + 1 :])
    parts = part(slice(0, count)), part(slice(count, None))
    outputs = tuple(replace(port, node=moved(port.node)) for port in graph.outputs)
    return replace(graph, nodes=(*graph.nodes[:index], *parts, joined, *later), outputs=outputs)
