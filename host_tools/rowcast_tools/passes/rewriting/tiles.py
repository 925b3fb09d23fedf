"""Splits runs of layers into tiles, each with a halo, and joins their results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from ...ir.graph import Graph
from ...ir.ops.movement import Join
from ...ir.tensors import Shape
from .ranges import Box, Builder, boxes_for, whole_outputs


class Tiling(NamedTuple):
    """Splits nodes `start` to `stop - 1` into a grid. Later nodes may read only the last."""

    start: int
    stop: int
    columns: int
    rows: int

    def boxes(self, shape: Shape) -> list[Box]:
        def cuts(length: int, count: int) -> list[range]:
            edges = (length * index // count for index in range(count + 1))
            return [range(*pair) for pair in pairwise(edges)]

        rows, columns = cuts(shape.height, self.rows), cuts(shape.width, self.columns)
        return [Box(down, across) for down in rows for across in columns]

    def needs(self, graph: Graph) -> list[dict[int, Box]]:
        """For each tile, the box that each node must make."""
        nodes = range(self.start, self.stop)
        tiles = self.boxes(graph.nodes[nodes[-1]].tensor.shape)
        return [boxes_for(graph, nodes, {nodes[-1]: tile}) for tile in tiles]


def add_tile(builder: Builder, tiling: Tiling, needs: dict[int, Box], suffix: str = "") -> None:
    for index in range(tiling.start, tiling.stop):
        if index in needs:
            builder.copy(index, needs[index], suffix)


def tiled(graph: Graph, tilings: Sequence[Tiling]) -> Graph:
    builder, starts = Builder(graph), {tiling.start: tiling for tiling in tilings}
    index = 0
    while index < len(graph.nodes):
        if index in starts:
            _add_tiles(builder, starts[index])
            index = starts[index].stop
        else:
            builder.copy(index, Box.of(graph.nodes[index].tensor.shape))
            index += 1
    return builder.finish(whole_outputs(graph))


def _add_tiles(builder: Builder, tiling: Tiling) -> None:
    last = tiling.stop - 1
    node = builder.graph.nodes[last]
    tiles, parts = tiling.boxes(node.tensor.shape), []
    for number, needs in enumerate(tiling.needs(builder.graph)):
        add_tile(builder, tiling, needs, f" (tile {number + 1})")
        parts.append(builder.exactly(last, tiles[number]))
    join = Join(tuple((tile.rows.start, tile.columns.start, 0) for tile in tiles))
    joined = builder.append(replace(node, op=join, sources=tuple(parts)))
    builder.made[last] = (joined, Box.of(node.tensor.shape))
