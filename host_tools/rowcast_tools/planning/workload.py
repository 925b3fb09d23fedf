"""A route with one back end's layers: what each node takes in bytes and in cycles."""

from __future__ import annotations

from collections.abc import Sequence

from rowcast import layout

from ..ir.layer import Layer, aligned, padded
from .plan import Part
from .routes import Route
from .sharing import can_share, saved_cycles, split

MOST_PIECES = 24
MOVE_CYCLES_PER_BYTE = 4


class Workload:
    def __init__(
        self, route: Route, layers: Sequence[Layer], resident_code: bool = False, stand_ins: int = 0
    ) -> None:
        self.resident_code = resident_code  # If not, each segment brings its code into the arena.
        self.route, self.tasks, self.rules = route, route.tasks, route.rules
        self.graph_layers = layers
        self.layers = [layers[task.node] for task in route.tasks]
        graph, pairs = route.graph, list(zip(self.tasks, self.layers, strict=True))
        is_dual = self.rules.cores > 1
        self.shared = [is_dual and can_share(task, layer) for task, layer in pairs]
        self.scratch = [
            self.scratch_for(n, task.shape.channels) for n, task in enumerate(self.tasks)
        ]
        # The bytes of weight buffer that each node needs for a single pass.
        self.weights = [
            0 if self.rules.mapped or x.is_held else self.aligned(len(x.weights))
            for x in self.layers
        ]
        self.parts = [self._parts(index) for index in range(len(pairs))]
        self.cycles = [
            layer.cycles
            + self.rules.costs.unit * task.units * max(1, len(parts))
            + layer.cycles_per_pass * len(parts[1:])
            - (saved_cycles(task, layer, self.rules.pairs_rows, parts) if is_dual else 0)
            for (task, layer), parts in zip(pairs, self.parts, strict=True)
        ]
        taps = max(sum(span.taps for span in graph.row_spans(node)) for node in graph.nodes)
        # The arena starts with the control block, the addresses of rows and of pieces, the row
        # counters, and any scratch that lasts between frames. The other buffers start at `base`.
        slots = taps + (MOST_PIECES + 1 if self.rules.piece_bytes else 0)
        self.counters = 4 * layout.CALL_ROWS + layout.ADDRESS_BYTES * slots
        self.base = self.aligned(self.counters + layout.COUNTER_BYTES * (len(pairs) + stand_ins))
        if is_dual:  # The second core's call record comes next.
            self.base = self.aligned(aligned(self.base, layout.ADDRESS_BYTES) + self.counters)
        self.states = {}
        for index, layer in enumerate(self.layers):
            if layer.keeps_scratch == "always":
                self.states[index] = self.base
                self.base += self.scratch[index]

    def aligned(self, size: int) -> int:
        return aligned(size, self.rules.alignment)

    def scratch_for(self, index: int, channels: int) -> int:
        """Each core that works on the node has a scratch of its own, unless it is kept."""
        layer = self.layers[index]
        copies = 1 + (self.shared[index] and not layer.keeps_scratch)
        record = layout.ERRAND_RECORD_BYTES * self.tasks[index].has_errands
        return self.aligned(layer.scratch(channels) + record) * copies

    def row_bytes(self, index: int, rows: int = 1) -> int:
        return self.aligned(rows * self.tasks[index].shape.row_bytes)

    @property
    def least_cycles(self) -> int:
        """No plan is quicker."""
        return sum(self.cycles) + int(self.rules.costs.cycles_per_byte * sum(self.weights))

    def loading_cycles(self, weights: int, code: int) -> int:
        """The cycles to bring so many bytes into the arena."""
        if self.rules.mapped:
            return MOVE_CYCLES_PER_BYTE * code
        return self.rules.costs.read_cycles(weights + code) if weights + code else 0

    def code_block(self, nodes: range) -> tuple[bytes, dict[int, int]]:
        """One copy of each routine that these nodes call, and where each node's starts."""
        starts: dict[bytes, int] = {b"": 0}
        size = 0
        for node in nodes:
            if (code := self.layers[node].code) not in starts:
                starts[code], size = size, size + len(code)
        block = padded(b"".join(starts), self.rules.alignment)
        return block, {node: starts[self.layers[node].code] for node in nodes}

    def blocks(self, index: int) -> int:
        """The most passes or calls that the node's channels can be split into."""
        task, layer = self.tasks[index], self.layers[index]
        if not layer.block_channels or layer.keeps_scratch or task.accumulates:
            return 1
        return -(-task.shape.channels // layer.block_channels)

    def blocks_per_call(self, index: int) -> int:
        layer, units = self.layers[index], self.tasks[index].units
        spare = self.rules.call_cycles * units - layer.cycles_per_pass
        return max(1, self.blocks(index) * spare // max(1, layer.cycles - layer.cycles_per_pass))

    def _parts(self, index: int) -> list[Part]:
        """The calls of a unit that would otherwise hold the processor too long."""
        blocks, layer = self.blocks(index), self.layers[index]
        calls = -(-blocks // self.blocks_per_call(index))
        if calls == 1:
            return []
        calls += calls % 2 * self.shared[index]
        return split(layer, self.tasks[index].shape.channels, calls)

    def call_cycles(self, index: int, pass_channels: int) -> int:
        """The node's longest kernel call."""
        task, layer, parts = self.tasks[index], self.layers[index], self.parts[index]
        channels = pass_channels or (parts[0].channels if parts else task.shape.channels)
        shared = (layer.cycles - layer.cycles_per_pass) * channels // task.shape.channels
        return (layer.cycles_per_pass + shared) // task.units

    def shared_scratch(self, index: int) -> int:
        return 0 if self.layers[index].keeps_scratch else self.scratch[index]

    def own_scratch(self, index: int) -> int:
        return self.scratch[index] if self.layers[index].keeps_scratch == "frame" else 0

    def in_place(self, source: int, reader: int) -> bool:
        same = self.tasks[source].shape.row_bytes == self.tasks[reader].shape.row_bytes
        return same and self.layers[reader].in_place

    def pool_need(self, index: int, source: int | None, transient: set[int]) -> int:
        """Bytes of the pool in use during one of the node's units, given its transient source."""
        result = self.row_bytes(index) if index in transient else 0
        if source is not None and not (result and self.in_place(source, index)):
            result += self.row_bytes(source)
        return result + self.shared_scratch(index)
