"""Merges the depthwise windows that a streaming model lays over parts of one map.

Such a model splits its channels, gives each part a window of another length, and joins the pixels
that they make. One window over the whole map, with zeros for the rest, needs no slices or join.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ...ir.graph import Graph, Node
from ...ir.ops.convolution import Convolution
from ...ir.ops.elementwise import Reshape
from ...ir.ops.movement import Gather, Join
from ...ir.spans import Span, Window
from ...ir.tensors import Int64Array

_MOST_GROWTH = 2  # of the products


def with_merged_windows(graph: Graph, named: Collection[int]) -> Graph:
    """The nodes in `named` remain nodes of their own, as those of the outputs do."""
    pinned = {*named, *(port.node for port in graph.outputs)}
    nodes = tuple(_merged(graph, node, pinned) or node for node in graph.nodes)
    is_same = all(new is old for new, old in zip(nodes, graph.nodes, strict=True))
    return graph if is_same else replace(graph, nodes=nodes).pruned()


def _merged(graph: Graph, end: Node, pinned: Collection[int]) -> Node | None:
    """One node in place of a pixel that joins, in order, the single pixels of several windows."""
    is_reshaped = isinstance(end.op, Reshape) and end.sources[0] not in pinned
    join = graph.nodes[end.sources[0]] if is_reshaped else end
    channels = end.tensor.shape.channels
    if not isinstance(join.op, Join) or end.tensor.shape.size != channels:
        return None
    parts = [graph.nodes[source] for source in join.sources]
    ops = [part.op for part in parts if isinstance(part.op, Convolution)]
    if (
        len(ops) != len(parts)
        or join.op.fill is not None
        or list(join.op.corners) != sorted(join.op.corners)
        or any(source in pinned for source in join.sources)
        or any(part.tensor.shape[:2] != (1, 1) for part in parts)
        or any(part.tensor.zero_point != end.tensor.zero_point for part in parts)
        or any(op.weights.shape[3] > 1 or op.groups != len(op.weights) for op in ops)
        or len({op.clamp for op in ops}) > 1
    ):
        return None
    roots, reads = zip(*(_read_by(graph, part, pinned) for part in parts), strict=True)
    shape = graph.nodes[roots[0]].tensor.shape
    if len(set(roots)) > 1 or shape.channels != channels or any(each.min() < 0 for each in reads):
        return None
    weights, first = np.zeros(shape.size, np.int8), 0
    for op, places in zip(ops, reads, strict=True):
        own = np.arange(first, first + len(op.weights))
        if (places % channels != own).any() or len(np.unique(places)) < places.size:
            return None
        weights[places], first = op.weights[..., 0].transpose(1, 2, 0), first + len(own)
    if first != channels or shape.size > _MOST_GROWTH * sum(op.weights.size for op in ops):
        return None
    whole = Convolution(
        Window(Span(shape.height), Span(shape.width)),
        weights.reshape(*shape, 1).transpose(2, 0, 1, 3),
        np.concatenate([op.bias for op in ops]),
        np.concatenate([op.factors for op in ops]),
        channels,
        ops[0].clamp,
    )
    return replace(end, op=whole, sources=roots[:1])


def _read_by(graph: Graph, part: Node, pinned: Collection[int]) -> tuple[int, Int64Array]:
    """The node before any slices, and the place in it under each weight, or -1 for padding."""
    assert isinstance(part.op, Convolution)
    (root,), window = part.sources, part.op.window
    shape = graph.nodes[root].tensor.shape
    rows, columns = (np.array(span.positions(0)) for span in (window.rows, window.columns))
    if min(*rows, *columns) < 0 or rows[-1] >= shape.height or columns[-1] >= shape.width:
        return root, np.full(1, -1)
    places = np.arange(shape.size).reshape(shape)[np.ix_(rows, columns)]
    while isinstance((node := graph.nodes[root]).op, Gather) and root not in pinned:
        (source,) = graph.source_tensors(node)
        if source.zero_point != node.tensor.zero_point:
            break
        root, places = node.sources[0], node.op.positions(source.shape)[places]
    return root, places
