"""Turns chosen segments into offsets and steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from ..ir.layer import aligned, padded
from .overlapping import LateReads
from .plan import (
    WORTH_A_SEEK,
    Call,
    CodeBlock,
    Errand,
    Extent,
    LongestCall,
    Pair,
    PlacedSegment,
    Placement,
    Plan,
    Read,
    Segment,
    StandIn,
    Step,
)
from .schedule import Schedule
from .sharing import halves, in_pairs
from .space import Block, Space
from .strips import stand_ins_of, strips_of
from .workload import MOST_PIECES, MOVE_CYCLES_PER_BYTE, Workload


class SmallPieces(Exception):
    """A row, a scratch or a layer's weights do not fit in a piece, or the pieces are too many."""


def lay_out(work: Workload, segments: Sequence[Segment], method: str) -> Plan:
    if stand_ins := sum(len(stand_ins_of(work, segment)) for segment in segments):
        # Their counters take room in every segment.
        before, work = (
            work.base,
            Workload(work.route, work.graph_layers, work.resident_code, stand_ins),
        )
        segments = [each._replace(size=each.size + work.base - before) for each in segments]
    top = max(segment.size for segment in segments)
    builder = _Builder(work, segments, method, top)
    # A page cannot be moved across pieces, so such an arena grows until none has to move.
    while builder.moved and work.rules.piece_bytes:
        top = work.aligned(top + top // 50 + 4)
        builder = _Builder(work, segments, method, top)
    return builder.plan()


class _Builder:
    """Lays out one segment after another, in an arena whose offsets end at `top`."""

    def __init__(self, work: Workload, segments: Sequence[Segment], method: str, top: int) -> None:
        self.work, self.tasks, self.top = work, work.tasks, top
        self.space = Space(work.base, top)
        self.placements: dict[int, Placement] = {}
        self.steps: list[Step] = []
        self.segments: list[PlacedSegment] = []
        self.stand_ins: list[StandIn] = []
        self.whole = [(0, work.base)]  # extents that must not be split between pieces
        self.moved = self.overlapped = 0
        self.copies = Counter(x.weights for x in work.layers if len(x.weights) >= WORTH_A_SEEK)
        self.longest_call = LongestCall(0, 0)
        resident, self.routines = work.code_block(range(len(self.tasks) * work.resident_code))
        self.steps += [CodeBlock(None, resident)] if resident else []
        for segment in segments:
            self.space.release(segment.start)
            self.add(segment, work.route.schedule(segment.stop, method))

    def add(self, segment: Segment, schedule: Schedule) -> None:
        work, tasks, last = self.work, self.tasks, segment.stop - 1
        nodes = range(segment.start, segment.stop)
        loads, code = self.loads(segment), b""
        if not work.resident_code:
            code, self.routines = work.code_block(nodes)
        scratches = {node: work.shared_scratch(node) for node in nodes}
        pool = max(
            work.pool_need(node, source, schedule.transient)
            for node in nodes
            for source in (None, *self.transient_sources(node, segment, schedule))
        )
        if segment.pass_channels:
            pool = scratches[last] = work.scratch_for(last, segment.pass_channels)
        weights = max(sum(work.aligned(len(data)) for data in load.values()) for load in loads)
        blocks = {
            # The code lies just below the weights, so that one read brings both.
            ("weights", -1): Block(len(code) + weights, -1),
            ("pool", -1): Block(pool, -1),
        }
        for node in nodes:
            task = tasks[node]
            blocks["scratch", node] = Block(work.own_scratch(node), -1)
            if node not in schedule.transient and task.in_arena:
                size = work.row_bytes(node, schedule.ring_rows[node])
                until = task.last_reader if task.last_reader > last else -1
                blocks["ring", node] = Block(size, until)
        inherited = set(self.space.pages)
        at = self.place(segment, blocks)
        rings = {node: offset for node, (offset, _) in self.space.pages.items()}
        rings |= {node: offset for (kind, node), offset in at.items() if kind == "ring"}
        pool_end = at["pool", -1] + pool
        high = self.share_pool(segment, schedule, rings, at["pool", -1], pool_end)

        weight_buffer = at["weights", -1] + len(code)
        for node in nodes:
            task = tasks[node]
            own = at["scratch", node] if work.own_scratch(node) else None
            scratch = work.states.get(node, own or pool_end - high[node] - scratches[node])
            self.placements[task.node] = Placement(
                rings.get(node, 0),
                schedule.ring_rows[node] if task.in_arena else task.shape.height,
                weight_buffer,
                scratch,
                segment.pass_channels or task.shape.channels,
                tuple(rings.get(source, 0) for source in task.sources),
                self.routines[node],
            )
            weight_buffer += work.weights[node]
            call = work.call_cycles(node, segment.pass_channels)
            self.longest_call = max(self.longest_call, LongestCall(call, task.node))
            if work.rules.piece_bytes and task.in_arena:
                size, rows = task.shape.row_bytes, range(schedule.ring_rows[node])
                self.whole += [(rings[node] + row * size, size) for row in rows]
                self.whole.append((scratch, scratches[node] or work.scratch[node]))
        self.add_steps(segment, schedule, CodeBlock(at["weights", -1], code), loads)
        extents = [Extent("control", -1, 0, work.base)]
        if code:
            extents.append(Extent("code", -1, at["weights", -1], len(code)))
            at["weights", -1] += len(code)
            blocks["weights", -1] = Block(blocks["weights", -1].size - len(code), -1)
        extents += [Extent("page", tasks[n].node, rings[n], tasks[n].page_bytes) for n in inherited]
        for (kind, node), (size, until) in blocks.items():
            if size:
                name = kind if kind != "ring" else "page" if until > last else "band"
                owner = tasks[node].node if node >= 0 else -1
                extents.append(Extent(name, owner, at[kind, node], size))
        self.segments.append(
            PlacedSegment(segment, [tasks[node].node for node in nodes], sorted(extents))
        )

    def transient_sources(self, node: int, segment: Segment, schedule: Schedule) -> list[int]:
        sources = self.tasks[node].wanted
        return [each for each in sources if each >= segment.start and each in schedule.transient]

    def place(
        self, segment: Segment, blocks: dict[tuple[str, int], Block]
    ) -> dict[tuple[str, int], int]:
        """Finds each block an offset, moving older pages if the gaps between them do not suit."""
        page, pool = ("ring", segment.stop - 1), ("pool", -1)
        free = {key: block for key, block in blocks.items() if block.size}
        if segment.overwrites >= 0:
            del free[page]
        elif segment.borrowed:
            size = free[page].size + free.pop(pool).size - segment.borrowed
            free[page] = free[page]._replace(size=size)
        overwritten = segment.overwrites, segment.head_start
        while (offsets := self.space.fit([*free.values()], *overwritten)) is None:
            moves = self.space.compact(*overwritten)
            assert moves, "a segment is larger than its size"
            self.steps += moves
            self.moved += sum(move.size for move in moves)
        at = dict.fromkeys(blocks, self.work.base) | dict(zip(free, offsets, strict=True))
        if segment.overwrites >= 0:
            at[page] = self.space.pages[segment.overwrites][0] - segment.head_start
        elif segment.borrowed:
            at[pool] = at[page] + blocks[page].size - segment.borrowed
        for key, block in blocks.items():
            if block.until >= segment.stop:
                self.space.pages[key[1]] = (at[key], block)
        return at

    def share_pool(
        self, segment: Segment, schedule: Schedule, rings: dict[int, int], low: int, end: int
    ) -> dict[int, int]:
        """Gives each transient row its place in the pool, by adding it to `rings`.

        A unit's source and result take opposite ends, unless it works in place.
        Returns the bytes that each node's units use at the high end.
        """
        high = dict.fromkeys(range(segment.start, segment.stop), 0)
        is_high: dict[int, bool] = {}
        for node in reversed(high):
            if node in schedule.transient:
                reader, size = self.tasks[node].readers[0], self.work.row_bytes(node)
                same = self.work.in_place(node, reader)
                is_high[node] = is_high[reader] == same if reader in is_high else True
                rings[node] = end - size if is_high[node] else low
                if is_high[node]:
                    high[node], high[reader] = size, max(high[reader], size)
        return high

    def loads(self, segment: Segment) -> list[dict[int, bytes]]:
        """What is read from the file for each node, in each of the segment's passes."""
        layers, first, rules = self.work.layers, segment.start, self.work.rules
        if segment.pass_channels:
            return [{first: data} for data in layers[first].pass_weights(segment.pass_channels)]
        read = (node for node in range(first, segment.stop) if self.work.weights[node])
        return [{node: padded(layers[node].weights, rules.alignment) for node in read}]

    def add_steps(
        self, segment: Segment, schedule: Schedule, code: CodeBlock, loads: list[dict[int, bytes]]
    ) -> None:
        assert code.offset is not None
        self.whole.append((code.offset, len(code.data)))
        if code.data and not self.work.rules.mapped:
            self.steps.append(Read(code.offset, code.data, is_code=True))
        if segment.strip_rows:
            self.add_strips(segment, code, [load[segment.start] for load in loads])
            return
        for number, load in enumerate(loads):
            offset, reads = code.offset + len(code.data), []
            for node, data in load.items():
                reads.append((node, Read(offset, data)))
                self.whole.append((offset, len(data)))
                offset += len(data)
            late = LateReads(self.work, reads)
            # Tiles share their weights in the file, so all must read them in the same pieces.
            is_tile = any(self.copies[self.work.layers[node].weights] > 1 for node in load)
            if is_tile or not self.work.rules.pairs_rows:
                late.finish_reads()
            self.add_units(late, segment, schedule, number)
            steps = late.steps()
            if code.data and not number:
                steps.insert(sum(1 for _ in takewhile(lambda x: isinstance(x, Read), steps)), code)
            self.steps += steps
            self.overlapped += late.saved_cycles

    def add_strips(self, segment: Segment, code: CodeBlock, passes: list[bytes]) -> None:
        assert code.offset is not None
        task, first = self.tasks[segment.start], len(self.tasks) + len(self.stand_ins)
        self.stand_ins += stand_ins_of(self.work, segment)
        nodes = [task.node, *range(first, first + len(passes) - 1)]
        for strip in strips_of(task.units, segment.strip_rows):
            for node, data in zip(nodes, passes, strict=True):
                self.steps.append(Read(code.offset + len(code.data), data, is_repeat=strip[0] > 0))
                if code.data and not strip[0] and node == task.node:
                    self.steps.append(code)
                self.steps += [node] * len(strip)

    def add_units(
        self, late: LateReads, segment: Segment, schedule: Schedule, pass_number: int
    ) -> None:
        """The steps that make one pass's rows."""
        work, channels = self.work, {}
        alone: dict[int, list[Step]] = {}  # for a unit that has no other row to run beside
        paired = set()
        for node in range(segment.start, segment.stop):
            task, layer = self.tasks[node], work.layers[node]
            parts = [] if segment.pass_channels else work.parts[node]
            alone[node] = [*[Call(task.node)] * layer.hook_units, task.node, *parts]
            left = task.shape.channels - pass_number * segment.pass_channels
            channels[node] = min(left, segment.pass_channels or left)
            if work.shared[node]:
                if task.batch > 1 and not parts:
                    paired.add(node)
                parts = parts or halves(task, layer, channels[node])
                alone[node] = in_pairs(task.node, parts) or alone[node]
        made = dict.fromkeys(alone, 0)
        nodes = schedule.order[schedule.order >= segment.start].tolist()
        order, errand = enumerate(nodes, 1), -1
        for done, node in order:
            task, count, steps = self.tasks[node], 1, alone[node]
            if node in paired and made[node] + 1 < task.units:
                count, steps = 2, [Pair(), task.node, self.tasks[next(order)[1]].node]
            if node == errand:
                steps, errand = [Errand.WAIT, *steps], -1
            if task.has_errands and made[node] + 1 < task.units and nodes[done] != node:
                steps, errand = [*steps, Errand.START], node
            late.add(steps, node, channels[node], count)
            made[node] += count
            if task.delivers and made[node] > task.units - task.shape.height:
                late.add([Call(task.node, delivers=True)] * count, node, 0, 0)

    def pieces(self) -> tuple[int, tuple[int, ...]]:
        """Their spacing and their sizes. A piece holds all of whatever starts in it."""
        largest = self.work.rules.piece_bytes
        if not largest or self.top <= largest:
            return 0, (self.top,)
        longest = max(size for _, size in self.whole)
        spacing = (largest - longest) & -self.work.rules.alignment
        if spacing < self.work.base or self.top > spacing * MOST_PIECES:
            raise SmallPieces
        sizes = [4] * -(-self.top // spacing)
        for offset, size in set(self.whole):
            if size:
                piece, start = divmod(offset, spacing)
                sizes[piece] = max(sizes[piece], aligned(start + size))
        return spacing, tuple(sizes)

    def plan(self) -> Plan:
        self.space.release(len(self.tasks))
        last = self.segments[-1].segment
        cycles = sum(each.segment.cycles for each in self.segments)
        # The cycles of these segments already allow for one move of their page.
        tied = (s.segment for s in self.segments if s.segment.overwrites >= 0 or s.segment.borrowed)
        foreseen = sum(self.tasks[segment.stop - 1].page_bytes for segment in tied)
        cycles += MOVE_CYCLES_PER_BYTE * (self.moved - foreseen) - self.overlapped
        return Plan(
            self.work.rules,
            tuple(self.segments),
            tuple(placement for _, placement in sorted(self.placements.items())),
            tuple(self.steps),
            {self.tasks[node].node: offset for node, (offset, _) in self.space.pages.items()},
            self.work.counters,
            self.top,
            *self.pieces(),
            cycles,
            min(cycles, cycles - last.cycles + last.latency),
            self.longest_call,
            tuple(self.stand_ins),
        )
