"""Works out which axis of an input or output is which, by following its values back to a map."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .graph import CHANNELS_FIRST_AXES, CHANNELS_LAST_AXES, Axes, Node
from .ops.elementwise import Reshape
from .ops.movement import Gather
from .tensors import Int64Array, Shape

_WITHOUT_CHANNELS = Axes(-2, -1, None, None)


class Origin(NamedTuple):
    """The node that computed some values, and where it holds each one."""

    node: int
    positions: Int64Array


def origin_of(nodes: Sequence[Node], node: int, entry: int) -> Origin:
    """Looks back through the nodes that only move values, but not past the input, `entry`."""
    positions = np.arange(nodes[node].tensor.shape.size)
    while node > entry and isinstance(op := nodes[node].op, Gather | Reshape):
        (node,) = nodes[node].sources
        if isinstance(op, Gather):
            positions = op.positions(nodes[node].tensor.shape)[positions]
    return Origin(node, positions)


def axes_of(
    nodes: Sequence[Node], node: int, entry: int, dimensions: tuple[int, ...], planar: bool
) -> Axes:
    """`planar` says that the input is channels-first, which decides any case that is unclear."""
    source, positions = origin_of(nodes, node, entry)
    long = [axis for axis in range(-len(dimensions), 0) if dimensions[axis] > 1]
    usual = [CHANNELS_LAST_AXES, CHANNELS_FIRST_AXES][:: -1 if planar else 1]
    if len(dimensions) != 4:
        usual = [CHANNELS_LAST_AXES] if len(dimensions) > 2 else []
    found = Axes(None, None, None, None)
    if positions.size == math.prod(dimensions):  # a large index takes two bytes
        found = _traced(positions.reshape(dimensions), nodes[source].tensor.shape, long, usual)
    if found.rows is None and found.channels is None:
        last = usual[0].channels if usual else -1
        found = Axes(None, None, last, last)
    # A vector holds classes along any axis, unless it lists a map's cells with one score each.
    lists_cells = len(dimensions) == 3 and min(nodes[source].tensor.shape[:2]) > 1
    return found._replace(classes=long[0]) if len(long) == 1 and not lists_cells else found


def _traced(positions: Int64Array, source: Shape, long: list[int], usual: list[Axes]) -> Axes:
    """Sees along which of the `long` axes the source's row changes, and along which its column."""
    places = divmod(positions // source.channels, source.width)
    down, across = ({axis for axis in long if np.diff(each, axis=axis).any()} for each in places)
    rest = [axis for axis in long if axis not in down | across]
    channels = rest[-1] if rest else None
    is_map = (
        not down & across
        and (len(down), len(across)) == (source.height > 1, source.width > 1)
        and (len(rest) < 2 or bool(down and across))
    )
    if not is_map:
        channels = channels if len(rest) == 1 else None
        return Axes(None, None, channels, channels)
    for axes in usual:
        roles = zip((down, across, set(rest)), axes, strict=False)
        if all(found <= {axis} for found, axis in roles):
            return axes
    if not rest and down <= {-2} and across == {-1} and positions.ndim > 1:
        return _WITHOUT_CHANNELS
    return Axes(min(down, default=None), min(across, default=None), channels, channels)
