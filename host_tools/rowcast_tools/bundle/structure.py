"""Packs the structure table: a record for each node, which equal nodes share."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

from rowcast import layout

from ..errors import RowcastError
from ..ir.graph import Graph, Node
from ..ir.layer import Layer
from ..planning import Plan
from . import sequence
from .state import StateImage


class Structure(NamedTuple):
    data: bytes
    starts: list[int]  # where each node's record lies in the tables, with the stand-ins' last
    rings_in_state: dict[int, int]  # the place of each ring that lies in the state


def node_fields(node: Node, layer: Layer) -> dict[int, int]:
    """The fields of a node's record that no plan changes."""
    shape = node.tensor.shape
    return {
        layout.NODE_SOURCES: len(node.sources),
        layout.NODE_ROWS: shape.height,
        layout.NODE_WIDTH: shape.width,
        layout.NODE_CHANNELS: shape.channels,
        **layer.parameters,
    }


class StructurePacker:
    def __init__(
        self, graph: Graph, layers: Sequence[Layer], plan: Plan, kernels: list[str]
    ) -> None:
        self._graph, self._layers, self._plan, self._kernels = graph, layers, plan, kernels
        self._in_strips = {each.node for each in plan.stand_ins}
        self._first_pages = self._find_first_pages()
        self._costs: dict[bytes, int] = {}  # the most that a unit of each routine costs
        for layer in layers:
            cost = layer.parameters.get(layout.NODE_COST, 0)
            self._costs[layer.code] = max(cost, self._costs.get(layer.code, 0))

    def _find_first_pages(self) -> dict[int, int]:
        """For each page, the first page of its shape, which a reader's record names instead.

        A page's rows never wrap, so its counters tell a reader nothing. That lets repeated layers
        share a record. It does not hold on a sliding signal, or while a second core counts.
        """
        graph, rules = self._graph, self._plan.rules
        if rules.cores > 1 or rules.method == "band":
            return {}
        firsts: dict[object, int] = {}
        pages = {}
        for index, (node, placement) in enumerate(
            zip(graph.nodes, self._plan.placements, strict=True)
        ):
            shape = node.tensor.shape
            counts_plainly = not (
                index == graph.frame or index in graph.states or self._layers[index].hook
            )
            if counts_plainly and placement.ring_rows == shape.height == graph.units(node):
                pages[index] = firsts.setdefault(shape, index)
        return pages

    def pack(self, at: int, image: StateImage, state_at: int) -> Structure:
        """`at` and `state_at` are where it and the state will lie in the tables."""
        graph, plan = self._graph, self._plan
        rings = {
            index: layout.REGION_TABLES << layout.REGION_SHIFT | state_at + offset
            for index, offset in image.offsets.items()
            if graph.nodes[index].op.lies_in_state
        }
        passes = [(index, each.pass_channels) for index, each in enumerate(plan.placements)]
        passes += [(each.node, each.channels) for each in plan.stand_ins]
        data, starts, shared = bytearray(), [], dict[tuple[bytes, bytes], int]()
        for index, channels in passes:
            before, record = self._sources(index, rings), self._record(index, channels)
            if index in image.offsets:
                start = at + len(data) + 2 * layout.STATE_FIELDS + len(before)
                before = (
                    struct.pack("<I", state_at + image.offsets[index] - start & 0xFFFFFFFF) + before
                )
            if index in image.offsets or (before, record) not in shared:
                shared[before, record] = at + len(data) + len(before)
                data += before + record
            starts.append(shared[before, record])
        return Structure(bytes(data), starts, rings)

    def _record(self, index: int, pass_channels: int) -> bytes:
        node, layer = self._graph.nodes[index], self._layers[index]
        placement, kernels = self._plan.placements[index], self._kernels
        planned = {
            layout.NODE_KERNEL: kernels.index(layer.kernel)
            if layer.kernel in kernels
            else placement.routine // 4,
            layout.NODE_RING_ROWS: placement.ring_rows,
            layout.NODE_PASS_CHANNELS: pass_channels,
        }
        if layer.code:
            planned[layout.NODE_COST] = self._costs[layer.code]
        if index in self._in_strips:
            # The sequencer must never see a pass end, or it would start the next one itself.
            planned[layout.NODE_ROWS] = 0
        if self._plan.rules.cores > 1 and (
            not layer.carries_scratch or node.op.bursts(node.tensor)
        ):
            planned[layout.NODE_SECOND_SCRATCH] = _second_scratch(layer, pass_channels)
        return pack_fields(node, "H", {**node_fields(node, layer), **planned})

    def _sources(self, index: int, in_state: dict[int, int]) -> bytes:
        graph, node = self._graph, self._graph.nodes[index]
        rings = self._plan.placements[index].sources
        records = (
            {
                layout.SOURCE_NODE: self._first_pages.get(source, source),
                layout.SOURCE_TAPS: span.taps,
                layout.SOURCE_STRIDE: span.stride,
                layout.SOURCE_DILATION: span.dilation,
                layout.SOURCE_PADDING: span.padding + layout.PADDING_BIAS,
                layout.SOURCE_DIVISOR: span.divisor,
                layout.SOURCE_ROWS: graph.nodes[source].tensor.shape.height,
                **dict(enumerate(sequence.halves(in_state.get(source, ring)), layout.SOURCE_RING)),
            }
            for source, span, ring in zip(node.sources, graph.row_spans(node), rings, strict=True)
        )
        return b"".join(pack_fields(node, "H", record) for record in records)


def _second_scratch(layer: Layer, pass_channels: int) -> int:
    """The words from a scratch to the second core's, or to an errand's record, just after it."""
    return 0 if layer.only_reads_scratch else layer.scratch(pass_channels) // 4


def pack_fields(node: Node, kind: str, fields: dict[int, int]) -> bytes:
    values = [fields.get(index, 0) for index in range(max(fields) + 1)]
    try:
        return struct.pack(f"<{len(values)}{kind}", *values)
    except struct.error:
        raise RowcastError(
            f"Layer {node.name!r} has a size of {max(values):,}, and a bundle's limit on any "
            "dimension, or on the inputs to one output, is 65,535. Make that layer smaller."
        ) from None
