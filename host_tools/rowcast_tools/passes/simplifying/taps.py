"""Shrinks a convolution's window where its outer taps are pruned, or only ever lie on padding."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...ir.graph import Graph, Node
from ...ir.ops.convolution import Convolution
from ...ir.spans import Span, Window


def without_unused_taps(graph: Graph) -> Graph:
    return replace(graph, nodes=tuple(_shrunk(graph, node) for node in graph.nodes))


def _shrunk(graph: Graph, node: Node) -> Node:
    op = node.op
    # The quick depthwise kernels take only some sizes of window.
    if not isinstance(op, Convolution) or op.groups > 1:
        return node
    source, result = graph.source_tensors(node)[0].shape, node.tensor.shape
    if op.can_accumulate(source, result):  # it must go on covering its source to take it by rows
        return node
    by_row, by_column = (np.asarray(op.weights.any(axis=(0, other, 3))) for other in (2, 1))
    rows, down = _cut(op.window.rows, by_row, source.height, result.height)
    columns, across = _cut(op.window.columns, by_column, source.width, result.width)
    if (op.window.columns.taps, columns.taps) == (3, 2):  # Winograd's method does three for less
        columns, across = op.window.columns, slice(None)
    if Window(rows, columns) == op.window:
        return node
    weights = op.weights[:, down, across]
    return replace(node, op=replace(op, window=Window(rows, columns), weights=weights))


def _cut(span: Span, used: NDArray[np.bool_], inputs: int, outputs: int) -> tuple[Span, slice]:
    """The shorter span, and which of the taps it keeps."""
    first, last = np.array(span.positions(0)), np.array(span.positions(outputs - 1))
    (taps,) = np.nonzero(used & (last >= 0) & (first < inputs))
    # Padding cannot be negative, and kernels need the first and last windows to touch the source.
    (early,) = np.nonzero((first <= 0) & (last < inputs))
    (late,) = np.nonzero(first >= 0)
    if not (taps.size and early.size and late.size):
        return span, slice(None)
    start, stop = int(min(taps[0], early[-1])), int(max(taps[-1], late[0])) + 1
    padding = span.padding - start * span.dilation
    return replace(span, taps=stop - start, padding=padding), slice(start, stop)
