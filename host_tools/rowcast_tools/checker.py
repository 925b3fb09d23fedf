"""Proves that packed tables are safe to run, by replaying them over a map of who owns each byte.

It shares no logic with the planner or the sequencer. From the graph and its layers it takes only
what each row needs: source rows, weights and scratch.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from rowcast import layout

from .errors import RowcastError
from .graph import Graph
from .layer import Layer
from .packing.tables import Tables

_SCRATCH = -1


class UnsafePlan(RowcastError):
    def __init__(self, problem: str) -> None:
        super().__init__(
            f"The plan is unsafe: {problem}. This is a fault in Rowcast; please report it. "
            "Another --method or budget may avoid it."
        )


def check(graph: Graph, layers: Sequence[Layer], tables: Tables, arena_bytes: int) -> list[int]:
    """Returns how many rows each node makes."""
    try:
        return _Replay(graph, layers, tables, arena_bytes).run()
    except IndexError:
        raise UnsafePlan("a table points outside the tables") from None


class _Replay:
    def __init__(
        self, graph: Graph, layers: Sequence[Layer], tables: Tables, arena_bytes: int
    ) -> None:
        self.graph, self.layers, self.tables = graph, layers, tables
        self.fields: list[int] = np.frombuffer(tables.data, "<u2").tolist()
        self.words: list[int] = np.frombuffer(tables.data, "<u4", len(tables.data) // 4).tolist()
        self.require(self.words[layout.TABLES_NODES] == len(layers), "the node count is wrong")
        self.first_free = self.words[layout.TABLES_COUNTERS] + layout.COUNTER_BYTES * len(layers)
        self.owners = np.zeros(arena_bytes, np.int32)
        self.contents = bytearray(arena_bytes)
        self.tags: dict[object, int] = {}
        self.made = [0] * len(layers)
        self.passes = [0] * len(layers)
        self.file_position = 0
        self.weights_seen: set[tuple[int, int, int]] = set()
        self.unfinished: int | None = None
        self.spans = [n.op.row_spans(graph.source_tensors(n), n.tensor) for n in graph.nodes]
        for index in range(len(layers)):
            self.check_record(index)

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

    def check_record(self, index: int) -> None:
        node, layer, spans = self.graph.nodes[index], self.layers[index], self.spans[index]
        shape_fields = (layout.NODE_ROWS, layout.NODE_WIDTH, layout.NODE_CHANNELS)
        expected = {**dict(zip(shape_fields, node.tensor.shape, strict=True)), **layer.parameters}
        expected[layout.NODE_SOURCES] = len(spans)
        for number, (source, span) in enumerate(zip(node.sources, spans, strict=True)):
            base = (number - len(spans)) * layout.SOURCE_FIELDS
            expected[base + layout.SOURCE_NODE] = source
            expected[base + layout.SOURCE_TAPS] = span.taps
            expected[base + layout.SOURCE_STRIDE] = span.stride
            expected[base + layout.SOURCE_DILATION] = span.dilation
            expected[base + layout.SOURCE_PADDING] = span.padding + layout.PADDING_BIAS
            expected[base + layout.SOURCE_DIVISOR] = span.divisor
        channels = self.field(index, layout.NODE_PASS_CHANNELS)
        whole_blocks = layer.block_channels and channels % layer.block_channels == 0
        slots = 4 * layout.CALL_ROWS + layout.ADDRESS_BYTES * sum(span.taps for span in spans)
        kernel = self.tables.kernels[self.field(index, layout.NODE_KERNEL)]
        self.require(
            all(self.field(index, key) == value for key, value in expected.items())
            and (not index or kernel == layer.kernel)
            and (channels == node.tensor.shape.channels or (channels and whole_blocks))
            and 0 < self.field(index, layout.NODE_RING_ROWS) <= node.tensor.shape.height
            and slots <= self.words[layout.TABLES_COUNTERS],
            f"the record of {node.name} does not describe it",
        )

    def steps(self) -> Iterator[tuple[int, int]]:
        position = self.words[layout.TABLES_SEQUENCE] // 2
        rounds = [0] * layout.MAX_NESTING
        while True:
            kind, operand = divmod(self.fields[position], 1 << layout.STEP_SHIFT)
            if kind == layout.STEP_END:
                return
            if kind != layout.STEP_REPEAT:
                yield kind, operand
                position += 1
                continue
            count, depth = self.fields[position + 1], self.fields[position + 2]
            self.require(count and operand, "a loop is empty or endless")
            rounds[depth] = (rounds[depth] + 1) % count
            position += -operand if rounds[depth] else 3

    def run(self) -> list[int]:
        for kind, operand in self.steps():
            if kind == layout.STEP_READ:
                self.read_weights(*self.tables.windows[operand])
            else:
                self.make_row(operand)
        self.require(self.unfinished is None, "a layer's last pass is missing")
        frame_rows = self.graph.nodes[0].tensor.shape.height
        self.require(self.made[0] == frame_rows, "part of the frame is left unread")
        for port in self.graph.outputs:
            for row in range(self.graph.nodes[port.node].tensor.shape.height):
                self.expect_row(port.node, row, "the caller")
        return self.made

    def extent(self, start: int, size: int) -> slice:
        inside = self.first_free <= start and start + size <= len(self.owners)
        self.require(inside or not size, "a buffer lies outside the arena's free space")
        return slice(start, start + size)

    def aligned_buffer(self, index: int, word: int) -> int:
        self.require(self.buffer(index, word) % 4 == 0, "a buffer is not aligned")
        return self.buffer(index, word)

    def tag(self, *owner: object) -> int:
        return self.tags.setdefault(owner, len(self.tags) + 1)

    def owned(self, extent: slice, tag: int) -> bool:
        return bool((self.owners[extent] == tag).all())

    def row_extent(self, index: int, row: int) -> slice:
        size = self.graph.nodes[index].tensor.shape.row_bytes
        slot = row % self.field(index, layout.NODE_RING_ROWS)
        return self.extent(self.aligned_buffer(index, layout.BUFFER_RING) + slot * size, size)

    def expect_row(self, index: int, row: int, reader: str) -> None:
        if not self.owned(self.row_extent(index, row), self.tag(index, row, "whole")):
            when = "after it is overwritten" if row < self.made[index] else "before it is made"
            raise UnsafePlan(f"{reader} reads row {row} of {self.graph.nodes[index].name} {when}")

    def read_weights(self, start: int, size: int) -> None:
        data = self.tables.weights[self.file_position : self.file_position + size]
        self.require(len(data) == size > 0, "a read passes the end of the weights")
        extent = self.extent(start, size)
        self.file_position += size
        self.owners[extent], self.contents[extent] = self.tag("weights"), data

    def expect_weights(self, index: int, channels: int) -> None:
        layer = self.layers[index]
        if not layer.weights:
            return
        region, start = divmod(
            self.aligned_buffer(index, layout.BUFFER_WEIGHTS), 1 << layout.REGION_SHIFT
        )
        share = len(layer.weights)
        if channels < self.graph.nodes[index].tensor.shape.channels:
            share = channels // layer.block_channels * layer.block_bytes
        first = share * self.passes[index]
        size = min(share, len(layer.weights) - first)
        problem = f"{self.graph.nodes[index].name} runs without its weights"
        if region != layout.REGION_WEIGHTS:
            self.require(region == layout.REGION_ARENA, problem)
            self.require(self.owned(self.extent(start, size), self.tag("weights")), problem)
        if (index, first, self.file_position) not in self.weights_seen:
            self.weights_seen.add((index, first, self.file_position))
            store = self.tables.weights if region == layout.REGION_WEIGHTS else self.contents
            self.require(
                store[start : start + size] == layer.weights[first : first + size], problem
            )

    def make_row(self, index: int) -> None:
        node, row, done = self.graph.nodes[index], self.made[index], self.passes[index]
        self.require(row < node.tensor.shape.height, f"{node.name} makes a row too many")
        self.require(self.unfinished in (None, index), "two layers' passes are interleaved")
        channels = self.field(index, layout.NODE_PASS_CHANNELS)
        is_last = (done + 1) * channels >= node.tensor.shape.channels
        output = self.row_extent(index, row)
        if done:
            kept = self.owned(output, self.tag(index, row, done - 1))
            self.require(kept, f"{node.name} loses an earlier pass")
        # A kernel may write before it has finished reading, so the writes come first.
        tag = self.tag(index, row, "whole" if is_last else done)
        self.owners[output] = tag
        scratch = self.aligned_buffer(index, layout.BUFFER_SCRATCH)
        self.owners[self.extent(scratch, self.layers[index].scratch(channels))] = _SCRATCH
        self.require(self.owned(output, tag), f"the scratch of {node.name} overlaps its output")
        self.expect_weights(index, channels)
        for source, span in zip(node.sources, self.spans[index], strict=True):
            for position in span.positions(row):
                if 0 <= position < self.graph.nodes[source].tensor.shape.height:
                    self.expect_row(source, position, node.name)
        self.made[index] += 1
        finished = self.made[index] == node.tensor.shape.height
        if finished and not is_last:
            self.made[index], self.passes[index] = 0, done + 1
        self.unfinished = index if not is_last or (done and not finished) else None
