"""Gives outputs the form of channels-last maps for the other rewrites, then their own form back."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace

import numpy as np

from ...errors import RowcastError
from ...ir.axes import origin_of
from ...ir.graph import Graph, Node
from ...ir.op import Op
from ...ir.ops.elementwise import Reshape
from ...ir.ops.movement import Gather
from ...ir.tensors import Int64Array, Shape


def as_maps(graph: Graph, chosen: Container[int] | None = None) -> Graph:
    """Points each chosen output that has rows at a node of those rows, columns and channels."""
    nodes, ports = list(graph.nodes), list(graph.outputs)
    for index, port in enumerate(ports):
        shape, node = port.map_shape, nodes[port.node]
        if shape is None or not (chosen is None or index in chosen):
            continue
        if node.tensor.shape == shape and port.is_channels_last:
            continue
        source, positions = origin_of(nodes, port.node, graph.input.node)
        positions = positions.reshape(port.shape).transpose(port.map_order).reshape(shape)
        held = nodes[source].tensor
        op = _moving(positions, held.shape, node.op.label)
        if op != Reshape() or held != replace(node.tensor, shape=shape):
            nodes.append(
                Node(
                    f"{node.name}/map",
                    op,
                    (source,),
                    replace(node.tensor, shape=shape),
                    node.number,
                )
            )
            source = len(nodes) - 1
        ports[index] = replace(port, node=source, is_map=True)
    return replace(graph, nodes=tuple(nodes), outputs=tuple(ports)).pruned()


def in_order(graph: Graph, by_rows: Container[int] = ()) -> Graph:
    """Undoes `as_maps`, except for the outputs that the board takes a row at a time."""
    nodes, ports = list(graph.nodes), list(graph.outputs)
    for index, port in enumerate(graph.outputs):
        node, keeps_rows = nodes[port.node], index in by_rows
        shape = node.tensor.shape
        positions = np.arange(shape.size).reshape(shape)
        # A node whose rows go to the caller can serve only one output, so a shared one is copied.
        # So is a ring in the state, whose rows are not in order.
        is_shared = sum(each.node == port.node for each in graph.outputs) > 1
        ports[index] = replace(port, is_map=port.is_map and not port.is_channels_last)
        if ports[index].is_map and not keeps_rows:
            first, *_, last = (size for size in port.shape if size > 1)
            shape = Shape(first, shape.size // (first * last), last)
            positions = port.ordered(positions).reshape(shape)
            ports[index] = replace(port, is_map=False)
        elif not ((keeps_rows and is_shared) or node.op.lies_in_state):
            continue
        op = _moving(positions, node.tensor.shape, "transpose")
        tensor = replace(node.tensor, shape=shape)
        nodes.append(Node(f"{node.name}/{op.label}", op, (port.node,), tensor, node.number))
        ports[index] = replace(ports[index], node=len(nodes) - 1)
    return replace(graph, nodes=tuple(nodes), outputs=tuple(ports))


def _moving(positions: Int64Array, source: Shape, kind: str) -> Op:
    if np.array_equal(positions.ravel(), np.arange(source.size)):
        return Reshape()
    if op := Gather.of(positions, source, kind):
        return op
    raise RowcastError(
        "An output's values are shuffled in a way that cannot be made row by row. "
        "Name the layer before that with --output-tensor."
    )
