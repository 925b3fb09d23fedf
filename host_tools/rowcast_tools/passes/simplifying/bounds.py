"""Proves a lowest and a highest value for each channel of each node, whatever the frame holds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...ir.graph import Graph, Node
from ...ir.ops.convolution import Convolution
from ...ir.ops.elementwise import EVERY_VALUE, Lookup, Reshape
from ...ir.ops.movement import Gather, Join
from ...ir.ops.pairwise import Add, Maximum, Minimum, Multiply, Pairwise
from ...ir.ops.pooling import Pool
from ...ir.scaling import Scaling
from ...ir.tensors import Int8Array, Shape, Tensor, Tensors


class Bounds(NamedTuple):
    low: Int8Array
    high: Int8Array

    @classmethod
    def of(cls, values: Int8Array) -> Bounds:
        """The channels lie along the last axis."""
        flat = values.reshape(-1, values.shape[-1])
        return cls(flat.min(axis=0), flat.max(axis=0))


def bounds_of(graph: Graph) -> list[Bounds]:
    found: list[Bounds] = []
    for node in graph.nodes:
        values = _extremes(node, graph.source_tensors(node), [found[s] for s in node.sources])
        found.append(Bounds.of(np.broadcast_to(values, (len(values), node.tensor.shape.channels))))
    return found


def _extremes(node: Node, sources: Tensors, bounds: list[Bounds]) -> Int8Array:
    """Rows of values, among which are each channel's lowest and highest."""
    op, result = node.op, node.tensor
    if isinstance(op, Convolution):
        return _convolved(op, sources[0], result, bounds[0])
    if isinstance(op, Lookup) and sources[0].shape == result.shape:
        reached = EVERY_VALUE[:, None].clip(*bounds[0])[None]
        return op.evaluate([reached], sources, Tensor(Shape(*reached.shape))).squeeze(0)
    if isinstance(op, Add | Multiply | Maximum | Minimum):
        return _paired(op, sources, result, bounds)
    if isinstance(op, Pool | Join | Gather | Reshape):  # no result falls when a source value rises
        ends = [
            [np.broadcast_to(end, source.shape) for end, source in zip(side, sources, strict=True)]
            for side in zip(*bounds, strict=True)
        ]
        return np.vstack([Bounds.of(op.evaluate(each, sources, result)) for each in ends])
    return np.array([[-128], [127]], np.int8)


def _paired(op: Pairwise, sources: Tensors, result: Tensor, bounds: list[Bounds]) -> Int8Array:
    """These ops are monotonic in each operand, though PReLU turns at the first one's zero."""
    first, second = bounds[0], Bounds.of(op.constant[0]) if op.constant else bounds[1]
    firsts = np.stack([*first, np.clip(sources[0].zero_point, *first).astype(np.int8)])
    corners = op.apply(firsts[:, None], np.stack(second), op.operands(sources, result))
    return corners.reshape(-1, corners.shape[-1])


def padded_taps(op: Convolution, source: Shape, result: Shape) -> NDArray[np.bool_]:
    """Rows x columns: whether that tap lies on the padding for any pixel of the result."""
    rows, columns = (
        (np.array(span.positions(0)) < 0) | (np.array(span.positions(outputs - 1)) >= inputs)
        for span, inputs, outputs in zip(
            (op.window.rows, op.window.columns), source, result, strict=False
        )
    )
    return np.asarray(rows[:, None] | columns)


def _convolved(op: Convolution, source: Tensor, result: Tensor, bounds: Bounds) -> Int8Array:
    padded = padded_taps(op, source.shape, result.shape).reshape(-1, 1)
    low, high = (end.astype(float).reshape(op.groups, 1, -1) - source.zero_point for end in bounds)
    low, high = (
        np.where(padded, widened, end).reshape(op.groups, -1, 1)
        for end, widened in ((low, low.clip(max=0)), (high, high.clip(min=0)))
    )
    # Doubles hold these sums, and their halves, exactly.
    weights = op.weights.reshape(op.groups, -1, low.shape[1]).astype(float)
    middle, reach = weights @ (low + high) / 2, np.abs(weights) @ (high - low) / 2
    sums = np.stack([middle - reach, middle + reach]).reshape(2, -1).astype(np.int64) + op.bias
    return op.clamp.apply(Scaling.of(op.factors).apply(sums) + result.zero_point)
