"""Times the layers that skip zeros as if they found none, without running a second frame."""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from rowcast import layout

from .processor import Processor


class _Kind(NamedTuple):
    """With no zeros, calls that agree in these take the same time, but for what they clamp."""

    node: int
    channels: int
    has_rows: tuple[bool, ...]  # false for each row of the window that is padding


class _Sample(NamedTuple):
    routine: int
    record: int
    rows: tuple[int, ...]
    memory: list[tuple[int, bytes]]


class WorstCase:
    """For each such node, `skipping` has the count and the size of the rows that a unit reads."""

    def __init__(self, cpu: Processor, skipping: Mapping[int, tuple[int, int]]) -> None:
        self._cpu, self._skipping = cpu, skipping
        self._counts = Counter[_Kind]()
        self._samples: dict[_Kind, _Sample] = {}

    def note(self, routine: int, record: int) -> None:
        """Counts a call that is about to be made, and keeps the first of each kind."""
        words = self._words(record, 0, layout.CALL_ROWS)
        if (node := words[layout.CALL_INDEX]) in self._skipping:
            rows = self._words(record, layout.CALL_ROWS, 2 * self._skipping[node][0])[::2]
            kind = _Kind(node, words[layout.CALL_CHANNELS], tuple(map(bool, rows)))
            self._counts[kind] += 1
            if kind not in self._samples:
                self._samples[kind] = _Sample(routine, record, rows, self._cpu.snapshot())

    def _words(self, record: int, first: int, count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}I", self._cpu.read(record + 4 * first, 4 * count))

    def cycles(self) -> Counter[int]:
        """By node. It makes those calls again with ones for zeros, which spoils the arena."""
        cpu, cycles = self._cpu, Counter[int]()
        cpu.core.on_block.clear()
        for kind, (routine, record, rows, memory) in self._samples.items():
            for part in memory:
                cpu.write(*part)
            for row in filter(None, rows):
                cpu.write(row, cpu.read(row, self._skipping[kind.node][1]).replace(b"\0", b"\1"))
            before = cpu.core.cycles
            cpu.call(routine | cpu.core.code_bit, record)
            cycles[kind.node] += (cpu.core.cycles - before) * self._counts[kind]
        return cycles
