"""Proves that packed tables are safe to run, by replaying them over a map of who owns each byte.

It shares no logic with the planner or the sequencer. From the graph and its layers it takes only
what each row needs: source rows, code, weights and scratch.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rowcast import layout

from ..ir.graph import Graph
from ..ir.layer import Layer
from .races import Footprint, races
from .records import Records, UnsafePlan
from .tables import Tables
from .unrolling import BadSequence, steps_of


def check(
    graph: Graph, layers: Sequence[Layer], tables: Tables, pieces: Sequence[int]
) -> list[int]:
    """`pieces` are the sizes of the arena's pieces. Returns how many units each node makes."""
    try:
        return _Replay(graph, layers, tables, pieces).run()
    except IndexError:
        raise UnsafePlan("a table points outside the tables") from None
    except BadSequence as error:
        raise UnsafePlan(str(error)) from None


class _Replay(Records):
    def __init__(
        self, graph: Graph, layers: Sequence[Layer], tables: Tables, pieces: Sequence[int]
    ) -> None:
        super().__init__(graph, layers, tables, pieces)
        self.owners = np.zeros(self.address_count, np.int32)
        self.contents = bytearray(self.address_count)
        self.tags: dict[object, int] = {}
        self.made = [0] * len(layers)
        self.passes = [0] * len(layers)
        self.delivered = [0] * len(layers)
        self.strip_rows = dict.fromkeys(self.strip_passes, 0)  # what each such pass has made
        self.file_position: int | None = None
        self.reads = 0
        self.weights_seen: set[tuple[int, int, int, int]] = set()
        self.code = b""  # the code block, as it was when the sequence named it
        self.code_extent = slice(0, 0)  # where it lies, unless it is resident
        self.unfinished: int | None = None
        self.pair: list[Footprint] | None = None  # the calls so far of a pair of units
        self.errand: Footprint | None = None  # until the sequence waits for it
        self.called: int | None = None
        self.keepers = [n for n, layer in enumerate(layers) if layer.keeps_scratch == "always"]
        for index in self.keepers:
            self.owners[self.scratch_extent(index)] = self.tag("scratch", index)

    def expect_ring_in_state(self, index: int, ring: int, reader: str) -> None:
        node, place = self.graph.nodes[index], layout.REGION_TABLES << layout.REGION_SHIFT
        is_whole = self.field(index, layout.NODE_RING_ROWS) == node.tensor.shape.height
        is_found = is_whole and ring == place | self.state_starts[index]
        self.require(is_found, f"{reader} misses the ring of {node.name}")
        self.require(self.made[index], f"{reader} reads {node.name} before it is made")

    def run(self) -> list[int]:
        latest = None  # the node whose unit was the step before
        for kind, operand, numbers in steps_of(self.tables.data):
            number, action = divmod(operand, 1 << layout.ACTION_SHIFT)
            is_whole_unit = kind == layout.STEP_RUN and not numbers
            self.require(self.pair is None or is_whole_unit, "a pair has no second call")
            if (kind, operand) == (layout.STEP_ACT, layout.ACTION_PAIR):
                self.pair = []
            elif (kind, operand) == (layout.STEP_ACT, layout.ACTION_ERRAND):
                self.start_errand(latest)
            elif (kind, operand) == (layout.STEP_ACT, layout.ACTION_WAIT):
                self.errand = None
            elif kind == layout.STEP_RUN and operand in self.strip_passes:
                self.make_in_strip(operand, numbers)
            elif kind == layout.STEP_RUN:
                self.make_unit(operand, numbers)
            elif (kind, operand) == (layout.STEP_LONG, layout.LONG_CODE):
                self.take_code(*numbers[0])
            elif kind == layout.STEP_LONG:
                self.move(operand, *numbers[0])
            elif action == layout.ACTION_READ:
                self.read_weights(*self.tables.weight_buffers[number])
            else:
                self.require(action == layout.ACTION_END, "an action is unknown")
                self.call_hook(*self.tables.hooks[number - 1 - bool(self.spacing)])
            latest = operand if is_whole_unit else None
            self.require(not (self.errand and kind == layout.STEP_LONG), "an errand's bytes move")
        self.require(self.errand is None, "nothing waits for an errand")
        self.require(self.pair is None, "a pair has no second call")
        self.require(self.unfinished is None, "a layer's last pass is missing")
        # The next frame starts from what these leave behind: a place in a stream, or their state.
        lasting = [*self.keepers, *self.state_starts]
        for index in [self.frame] * bool(self.tables.frame_rows) + lasting:
            finished = self.made[index] == self.units[index]
            self.require(finished, f"{self.graph.nodes[index].name} stops before the frame's end")
        for port in self.graph.outputs:
            height = self.graph.nodes[port.node].tensor.shape.height
            if self.delivered[port.node] != height:
                self.require(port.node in self.tables.outputs, "an output's rows are not delivered")
                for row in range(height):
                    self.expect_row(port.node, self.tables.outputs[port.node], row, "the caller")
        for index in self.keepers:
            self.expect_scratch(index)
        return self.made

    def extent(self, start: int, size: int) -> slice:
        piece, offset = divmod(start, self.spacing) if self.spacing else (0, start)
        inside = piece < len(self.pieces) and offset + size <= self.pieces[piece]
        free = inside and start >= self.first_free
        self.require(free or not size, "a buffer lies outside the arena's free space")
        return slice(start, start + size)

    def aligned_buffer(self, index: int, word: int) -> int:
        return self.aligned(index, self.buffer(index, word))

    def aligned(self, index: int, offset: int) -> int:
        """An offset that the layer uses. Within a piece, it counts from the start of that piece."""
        odd = (offset | self.spacing) % self.layers[index].alignment
        self.require(not odd, "a buffer is not aligned")
        return offset

    def tag(self, *owner: object) -> int:
        return self.tags.setdefault(owner, len(self.tags) + 1)

    def owned(self, extent: slice, tag: int) -> bool:
        return bool((self.owners[extent] == tag).all())

    def row_extent(self, index: int, ring: int, row: int) -> slice:
        size = self.graph.nodes[index].tensor.shape.row_bytes
        return self.extent(ring + row % self.field(index, layout.NODE_RING_ROWS) * size, size)

    def scratch_extent(self, index: int) -> slice:
        size = self.layers[index].scratch(self.field(index, layout.NODE_PASS_CHANNELS))
        return self.extent(self.aligned_buffer(index, layout.BUFFER_SCRATCH), size)

    def expect_scratch(self, index: int) -> None:
        kept = self.owned(self.scratch_extent(index), self.tag("scratch", index))
        self.require(kept, f"the scratch of {self.graph.nodes[index].name} is overwritten")

    def expect_row(self, index: int, ring: int, row: int, reader: str) -> slice:
        node = self.graph.nodes[index]
        extent, unit = self.row_extent(index, ring, row), row + self.units[index]
        unit -= node.tensor.shape.height  # a row that accumulates is whole after the last unit
        if not self.owned(extent, self.tag(index, unit, "whole")):
            when = "after it is overwritten" if unit < self.made[index] else "before it is made"
            raise UnsafePlan(f"{reader} reads row {row} of {node.name} {when}")
        return extent

    def move(self, direction: int, source: int, target: int, size: int) -> None:
        up = direction == layout.LONG_MOVE_UP
        sound = size and not (source | target | size) % 4 and not self.spacing
        self.require(sound and direction < layout.LONG_PART, "a move is malformed")
        self.require(up == (target > source), "a move overwrites what it has yet to copy")
        back = up * (size - 4)
        tags = self.owners[self.extent(source - back, size)].copy()
        self.owners[self.extent(target - back, size)] = np.where(
            (tags == self.tag("weights")) | (tags == self.tag("code")), 0, tags
        )

    def take_code(self, source: int, target: int, size: int) -> None:
        region, start = divmod(source, 1 << layout.REGION_SHIFT)
        self.require(size and not (source | target | size) % 4, "a code block is not aligned")
        self.require(any(x.code for x in self.layers), "viper kernels are given a code block")
        resident = region == layout.REGION_TABLES and source == target
        self.code_extent = slice(0, 0) if resident else self.extent(target, size)
        if resident:
            self.code = self.tables.data[start : start + size]
        elif region == layout.REGION_WEIGHTS:
            self.code = self.tables.weights[start : start + size]
        else:
            was_read = source == target and self.owned(self.code_extent, self.tag("weights"))
            self.require(was_read, "a code block has not been read")
            self.code = bytes(self.contents[self.code_extent])
        self.require(len(self.code) == size, "a code block passes the end of its section")
        self.owners[self.code_extent] = self.tag("code")

    def expect_code(self, index: int) -> None:
        """The block must stay whole, since an ESP32 may copy it again before any unit."""
        if routine := self.layers[index].code:
            found = self.code.startswith(routine, 4 * self.field(index, layout.NODE_KERNEL))
            self.require(
                found and self.owned(self.code_extent, self.tag("code")),
                f"{self.graph.nodes[index].name} runs without its code",
            )

    def call_hook(self, index: int, delivers: bool) -> None:
        if delivers:
            row, ring = self.delivered[index], self.buffer(index, layout.BUFFER_RING)
            self.expect_row(index, ring, row, "the callback")
            self.delivered[index] += 1
        else:
            self.called = index

    def read_weights(self, start: int, size: int) -> None:
        if not size:
            self.file_position = start
            return
        if self.file_position is None:
            raise UnsafePlan("a read comes before any seek")
        data = self.tables.weights[self.file_position : self.file_position + size]
        self.require(len(data) == size, "a read passes the end of the weights")
        extent = self.extent(start, size)
        self.expect_clear_of_errand([], [extent])
        self.file_position += size
        self.reads += 1
        self.owners[extent], self.contents[extent] = self.tag("weights"), data

    def expect_weights(self, index: int, channels: int, used: slice = slice(None)) -> slice:
        """`used` is the part of the pass's weights that a call needs. Returns where that lies."""
        layer = self.layers[index]
        if not layer.weights:
            return slice(0, 0)
        region, start = divmod(
            self.aligned_buffer(index, layout.BUFFER_WEIGHTS), 1 << layout.REGION_SHIFT
        )
        share = len(layer.weights)
        if channels < self.graph.nodes[index].tensor.shape.channels:
            share = channels // layer.block_channels * layer.block_bytes
        first = share * self.passes[index]
        left = len(layer.weights) - first
        span = range(left if left - layer.tail_bytes <= share else share)[used]
        start, first, size = start + span.start, first + span.start, len(span)
        problem = f"{self.graph.nodes[index].name} runs without its weights"
        if region != layout.REGION_WEIGHTS:
            self.require(region == layout.REGION_ARENA, problem)
            self.require(self.owned(self.extent(start, size), self.tag("weights")), problem)
        if (index, first, size, self.reads) not in self.weights_seen:
            self.weights_seen.add((index, first, size, self.reads))
            in_ram = memoryview(self.tables.weights)[: self.tables.held_bytes or None]
            store = in_ram if region == layout.REGION_WEIGHTS else self.contents
            self.require(
                bytes(store[start : start + size]) == layer.weights[first : first + size], problem
            )
        return slice(0, 0) if region else slice(start, start + size)

    def read_within(
        self, index: int, channels: int, parts: list[list[int]], busy: list[slice]
    ) -> None:
        """Makes the reads that lie between a unit's parts, while the second core is in `busy`."""
        layer, start = self.layers[index], 0
        for _, count, skipped, *pairing in parts:
            start += skipped
            size = -(-count // layer.block_channels) * layer.block_bytes
            weights = self.expect_weights(index, channels, slice(start, start + size))
            call = Footprint(index, [*busy, weights, self.code_extent], [])
            for action in pairing[1:]:
                offset, size = self.tables.weight_buffers[action >> layout.ACTION_SHIFT]
                self.expect_no_race(
                    index, call, Footprint(index, [], [slice(offset, offset + size)])
                )
                self.read_weights(offset, size)

    def check_parts(self, index: int, parts: list[list[int]]) -> None:
        layer, node = self.layers[index], self.graph.nodes[index]
        channels, problem = node.tensor.shape.channels, f"the parts of {node.name} miss a channel"
        per_pass = self.field(index, layout.NODE_PASS_CHANNELS)
        channels = min(per_pass, channels - per_pass * self.passes[index])
        self.require(layer.block_channels, problem)
        first = weights = covered = 0
        for skipped_channels, count, skipped_weights, *_ in parts:
            first, weights = first + skipped_channels, weights + skipped_weights
            blocks, odd = divmod(first, layer.block_channels)
            self.require((first, odd, weights) == (covered, 0, blocks * layer.block_bytes), problem)
            covered += count
        self.require(covered == channels, problem)

    def read_sources(self, index: int, unit: int, output: slice, one_call: bool) -> list[slice]:
        reads = []
        node, layer, spans = self.graph.nodes[index], self.layers[index], self.spans[index]
        for number, (source, span) in enumerate(zip(node.sources, spans, strict=True)):
            if source == self.frame and not self.tables.frame_rows:
                continue  # the caller's buffer
            base = (number - len(spans)) * layout.SOURCE_FIELDS + layout.SOURCE_RING
            ring = self.aligned(index, self.number(index, base))
            if self.graph.nodes[source].op.lies_in_state:
                self.expect_ring_in_state(source, ring, node.name)
                continue
            height = self.graph.nodes[source].tensor.shape.height
            for row in span.positions(unit):
                if not 0 <= row < height:
                    continue
                read = self.expect_row(source, ring, row, node.name)
                reads.append(read)
                if read.start < output.stop and output.start < read.stop:
                    keeps_behind = (
                        layer.overlap_gap is not None
                        and output.start + layer.overlap_gap <= read.start
                    )
                    self.require(
                        one_call and (keeps_behind or (layer.in_place and read == output)),
                        f"{node.name} reads row {row} of its source while it is overwritten",
                    )
        return reads

    def second_scratch(self, index: int, first: slice) -> slice:
        """Where the second core's scratch lies, for a node that may run there."""
        layer, name = self.layers[index], self.graph.nodes[index].name
        carries = layer.carries_scratch or index in self.state_starts
        stands_alone = layer.code and not (carries or layer.hook_units)
        self.require(self.tables.cores > 1 and stands_alone, f"{name} cannot run on two cores")
        size, gap = first.stop - first.start, 4 * self.field(index, layout.NODE_SECOND_SCRATCH)
        self.extent(first.start, gap + size)  # Both must lie in one piece.
        return self.extent(self.aligned(index, first.start + gap), size)

    def expect_no_race(self, index: int, first: Footprint, second: Footprint) -> None:
        self.require(not races(first, second), f"the cores race in {self.graph.nodes[index].name}")

    def start_errand(self, index: int | None) -> None:
        """It copies the call record of the unit before it, and changes that node's scratch."""
        if index is None or self.errand:
            raise UnsafePlan("an errand is out of place")
        node, layer = self.graph.nodes[index], self.layers[index]
        has_buffer = node.sources == (self.frame,) and not self.tables.frame_rows
        is_able = node.op.bursts(node.tensor) and layer.code and layer.carries_scratch
        is_due = self.tables.cores > 1 and self.made[index] < self.units[index]
        self.require(
            is_able and is_due and has_buffer and self.spans[index][0].taps == 1,
            f"{node.name} cannot have an errand",
        )
        scratch, gap = self.scratch_extent(index), 4 * self.field(index, layout.NODE_SECOND_SCRATCH)
        whole = self.extent(scratch.start, gap + layout.ERRAND_RECORD_BYTES)
        self.require(scratch.start + gap >= scratch.stop, "an errand's record lies in its scratch")
        self.owners[whole] = self.tag("scratch", index)
        weights = self.expect_weights(index, node.tensor.shape.channels)
        self.expect_code(index)
        self.errand = Footprint(index, [weights, self.code_extent], [whole])

    def expect_clear_of_errand(self, reads: list[slice], writes: list[slice]) -> None:
        if errand := self.errand:
            self.expect_no_race(errand.node, errand, Footprint(errand.node, reads, writes))

    def make_in_strip(self, entry: int, parts: list[list[int]]) -> None:
        """Each pass of a layer in strips goes on from the row where it left off."""
        index, done = self.strip_passes[entry]
        self.require(not parts, "a unit in a strip has parts")
        self.made[index], self.passes[index] = self.strip_rows[entry], done
        self.make_unit(index, [])
        self.strip_rows[entry] += 1

    def make_unit(self, index: int, parts: list[list[int]]) -> None:
        node, layer = self.graph.nodes[index], self.layers[index]
        unit, done = self.made[index], self.passes[index]
        self.require(unit < self.units[index], f"{node.name} makes a row too many")
        self.require(self.unfinished in (None, index), "two layers' passes are interleaved")
        self.require((self.called == index) == layer.hook_units, f"{node.name} misses its hook")
        self.called = None
        channels = self.field(index, layout.NODE_PASS_CHANNELS)
        is_last = (done + 1) * channels >= node.tensor.shape.channels
        output = slice(0, 0)
        if not node.op.lies_in_state:
            output = self.row_extent(index, self.aligned_buffer(index, layout.BUFFER_RING), unit)
        if index == self.frame:
            start, size = self.tables.frame_rows[unit % self.field(index, layout.NODE_RING_ROWS)]
            self.require(output == slice(start, start + size), "a frame's row misses its ring")
        if parts:
            self.check_parts(index, parts)
        if layer.keeps_scratch == "always" or (layer.keeps_scratch and unit):
            self.expect_scratch(index)
        scratch = self.scratch_extent(index)
        apart = scratch.stop <= output.start or output.stop <= scratch.start
        self.require(
            apart or scratch.start == scratch.stop,
            f"the scratch of {node.name} overlaps its output",
        )
        self.owners[scratch] = self.tag("scratch", index)
        if done:
            kept = self.owned(output, self.tag(index, unit, done - 1))
            self.require(kept, f"{node.name} loses an earlier pass")
        paired_parts = [len(part) > 3 for part in parts]
        second = slice(0, 0)
        if self.pair == [] or any(paired_parts):
            second = self.second_scratch(index, scratch)
            self.owners[second] = self.tag("scratch", index)
        reads = self.read_sources(index, unit, output, is_last and not done and not parts)
        self.expect_clear_of_errand(reads, [output, scratch, second])
        if layer.only_reads_scratch:
            self.require(second in (scratch, slice(0, 0)), f"{node.name} misses its scratch")
            reads.append(scratch)
            scratch = second = slice(0, 0)
        if any(paired_parts):
            # Parts write different channels of the row, and `check_parts` has seen to that.
            whole = all(not (a and b) for a, b in pairwise([*paired_parts, True]))
            self.require(whole, "a pair has no second call")
            reads.append(output)
            self.expect_no_race(
                index, Footprint(index, reads, [second]), Footprint(index, reads, [scratch])
            )
            if any(part[4:] for part in parts):
                self.read_within(index, channels, parts, [*reads, scratch, second])
        elif self.pair == []:
            self.expect_no_race(
                index, Footprint(index, [], [second]), Footprint(index, reads, [output])
            )
            self.pair = [Footprint(index, reads, [output, second])]
        elif self.pair:
            self.require(self.pair[0].node == index, "a pair mixes two layers")
            self.expect_no_race(index, self.pair[0], Footprint(index, reads, [output, scratch]))
            self.pair = None
        self.owners[output] = self.tag(index, unit, "whole" if is_last else done)
        self.expect_weights(index, channels)
        self.expect_code(index)
        self.made[index] += 1
        finished = self.made[index] == self.units[index]
        if finished and not is_last:
            self.made[index], self.passes[index] = 0, done + 1
        self.unfinished = index if not is_last or (done and not finished) else None
