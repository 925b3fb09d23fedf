"""Runs a network on rows that are pushed as they arrive: of frames, or of an endless signal."""

from __future__ import annotations

import struct
import sys
from typing import Any

from . import layout
from .network import Error, _has_size

if sys.implementation.name == "micropython":

    def _as_bytes(buffer: Any) -> Any:
        return buffer
else:
    from .shim import as_bytes as _as_bytes


class _Slices:
    """A board cannot call slice(), and `[:]` would allocate each time."""

    def __getitem__(self, index: Any) -> Any:
        return index


_ALL = _Slices()[:]


class Feeder:
    """`row_bytes` is the size of one row of the frame."""

    def __init__(self, network: Any) -> None:
        if hasattr(network, "warp"):
            raise Error("a warp takes no pushed rows: gather them in a buffer or a file for run()")
        if not network._frame_rows:
            raise Error("this plan needs a buffer: compile with --source stream to push rows")
        self.row_bytes = len(network._frame_rows[0])
        self._network = network
        self._wanted: Any = None
        self._endless: Any = None
        for hook in network.hooks:
            if getattr(hook, "steady_row", None) is not None:
                self._endless = hook
        if self._endless:
            self._find_state()

    def push(self, rows: Any) -> bool:
        """Takes whole rows, and runs all that they allow. True if they finish a frame.

        Pushing one row, in a buffer of bytes, allocates nothing.
        """
        size = self.row_bytes
        try:
            rows = _as_bytes(rows)
            one_row = _has_size(rows, size) and len(rows) == size
            rows = rows if one_row else memoryview(bytes(memoryview(rows)))
        except TypeError:
            raise Error("rows must be in a buffer, not %s" % type(rows).__name__)
        if one_row:
            return self._push_row(rows)
        if len(rows) % size:
            raise Error("push whole rows of %d bytes, not %d bytes" % (size, len(rows)))
        finished = False
        for start in range(0, len(rows), size):
            if finished:
                raise Error("those rows run past the frame's end: push each frame's on their own")
            finished = self._push_row(rows[start : start + size])
        return finished

    def reset(self) -> None:
        """The next row is the first of a frame, or of a new signal."""
        self._network.abort()

    def readinto(self, row: Any) -> Any:
        """The network asks for a row. Answering with the stream itself makes it pause."""
        self._wanted = row
        return self

    def _push_row(self, row: Any) -> bool:
        network = self._network
        if network._frame is not self:
            if self._endless and not network.on_row:
                raise Error("an endless signal's outputs go to net.on_row: set it first")
            network.start(self)
            if self._endless:
                self._looping = False
                self._endless.after = self._after
            network.step(None)
        elif not network._owns_arena():
            network.abort()
            raise Error("another network used the arena in mid-frame: push the frame again")
        self._wanted[_ALL] = row
        return bool(network.step(None))

    def _find_state(self) -> None:
        """The bytes that say where the sequencer is, besides the rings' slots."""
        header = struct.unpack_from("<4I", self._network._tables)
        self._places = list(range(4 * layout.CONTROL_POSITION, 4 * layout.CALL_INDEX))
        for node in range(header[layout.TABLES_NODES]):
            rows = header[layout.TABLES_COUNTERS] + node * layout.COUNTER_BYTES
            self._places += [rows, rows + 1]
        self._saved = bytearray(len(self._places))
        self._after = self._repeat  # binding a method allocates

    def _repeat(self, y: int) -> None:
        """From the steady row on, each hop is the same: so put the sequencer back after each."""
        arena = self._network._arena
        if y < self._endless.steady_row and not self._looping:
            return
        for index in range(len(self._saved)):
            if self._looping:
                arena[self._places[index]] = self._saved[index]
            else:
                self._saved[index] = arena[self._places[index]]
        self._looping = True
