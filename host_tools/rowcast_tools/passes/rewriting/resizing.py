"""Runs a fully convolutional model at another size."""

from __future__ import annotations

from dataclasses import replace

from ...errors import RowcastError
from ...ir.graph import Graph, Node, Port
from ...ir.op import Op
from ...ir.ops.windows import WindowOp
from ...ir.tensors import Shape
from .maps import as_maps, in_order
from .sliding import slid


def resized(graph: Graph, width: int, height: int) -> Graph:
    graph = as_maps(graph)
    entry = graph.input.node
    old = graph.nodes[entry].tensor.shape
    new = Shape(height, width, old.channels)
    nodes = list(graph.nodes[: entry + 1])
    frame = graph.frame_shape
    rows, columns = frame.height * height // old.height, frame.width * width // old.width
    nodes[graph.frame] = with_shape(nodes[graph.frame], Shape(rows, columns, frame.channels))
    nodes[entry] = with_shape(nodes[entry], new)
    for node in graph.nodes[entry + 1 :]:
        op, shape = _at_size(graph, node, [nodes[source].tensor.shape for source in node.sources])
        nodes.append(with_shape(replace(node, op=op), shape))
    outputs = [
        port_at(port, graph.nodes[port.node].tensor.shape, nodes[port.node].tensor.shape)
        for port in graph.outputs
    ]
    return in_order(Graph(tuple(nodes), port_at(graph.input, old, new), tuple(outputs)))


def with_shape(node: Node, shape: Shape) -> Node:
    return replace(node, tensor=replace(node.tensor, shape=shape))


def port_at(port: Port, old: Shape, new: Shape) -> Port:
    """The port of a map whose sides have changed."""
    if old == new:
        return port
    dimensions = list(port.shape)
    for axis, before, size in zip(port.axes[:2], old[:2], new[:2], strict=True):
        if port.map_shape != old or (axis is None and size != before):
            raise not_a_map(port)
        if axis is not None:
            dimensions[axis] = size
    axes = port.axes
    if sum(size > 1 for size in dimensions) > 1:
        axes = axes._replace(classes=axes.channels)
    return replace(port, shape=tuple(dimensions), axes=axes)


def not_a_map(port: Port) -> RowcastError:
    return RowcastError(
        f"{port.name!r}, of shape {port.shape}, is not a map of rows and columns, so it has no "
        "other size. Use a fully convolutional model, or leave that option out."
    )


def _at_size(graph: Graph, node: Node, sources: list[Shape]) -> tuple[Op, Shape]:
    op, shape = node.op, node.tensor.shape
    before = [each.shape for each in graph.source_tensors(node)]
    if before == sources:
        return op, shape
    if isinstance(op, WindowOp):
        window, height, width = slid(graph, node, op, sources[0])
        if min(height, width) < 1:
            raise RowcastError(
                f"At that size, layer {node.name!r} gets {sources[0]}, which is smaller than its "
                "window. Give a larger --input-size."
            )
        return replace(op, window=window), Shape(height, width, shape.channels)
    if graph.windows(node):
        if len({source[:2] for source in sources}) > 1:
            raise RowcastError(
                f"At that size, layer {node.name!r} joins maps of {sources[0]} and {sources[-1]}. "
                "Give an --input-size that is a multiple of the model's strides."
            )
        return op, sources[0]._replace(channels=shape.channels)
    if changed := op.resized(before[0], shape, sources[0]):
        return changed
    raise RowcastError(
        f"Layer {node.name!r} ({op.label}) is tied to the model's own size. "
        "Leave --input-size out, or end the model before that layer."
    )
