"""Fits a model to an endless signal.

A model that can slide along the signal is made taller, until its schedule has a stretch that can
repeat for ever. If its one answer depends on padding at the window's ends, it runs on each window.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ...errors import RowcastError
from ...ir.graph import Graph, Node, Port
from ...ir.ops.windows import WindowOp
from ...ir.spans import Span
from ...ir.tensors import Shape
from .resizing import with_shape


class Endless(NamedTuple):
    graph: Graph
    hop: int  # input rows per output row
    steady: int  # the first output row that does not depend on the padding before the signal
    slides: bool  # otherwise the graph takes one window, and shares no work with the next


def endless(graph: Graph) -> Endless:
    if graph.has_state:
        raise RowcastError(
            "The model has state of its own, so it already follows a signal from run to run. "
            "Drop --source endless, and run it on each new step."
        )
    if len(graph.outputs) != 1:
        raise RowcastError("An endless source needs a model with one output, and no --tap.")
    for node in graph.nodes:
        is_mixed = len(node.sources) > 1 and isinstance(node.op, WindowOp)
        if is_mixed or (node.sources and graph.windows(node) is None):
            raise RowcastError(
                f"Layer {node.name!r} ({node.op.label}) cannot slide along a signal. "
                "Use --source stream, and give the model one whole window at a time."
            )
    nodes = list(graph.nodes)
    if graph.frame_shape.height == 1:
        nodes = [_turned(node) for node in nodes]
    upright, nodes = nodes, [_sliding(node) for node in nodes]
    hops, steady = [1], [0]
    for node in nodes[1:]:
        span = _rows(node)
        if len({hops[source] for source in node.sources}) > 1:
            raise RowcastError(
                f"Layer {node.name!r} joins signals of different rates. Use --source stream."
            )
        hops.append(hops[node.sources[0]] * span.stride)
        steady.append(-(-(max(steady[s] for s in node.sources) + span.padding) // span.stride))
    (port,) = graph.outputs
    hop = hops[port.node]
    if nodes[port.node].tensor.shape.height == 1 and any(_pads(upright, each) for each in upright):
        return Endless(_of_rows(graph, upright), hop, 0, slides=False)
    # The map must be so tall that the first two steady output rows read no padding below it.
    last = {port.node: steady[port.node] + 1}
    for index in range(port.node, 0, -1):
        for source in nodes[index].sources if index in last else ():
            reach = _rows(nodes[index]).positions(last[index])[-1]
            last[source] = max(last.get(source, 0), reach)
    short = max((row + 1 - nodes[n].tensor.shape.height) * hops[n] for n, row in last.items())
    extra = max(0, -(-short // hop)) * hop
    for index, node in enumerate(nodes):
        shape = node.tensor.shape
        nodes[index] = with_shape(node, shape._replace(height=shape.height + extra // hops[index]))
    return Endless(_of_rows(graph, nodes), hop, steady[port.node], slides=True)


def _of_rows(graph: Graph, nodes: Sequence[Node]) -> Graph:
    def as_rows(port: Port) -> Port:
        return Port(port.name, port.node, (1, *nodes[port.node].tensor.shape), port.dtype)

    return Graph(tuple(nodes), as_rows(graph.input), tuple(map(as_rows, graph.outputs)))


def _pads(nodes: Sequence[Node], node: Node) -> bool:
    """Whether the node reads padding before or after its source's rows."""
    return isinstance(node.op, WindowOp) and any(
        node.op.padding(nodes[node.sources[0]].tensor.shape, node.tensor.shape)[0]
    )


def _rows(node: Node) -> Span:
    return node.op.window.rows if isinstance(node.op, WindowOp) else Span()


def _sliding(node: Node) -> Node:
    """A layer that ends in a single row has no stride of its own, so it takes every position."""
    if not isinstance(node.op, WindowOp) or node.tensor.shape.height > 1:
        return node
    window = replace(node.op.window, rows=replace(node.op.window.rows, stride=1))
    return replace(node, op=replace(node.op, window=window))


def _turned(node: Node) -> Node:
    """A 1-D model may have time along its columns. The bytes are the same either way."""
    op, (height, width, channels) = node.op, node.tensor.shape
    if height > 1:
        raise RowcastError(f"Layer {node.name!r} pads a 1-D signal sideways. Use --source stream.")
    if isinstance(op, WindowOp):
        op = op.transposed()
    return with_shape(replace(node, op=op), Shape(width, 1, channels))
