"""Lets the second core start on a segment's rows while the first is still reading its weights.

It takes no more RAM. The reads are only put off, and each goes between the two calls of a pair.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..ir.layer import aligned
from .plan import Pair, Part, Read, Step
from .sharing import PAIR_CYCLES, cycles_of, halves, in_pairs
from .workload import Workload

_FIRST_SHARES = range(1, 12)  # in sixteenths of a layer's weights, which are read before it starts
_LEAST_SAVING = 10_000  # Each further read also takes heap, and the estimates are rough.
# An RP2 with RAM to spare copies straight from its flash, which the costs of a read leave out.
_SAVED_BY_COPYING = 1.7  # cycles for each byte


class _Round(NamedTuple):
    """The worker makes some blocks of channels. The first core reads, and then makes others."""

    workers: int
    size: int
    own: int


class _Way(NamedTuple):
    """One way to make a unit."""

    cycles: float  # with the reads that it leaves for later
    first_read: int
    rounds: list[_Round]


class LateReads:
    """Gathers the steps of one pass, and makes each read no earlier than pays."""

    def __init__(self, work: Workload, reads: Sequence[tuple[int, Read]]) -> None:
        self._work, costs = work, work.rules.costs
        self._costs = replace(costs, read_per_byte=costs.read_per_byte - _SAVED_BY_COPYING)
        self._reads = deque(reads)  # each with its node
        self._sizes = {node: len(read.data) for node, read in reads}
        self._steps: list[Step] = []
        self._serial_end = 0  # where the reads that nothing overlaps are gathered, to be one read
        self.saved_cycles = 0

    def _unread(self, last_node: int) -> int:
        return sum(len(read.data) for node, read in self._reads if node <= last_node)

    def _take(self, size: int) -> list[Step]:
        steps: list[Step] = []
        while size:
            node, (offset, data, *_) = self._reads.popleft()
            steps.append(Read(offset, data[:size]))
            if data[size:]:
                self._reads.appendleft((node, Read(offset + size, data[size:])))
            size -= len(data[:size])
        return steps

    def _read_now(self, size: int) -> None:
        reads = self._take(size)
        self._steps[self._serial_end : self._serial_end] = reads
        self._serial_end += len(reads)

    def finish_reads(self) -> None:
        self._read_now(self._unread(len(self._work.tasks)))

    def steps(self) -> list[Step]:
        self.finish_reads()
        return self._steps

    def add(self, steps: Sequence[Step], node: int, channels: int, units: int) -> None:
        """`steps` make so many units of the node, unless there is a quicker way with reads."""
        if self._reads:
            if self._carry(node, channels, units):
                return
            self._read_now(self._unread(node))
        self._steps += steps

    def _carry(self, node: int, channels: int, units: int) -> bool:
        work, layer = self._work, self._work.layers[node]
        if not (work.shared[node] and 0 < layer.block_channels < channels):
            return False
        if work.parts[node] and channels == work.tasks[node].shape.channels:
            return False  # Its calls would be too long.
        earlier, unread = self._unread(node - 1), self._unread(len(work.tasks))
        own, later = self._unread(node) - earlier, unread - self._unread(node)
        usual = self._costs.cycles_per_byte * (own + later) + self._beside(node, channels, units)
        ways = [self._way(node, channels, own, later)]
        left = own + later - ways[0].first_read - sum(each.size for each in ways[0].rounds)
        ways += [self._way(node, channels, 0, left) for _ in range(1, units)]
        cycles = sum(way.cycles for way in ways) - self._costs.cycles_per_byte * left * (units - 1)
        if usual - cycles < _LEAST_SAVING:
            return False
        self.saved_cycles += int(usual - cycles)
        self._read_now(earlier + ways[0].first_read)
        for way in ways:
            self._steps += self._in_rounds(node, channels, way.rounds)
        self._serial_end = len(self._steps)
        return True

    def _call(self, node: int, channels: float) -> float:
        task, layer = self._work.tasks[node], self._work.layers[node]
        return layer.cycles_per_pass / task.units + cycles_of(task, layer, channels)

    def _beside(self, node: int, channels: int, units: int = 1) -> float:
        """A pair that has no read: two units, or the halves of one."""
        return PAIR_CYCLES + self._call(node, channels * units / 2) if channels else 0

    def _way(self, node: int, channels: int, own: int, later: int) -> _Way:
        """`own` bytes of the node's weights are unread, and `later` bytes of other nodes'."""
        layer, per_byte = self._work.layers[node], self._costs.cycles_per_byte
        width, blocks = layer.block_channels, -(-channels // layer.block_channels)
        per_block = self._call(node, width) - self._call(node, 0)
        ways = [_Way(per_byte * (own + later) + self._beside(node, channels), own, [])]

        def unread_after(count: int) -> int:
            """The bytes that need not be read before so many blocks are made."""
            beyond = self._sizes.get(node, 0) - aligned(count * layer.block_bytes)
            return later + min(own, max(0, beyond)) * (count < blocks)

        firsts = {max(1, blocks * share // 16) for share in _FIRST_SHARES} if own else {blocks}
        for first in sorted(firsts):
            unread, made, rounds = unread_after(first), 0, list[_Round]()
            cycles = per_byte * (own + later - unread)
            while unread and blocks - made > 1:
                ready = max(n for n in range(made, blocks + 1) if unread <= unread_after(n)) - made
                left = blocks - made
                balanced = round((left + self._costs.read_cycles(unread) / per_block) / 2)
                if not (workers := min(ready, balanced, left - 1)):
                    break
                spare = (workers - 1) * per_block - self._costs.read_cycles(0)
                needed = unread - unread_after(made + workers + 1)
                size = min(unread, max(needed, int(spare / per_byte) & -4, 4))
                reading = self._costs.read_cycles(size) + self._costs.action
                count = max(1, int(workers - reading / per_block)) if size == unread else 1
                count = left - workers if left - workers - count < 2 else count
                count = count if unread - size <= unread_after(made + workers + count) else 1
                busy = max(workers * per_block, reading + count * per_block)
                cycles += PAIR_CYCLES + self._call(node, 0) + busy
                rounds.append(_Round(workers, size, count))
                unread, made = unread - size, made + workers + count
                if unread <= later:
                    rest = per_byte * unread + self._beside(node, (blocks - made) * width)
                    ways.append(_Way(cycles + rest, own + later - unread_after(first), [*rounds]))
        return min(ways)

    def _in_rounds(self, node: int, channels: int, rounds: list[_Round]) -> list[Step]:
        task, layer = self._work.tasks[node], self._work.layers[node]
        width = layer.block_channels
        counts = [width * count for each in rounds for count in (each.workers, each.own)]
        if (left := channels - sum(counts)) > 0:
            counts += [part.channels for part in halves(task, layer, left)] or [left]
        counts[-1] -= sum(counts) - channels
        parts = [
            Part(skipped, count, skipped // width * layer.block_bytes)
            for skipped, count in zip([0, *counts], counts, strict=False)
        ]
        steps: list[Step] = []
        waiting, is_paired = deque(rounds), False
        for step in in_pairs(task.node, parts):
            steps.append(step)
            if is_paired and isinstance(step, Part) and waiting:
                steps += self._take(waiting.popleft().size)
            is_paired = isinstance(step, Pair) or (is_paired and isinstance(step, int))
        return steps
