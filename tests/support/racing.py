"""An emulator in which a race between the two calls of a pair would show."""

import struct

import numpy as np

from rowcast import layout
from rowcast_tools.emulator.engine import EmulatedEngine


class RacingEngine(EmulatedEngine):
    """Runs each pair's calls one after the other, and fails if both change the same byte.

    It also runs them in the opposite order to the sequence, so a call that needs the other's
    result, or spoils its source, gives a wrong answer.
    """

    def __init__(self, bundle, manifest):
        super().__init__(bundle, manifest, manifest["native"]["core"])
        self.pairs = 0
        counters = struct.unpack_from("<4I", bundle.section(layout.SECTION_TABLES))[-1]
        self._buffers = layout.ADDRESS_BYTES * manifest["hooks"][-1][1] + counters
        self._size = manifest["arena"]
        self._snapshots = []
        for name in ("fork", "join", "advance"):
            self._cpu.core.watch(self._program._entries[name], getattr(self, f"_at_{name}"))

    def _snapshot(self):
        """The sequencer's own state is left out. Calls may change only what lies above it."""
        data = self._cpu.read(self._arena_at, self._size)
        self._snapshots.append(np.frombuffer(data, np.uint8)[self._buffers :])

    def _at_fork(self):
        self._snapshots = []
        self._snapshot()

    def _at_join(self):
        self._snapshot()

    def _at_advance(self):
        if len(self._snapshots) == 2:
            self._snapshot()
            before, between, after = self._snapshots
            assert not ((before != between) & (between != after)).any(), "both calls wrote a byte"
            self.pairs += 1

    def advance(self, arena):
        action = super().advance(arena)
        self._at_advance()  # A slice may end with a pair.
        return action
