"""Removes the channels that no output depends on.

A convolution does not depend on an input channel whose weights are all zero, nor on a constant
one, whose products can join its bias. That frees whatever only those channels read, and so on.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeGuard

import numpy as np
from numpy.typing import NDArray

from ...ir.graph import Graph, Node
from ...ir.op import Op
from ...ir.ops.convolution import Convolution
from ...ir.ops.elementwise import Lookup, Reshape
from ...ir.ops.grouped_tables import GroupedLookup
from ...ir.ops.movement import Join
from ...ir.ops.pairwise import Pairwise
from ...ir.ops.pooling import Pool
from ...ir.tensors import Int64Array, Tensor
from .bounds import Bounds, bounds_of, padded_taps

Mask = NDArray[np.bool_]

_WORD = 4  # kernels are quickest when each pixel is whole words


class _Tie(NamedTuple):
    """Channel `channels[i]` of a node is made from channel `source_channels[i]` of a source."""

    source: int
    channels: Int64Array
    source_channels: Int64Array


def without_unused_channels(graph: Graph) -> Graph:
    bounds = bounds_of(graph)
    ties = [_ties(graph, node) for node in graph.nodes]
    needed = _needed(graph, ties, bounds)
    kept = _kept(ties, needed)
    if all(mask.all() for mask in kept):
        return graph
    nodes = []
    for node, mask in zip(graph.nodes, kept, strict=True):
        op = node.op
        if _mixes_channels(op):
            (source,) = node.sources
            op = _folded(op, graph.nodes[source].tensor, bounds[source], needed[source])
            op = replace(op, weights=op.weights[..., kept[source]])
        nodes.append(replace(node, op=_with_only(op, mask), tensor=_narrowed(node.tensor, mask)))
    return replace(graph, nodes=tuple(nodes))


def _mixes_channels(op: Op) -> TypeGuard[Convolution]:
    return isinstance(op, Convolution) and op.groups == 1


def _ties(graph: Graph, node: Node) -> list[_Tie]:
    """One for each source whose channels the node keeps apart."""
    op, count = node.op, node.tensor.shape.channels
    every, depths = np.arange(count), [each.shape.channels for each in graph.source_tensors(node)]
    if isinstance(op, Join):
        return [
            _Tie(source, front + np.arange(depth), np.arange(depth))
            for source, depth, (_, _, front) in zip(node.sources, depths, op.corners, strict=True)
        ]
    if isinstance(op, Convolution) and 1 < op.groups == depths[0]:
        return [_Tie(node.sources[0], every, every // (count // op.groups))]
    if isinstance(op, Lookup | GroupedLookup | Reshape | Pairwise | Pool) and depths[0] == count:
        pairs = zip(node.sources, depths, strict=True)
        return [_Tie(source, every, every) for source, depth in pairs if depth == count]
    return []


def _needed(graph: Graph, ties: Sequence[list[_Tie]], bounds: Sequence[Bounds]) -> list[Mask]:
    """The channels that must hold their true values."""
    needed = [np.zeros(node.tensor.shape.channels, bool) for node in graph.nodes]
    for port in (graph.input, *graph.outputs):
        needed[port.node][:] = True
    for index, node in reversed(list(enumerate(graph.nodes))):
        if _mixes_channels(node.op):
            (source,) = node.sources
            needed[source] |= _inputs_read(graph, node, needed[index], bounds[source])
            continue
        if not ties[index]:  # it cannot be made narrower
            needed[index][:] = True
        for source, channels, source_channels in ties[index]:
            needed[source][source_channels[needed[index][channels]]] = True
        for source in set(node.sources) - {tie.source for tie in ties[index]}:
            needed[source][:] = True
    return needed


def _inputs_read(graph: Graph, node: Node, outputs: Mask, bounds: Bounds) -> Mask:
    op, (source,) = node.op, graph.source_tensors(node)
    assert isinstance(op, Convolution)
    used = np.asarray(op.weights[outputs].any(axis=0))
    # Padding reads as zero. So under a tap that meets it, any other constant varies by place.
    meets_padding = used[padded_taps(op, source.shape, node.tensor.shape)].any(axis=0)
    varies = (bounds.low != bounds.high) | meets_padding & (bounds.low != source.zero_point)
    return np.asarray(used.any(axis=(0, 1)) & varies)


def _kept(ties: Sequence[list[_Tie]], needed: Sequence[Mask]) -> list[Mask]:
    """Adds fillers, whose values do not matter, so that tied maps match and words stay whole."""
    kept = [mask.copy() for mask in needed]

    def spread() -> None:
        before = -1
        while before != (before := sum(map(np.count_nonzero, kept))):
            order = range(len(kept))
            for index in (*order, *reversed(order)):
                for source, channels, source_channels in ties[index]:
                    kept[source][source_channels[kept[index][channels]]] = True
                    kept[index][channels] |= kept[source][source_channels]

    def lacking(mask: Mask) -> int:
        count = np.count_nonzero(mask)
        return int(-count % math.gcd(len(mask), _WORD) if count else 1)

    spread()
    while (short := next((mask for mask in kept if lacking(mask)), None)) is not None:
        short[np.flatnonzero(~short)[: lacking(short)]] = True
        spread()
    return kept


def _folded(op: Convolution, source: Tensor, bounds: Bounds, needed: Mask) -> Convolution:
    """Moves the products of each constant input that may be a filler, or be gone, into the bias."""
    folds = ~needed & (bounds.low == bounds.high)
    values = bounds.low[folds].astype(np.int64) - source.zero_point
    bias = op.bias + op.weights[..., folds].sum(axis=(1, 2), dtype=np.int64) @ values
    return replace(op, weights=op.weights * ~folds, bias=bias)


def _narrowed(tensor: Tensor, kept: Mask) -> Tensor:
    return replace(tensor, shape=tensor.shape._replace(channels=int(kept.sum())))


def _with_only(op: Op, kept: Mask) -> Op:
    if kept.all():
        return op
    if isinstance(op, Convolution):
        groups = max(1, op.groups * int(kept.sum()) // len(kept))
        weights, bias, factors = op.weights[kept], op.bias[kept], op.factors[kept]
        return replace(op, weights=weights, bias=bias, factors=factors, groups=groups)
    if isinstance(op, Lookup) and op.table.ndim == 2:
        return replace(op, table=op.table[kept])
    if isinstance(op, GroupedLookup):
        used, places = np.unique(op.groups[kept], return_inverse=True)
        return GroupedLookup(op.tables[used], places.astype(np.uint8))
    if isinstance(op, Pairwise) and op.constant and op.constant[1].shape.channels > 1:
        values, tensor = op.constant
        return replace(op, constant=(values[..., kept], _narrowed(tensor, kept)))
    if isinstance(op, Join):
        corners = ((top, left, int(kept[:front].sum())) for top, left, front in op.corners)
        return replace(op, corners=tuple(corners))
    return op
