"""Reads packed tables for the checker, and proves that each record describes its node.

These facts hold before any row is made. `checker.py` then replays the sequence.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rowcast import layout

from ..errors import RowcastError
from ..ir.graph import Graph
from ..ir.layer import Layer
from .tables import Tables


class UnsafePlan(RowcastError):
    def __init__(self, problem: str) -> None:
        super().__init__(
            f"The plan is unsafe: {problem}. This is a fault in Rowcast; please report it. "
            "Another --method or budget may avoid it."
        )


def _initial_state(runs: bytes, size: int) -> bytes:
    """What the board makes of the runs at the end of the tables."""
    state = b""
    while len(state) < size and len(runs) > layout.STATE_RUN_BYTES:
        given, length = struct.unpack_from(layout.STATE_RUN_FORMAT, runs)
        pattern, runs = (
            runs[layout.STATE_RUN_BYTES :][:given],
            runs[layout.STATE_RUN_BYTES + given :],
        )
        Records.require(0 < len(pattern) == given <= length <= size, "a run of state is malformed")
        state += (pattern * -(-length // given))[:length]
    Records.require(len(state) == size, "the initial values do not fill the state")
    return state


class Records:
    def __init__(
        self, graph: Graph, layers: Sequence[Layer], tables: Tables, pieces: Sequence[int]
    ) -> None:
        self.graph, self.layers, self.tables, self.pieces = graph, layers, tables, pieces
        self.frame = graph.frame
        self.fields: list[int] = np.frombuffer(tables.data, "<u2").tolist()
        self.words: list[int] = np.frombuffer(tables.data, "<u4", len(tables.data) // 4).tolist()
        count = len(layers) + len(tables.stand_ins)
        self.require(self.words[layout.TABLES_NODES] == count, "the node count is wrong")
        starts = (layout.TABLES_BUFFERS, layout.TABLES_COUNTERS, layout.TABLES_PIECE_BYTES)
        odd = self.words[layout.TABLES_SEQUENCE] % 2 or any(self.words[at] % 4 for at in starts)
        self.require(not odd, "a table is not aligned")
        piecing = self.words[layout.TABLES_PIECE_BYTES], self.words[layout.TABLES_PIECES]
        self.require(piecing == tables.piecing, "the tables and the manifest differ on the pieces")
        self.first_free = self.words[layout.TABLES_COUNTERS] + layout.COUNTER_BYTES * count
        if tables.cores > 1:  # The second call record is as long as the first.
            self.first_free += -self.first_free % 8 + self.words[layout.TABLES_COUNTERS]
        self.require(self.first_free <= pieces[0], "the counters lie outside the arena")
        self.spacing = self.words[layout.TABLES_PIECE_BYTES]
        self.slots_end = self.words[layout.TABLES_COUNTERS]
        if self.spacing:
            first = layout.ADDRESS_BYTES * self.words[layout.TABLES_PIECES]
            listed = first + layout.ADDRESS_BYTES * len(pieces) <= self.slots_end
            self.require(listed, "the pieces' addresses overlap the counters")
            self.slots_end = first
        # Bytes that are apart in this one range are apart in the pieces too.
        self.address_count = self.spacing * len(pieces) + max(pieces)
        self.spans = [graph.row_spans(n) for n in graph.nodes]
        self.units = [graph.units(n) for n in graph.nodes]
        for index in range(len(layers)):
            self.check_record(index)
        self.state_starts = self.check_state()
        self.strip_passes = self.check_stand_ins()

    @staticmethod
    def require(holds: object, problem: str) -> None:
        if not holds:
            raise UnsafePlan(problem)

    def buffer(self, index: int, word: int) -> int:
        return self.words[
            self.words[layout.TABLES_BUFFERS] // 4 + index * layout.BUFFER_WORDS + word
        ]

    def field(self, index: int, field: int) -> int:
        return self.fields[self.buffer(index, layout.BUFFER_RECORD) // 2 + field]

    def number(self, index: int, field: int) -> int:
        """One that takes two fields."""
        return self.field(index, field) | self.field(index, field + 1) << 16

    def are_like_pages(self, *indices: int) -> bool:
        """Whether a reader would find the same rows by any of these nodes' records and counters."""
        shape = self.graph.nodes[indices[0]].tensor.shape
        return self.tables.cores == 1 and all(
            self.graph.nodes[index].tensor.shape == shape
            and self.field(index, layout.NODE_RING_ROWS) == self.units[index] == shape.height
            and not (index == self.frame or index in self.graph.states or self.layers[index].hook)
            for index in indices
        )

    def check_record(self, index: int) -> None:
        node, layer, spans = self.graph.nodes[index], self.layers[index], self.spans[index]
        self.require(self.buffer(index, layout.BUFFER_RECORD) % 2 == 0, "a table is not aligned")
        # The sequencer resolves these even for a kernel that uses neither.
        for word in (layout.BUFFER_WEIGHTS, layout.BUFFER_SCRATCH):
            region, offset = divmod(self.buffer(index, word), 1 << layout.REGION_SHIFT)
            known = region == layout.REGION_WEIGHTS or (not region and offset <= self.address_count)
            self.require(known, "a buffer lies outside the arena")
        shape_fields = (layout.NODE_ROWS, layout.NODE_WIDTH, layout.NODE_CHANNELS)
        expected = {**dict(zip(shape_fields, node.tensor.shape, strict=True)), **layer.parameters}
        units = 0 if index in self.tables.stand_ins else self.units[index]
        expected |= {layout.NODE_SOURCES: len(spans), layout.NODE_ROWS: units}
        for number, (source, span) in enumerate(zip(node.sources, spans, strict=True)):
            base = (number - len(spans)) * layout.SOURCE_FIELDS
            named = self.field(index, base + layout.SOURCE_NODE)
            expected[base + layout.SOURCE_NODE] = (
                named if self.are_like_pages(source, named) else source
            )
            expected[base + layout.SOURCE_TAPS] = span.taps
            expected[base + layout.SOURCE_STRIDE] = span.stride
            expected[base + layout.SOURCE_DILATION] = span.dilation
            expected[base + layout.SOURCE_PADDING] = span.padding + layout.PADDING_BIAS
            expected[base + layout.SOURCE_DIVISOR] = span.divisor
            expected[base + layout.SOURCE_ROWS] = self.graph.nodes[source].tensor.shape.height
        if layer.code:  # A higher cost only makes the sequencer return sooner.
            costs = expected[layout.NODE_COST], self.field(index, layout.NODE_COST)
            expected[layout.NODE_COST] = max(costs)
        channels = self.field(index, layout.NODE_PASS_CHANNELS)
        whole_blocks = layer.block_channels and channels % layer.block_channels == 0
        slots = 4 * layout.CALL_ROWS + layout.ADDRESS_BYTES * sum(span.taps for span in spans)
        kernel = self.field(index, layout.NODE_KERNEL)
        self.require(
            all(self.field(index, key) == value for key, value in expected.items())
            and (index == self.frame or layer.code or self.tables.kernels[kernel] == layer.kernel)
            and (channels == node.tensor.shape.channels or (channels and whole_blocks))
            and 0 < self.field(index, layout.NODE_RING_ROWS) <= node.tensor.shape.height
            and slots <= self.slots_end,
            f"the record of {node.name} does not describe it",
        )

    def check_stand_ins(self) -> dict[int, tuple[int, int]]:
        """Each must be its layer, but for its channels. Returns each one's layer and pass.

        A layer in strips makes its first pass itself, so it is among them too.
        """
        passes: dict[int, tuple[int, int]] = {}
        for entry, index in enumerate(self.tables.stand_ins, len(self.layers)):
            node, width = self.graph.nodes[index], self.field(index, layout.NODE_PASS_CHANNELS)
            first = self.buffer(entry, layout.BUFFER_RING) - self.buffer(index, layout.BUFFER_RING)
            last_field = max([layout.NODE_PASS_CHANNELS, *self.layers[index].parameters])
            fields = range(-len(node.sources) * layout.SOURCE_FIELDS, last_field + 1)
            expected = {field: self.field(index, field) for field in fields}
            expected[layout.NODE_PASS_CHANNELS] = min(width, node.tensor.shape.channels - first)
            words = (layout.BUFFER_WEIGHTS, layout.BUFFER_SCRATCH)
            self.require(
                node.op.has_alike_channels
                and self.tables.cores == 1
                and not (self.spacing or self.buffer(entry, layout.BUFFER_RECORD) % 2)
                and first in range(width, node.tensor.shape.channels, width)
                and all(self.field(entry, key) == value for key, value in expected.items())
                and all(self.buffer(entry, word) == self.buffer(index, word) for word in words),
                f"a stand-in for {node.name} does not describe it",
            )
            passes |= {index: (index, 0), entry: (index, first // width)}
        return passes

    def check_state(self) -> dict[int, int]:
        """Each node's state must be its own, and start as it should. Returns where each lies."""
        place, data, starts = self.tables.state, self.tables.data, {}
        if place is None:
            self.require(not self.graph.states, "the state has no place")
            return {}
        self.require(len(data) <= place.start, "the state overlaps the tables")
        loaded = _initial_state(data[place.runs :], place.stop - place.start)
        extents = set()
        for index, (key, state) in self.graph.states.items():
            node = self.graph.nodes[index]
            at = -len(node.sources) * layout.SOURCE_FIELDS - layout.STATE_FIELDS
            start = self.buffer(index, layout.BUFFER_RECORD) + self.number(index, at)
            self.require(not start % self.layers[index].alignment, "a buffer is not aligned")
            is_set = start >= place.start and loaded.startswith(state.initial, start - place.start)
            self.require(is_set, f"the state of {node.name} starts with the wrong values")
            extents.add((start, start + len(state.initial), str(key)))
            starts[index] = start
        apart = all(low[1] <= high[0] for low, high in pairwise(sorted(extents)))
        whole = len(extents) == len({key for *_, key in extents})
        self.require(apart and whole, "a layer has another's state")
        return starts
