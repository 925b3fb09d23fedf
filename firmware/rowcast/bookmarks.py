"""Takes the sequencer back to an earlier place in its table, for a signal that never ends.

It is a part of the sequencer. It is bytecode so that it also serves a bundle's own native code.
"""

from __future__ import annotations

import struct
from typing import Any

from . import layout


class Bookmark:
    """It holds the sequencer's position and row counts, but not the rings' slots, which go on."""

    def __init__(self, network: Any) -> None:
        self._arena = network.arena
        header = struct.unpack_from("<4I", network.tables)
        self._places = list(range(4 * layout.CONTROL_POSITION, 4 * layout.CONTROL_WORDS))
        for node in range(header[layout.TABLES_NODES]):
            rows = header[layout.TABLES_COUNTERS] + node * layout.COUNTER_BYTES
            self._places += [rows, rows + 1]
        self._saved = bytearray(len(self._places))

    def mark(self) -> None:
        for index in range(len(self._saved)):
            self._saved[index] = self._arena[self._places[index]]

    def go_back(self) -> None:
        for index in range(len(self._saved)):
            self._arena[self._places[index]] = self._saved[index]
