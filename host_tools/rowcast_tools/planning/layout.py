"""Turns chosen segments into offsets and steps."""

from __future__ import annotations

from collections.abc import Sequence

from ..ir.layer import aligned
from .plan import Call, Placement, Plan, Read, Segment, Stage, Step
from .schedule import Schedule
from .space import Block, Space
from .workload import MOST_PIECES, MOVE_CYCLES_PER_BYTE, Workload


class SmallPieces(Exception):
    """A row, a scratch or a window is longer than a piece, or the pieces are too many."""


def lay_out(work: Workload, segments: Sequence[Segment], method: str) -> Plan:
    top = max(segment.size for segment in segments)
    builder = _Builder(work, segments, method, top)
    # A page cannot be moved across pieces, so such an arena grows until none has to move.
    while builder.moved and work.rules.piece_bytes:
        top = aligned(top + top // 50 + 4)
        builder = _Builder(work, segments, method, top)
    return builder.plan()


class _Builder:
    def __init__(self, work: Workload, segments: Sequence[Segment], method: str, top: int) -> None:
        self.work, self.tasks, self.top = work, work.tasks, top
        self.space = Space(work.base, top)
        self.placements: dict[int, Placement] = {}
        self.steps: list[Step] = []
        self.stages: list[Stage] = []
        self.whole = [(0, work.base)]  # extents that must not be split between pieces
        self.moved = 0
        self.longest_call = (0, 0)
        for segment in segments:
            self.space.release(segment.start)
            self.add(segment, work.route.schedule(segment.stop, method))

    def add(self, segment: Segment, schedule: Schedule) -> None:
        work, tasks, last = self.work, self.tasks, segment.stop - 1
        nodes = range(segment.start, segment.stop)
        loads = self.loads(segment)
        scratches = {node: work.shared_scratch(node) for node in nodes}
        pool = max(
            work.pool_need(node, source, schedule.fleeting)
            for node in nodes
            for source in (None, *self.fleeting_sources(node, segment, schedule))
        )
        if segment.pass_channels:
            pool = scratches[last] = work.layers[last].scratch(segment.pass_channels)
        blocks = {
            ("weights", -1): Block(sum(aligned(len(data)) for data in loads[0]), -1),
            ("pool", -1): Block(pool, -1),
        }
        for node in nodes:
            task = tasks[node]
            blocks["scratch", node] = Block(work.own_scratch(node), -1)
            if node not in schedule.fleeting and not task.external:
                size = aligned(schedule.ring_rows[node] * task.shape.row_bytes)
                until = task.last_reader if task.last_reader > last else -1
                blocks["ring", node] = Block(size, until)
        inherited = set(self.space.pages)
        at = self.place(segment, blocks)
        rings = {node: offset for node, (offset, _) in self.space.pages.items()}
        rings |= {node: offset for (kind, node), offset in at.items() if kind == "ring"}
        pool_end = at["pool", -1] + pool
        high = self.share_pool(segment, schedule, rings, at["pool", -1], pool_end)

        window = at["weights", -1]
        for node in nodes:
            task = tasks[node]
            own = at["scratch", node] if work.own_scratch(node) else None
            scratch = work.states.get(node, own or pool_end - high[node] - scratches[node])
            self.placements[task.node] = Placement(
                rings.get(node, 0),
                task.shape.height if task.external else schedule.ring_rows[node],
                window,
                scratch,
                segment.pass_channels or task.shape.channels,
                tuple(rings.get(source, 0) for source in task.sources),
            )
            window += work.resident[node]
            call = work.call_cycles(node, segment.pass_channels)
            self.longest_call = max(self.longest_call, (call, task.node))
            if work.rules.piece_bytes and not task.external:
                size, rows = task.shape.row_bytes, range(schedule.ring_rows[node])
                self.whole += [(rings[node] + row * size, size) for row in rows]
                self.whole.append((scratch, scratches[node] or work.scratch[node]))
        self.add_steps(segment, schedule, loads, at["weights", -1])
        extents = [("control", -1, 0, work.base)]
        extents += [("page", tasks[n].node, rings[n], tasks[n].page_bytes) for n in inherited]
        for (kind, node), (size, until) in blocks.items():
            if size:
                name = kind if kind != "ring" else "page" if until > last else "band"
                extents.append((name, tasks[node].node if node >= 0 else -1, at[kind, node], size))
        self.stages.append(Stage(segment, [tasks[node].node for node in nodes], sorted(extents)))

    def fleeting_sources(self, node: int, segment: Segment, schedule: Schedule) -> list[int]:
        sources = self.tasks[node].wanted
        return [each for each in sources if each >= segment.start and each in schedule.fleeting]

    def place(
        self, segment: Segment, blocks: dict[tuple[str, int], Block]
    ) -> dict[tuple[str, int], int]:
        page, pool = ("ring", segment.stop - 1), ("pool", -1)
        free = {key: block for key, block in blocks.items() if block.size}
        if segment.over >= 0:
            del free[page]
        elif segment.tail:
            size = free[page].size + free.pop(pool).size - segment.tail
            free[page] = free[page]._replace(size=size)
        while (offsets := self.space.fit([*free.values()], segment.over, segment.lead)) is None:
            moves = self.space.compact(segment.over, segment.lead)
            assert moves, "a segment is larger than its size"
            self.steps += moves
            self.moved += sum(move.size for move in moves)
        at = dict.fromkeys(blocks, self.work.base) | dict(zip(free, offsets, strict=True))
        if segment.over >= 0:
            at[page] = self.space.pages[segment.over][0] - segment.lead
        elif segment.tail:
            at[pool] = at[page] + blocks[page].size - segment.tail
        for key, block in blocks.items():
            if block.until >= segment.stop:
                self.space.pages[key[1]] = (at[key], block)
        return at

    def share_pool(
        self, segment: Segment, schedule: Schedule, rings: dict[int, int], low: int, end: int
    ) -> dict[int, int]:
        """A unit's fleeting source and result take opposite ends of the pool, unless they are one.

        Returns the bytes that each node's units use at the high end.
        """
        high = dict.fromkeys(range(segment.start, segment.stop), 0)
        is_high: dict[int, bool] = {}
        for node in reversed(high):
            if node in schedule.fleeting:
                reader, size = (
                    self.tasks[node].readers[0],
                    aligned(self.tasks[node].shape.row_bytes),
                )
                same = self.work.in_place(node, reader)
                is_high[node] = is_high[reader] == same if reader in is_high else True
                rings[node] = end - size if is_high[node] else low
                if is_high[node]:
                    high[node], high[reader] = size, max(high[reader], size)
        return high

    def loads(self, segment: Segment) -> list[list[bytes]]:
        """What is read from the file before each of the segment's passes."""
        layers = self.work.layers[segment.start : segment.stop]
        if segment.pass_channels:
            return [[data] for data in layers[0].pass_weights(segment.pass_channels)]
        return [[] if self.work.rules.mapped else [layer.padded_weights for layer in layers]]

    def add_steps(
        self, segment: Segment, schedule: Schedule, loads: list[list[bytes]], window: int
    ) -> None:
        unit: dict[int, list[Step]] = {}
        for node in range(segment.start, segment.stop):
            task = self.tasks[node]
            unit[node] = [Call(task.node)] * self.work.layers[node].hook_units
            unit[node].append(task.node)
            unit[node] += [] if segment.pass_channels else self.work.parts[node]
        units: list[Step] = []
        made = dict.fromkeys(unit, 0)
        for node in schedule.order[schedule.order >= segment.start].tolist():
            task = self.tasks[node]
            units += unit[node]
            made[node] += 1
            if task.delivers and made[node] > task.units - task.shape.height:
                units.append(Call(task.node, delivers=True))
        for load in loads:
            offset = window
            for data in filter(None, load):
                self.steps.append(Read(offset, data))
                self.whole.append((offset, len(data)))
                offset += len(data)
            self.steps += units

    def pieces(self) -> tuple[int, tuple[int, ...]]:
        """Their spacing and their sizes. A piece holds all of whatever starts in it."""
        largest = self.work.rules.piece_bytes
        if not largest or self.top <= largest:
            return 0, (self.top,)
        longest = max(size for _, size in self.whole)
        spacing = (largest - longest) & -4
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
        last = self.stages[-1].segment
        cycles = sum(stage.segment.cycles for stage in self.stages)
        tied = (s.segment for s in self.stages if s.segment.over >= 0 or s.segment.tail)
        foreseen = sum(self.tasks[segment.stop - 1].page_bytes for segment in tied)
        cycles += MOVE_CYCLES_PER_BYTE * (self.moved - foreseen)
        return Plan(
            self.work.rules,
            tuple(self.stages),
            tuple(placement for _, placement in sorted(self.placements.items())),
            tuple(self.steps),
            {self.tasks[node].node: offset for node, (offset, _) in self.space.pages.items()},
            self.work.counters,
            self.top,
            *self.pieces(),
            cycles,
            min(cycles, cycles - last.cycles + last.latency),
            self.longest_call,
        )
