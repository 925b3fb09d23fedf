"""Tells whether the first channel of a heat map is a class, or stands for "nothing here"."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .axes import origin_of
from .graph import Graph, Port
from .ops.elementwise import Lookup
from .ops.softmax import Softmax


def maps_without_background(graph: Graph, labels: Sequence[str]) -> list[int]:
    """The outputs that are maps of several channels, each of which is a class."""
    is_labelled = bool(labels) and labels[0].strip("_ ").lower() == "background"
    return [
        index
        for index, port in enumerate(graph.outputs)
        if len(port.shape) > 2
        and port.size(port.axes.channels) > 1
        and not (is_labelled or _is_softmax(graph, port))
    ]


def _is_softmax(graph: Graph, port: Port) -> bool:
    """Whether each cell's channels sum to 1, so that an empty cell needs a channel of its own."""
    node, positions = origin_of(graph.nodes, port.node, graph.input.node)
    while node > graph.input.node and isinstance(graph.nodes[node].op, Lookup):  # a change of scale
        node, earlier = origin_of(graph.nodes, graph.nodes[node].sources[0], graph.input.node)
        positions = earlier[positions]
    if not isinstance(graph.nodes[node].op, Softmax):
        return False
    # A softmax over the cells, as for key points, says nothing about a background.
    groups = port.ordered(positions).reshape(port.shape) // graph.nodes[node].tensor.shape.channels
    return not np.ptp(groups, axis=port.axes.channels).any()
