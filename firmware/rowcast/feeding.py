"""Runs a network on rows that are pushed as they arrive: of frames, or of an endless signal."""

from __future__ import annotations

import struct
import sys
from typing import Any

from . import layout
from .network import Error, _check_not_jpeg, _has_size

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
        self._head = bytearray(8)
        self._wanted: Any = None
        self._endless: Any = None
        for hook in network.hooks:
            if getattr(hook, "steady_row", None) is not None:
                self._endless = hook
        self._history: Any = None
        if self._endless:
            self._latest = bytearray(len(self._endless.rows[0]))
            self._take_hop = self._hop  # binding a method allocates
        if hasattr(network, "_hop_rows"):
            from .history import History  # here, since most networks need none

            self._history = History(network.frame_bytes, network._hop_rows * self.row_bytes)
        elif self._endless:
            self._find_state()

    def push(self, rows: Any) -> bool:
        """Takes whole rows, and runs all that they allow. True if they give new outputs.

        Pushing one row, in a buffer of bytes, allocates nothing.
        """
        size = self.row_bytes
        try:
            rows = _as_bytes(rows)
            one_row = _has_size(rows, size, self._head) and len(rows) == size
            rows = rows if one_row else memoryview(bytes(memoryview(rows)))
        except TypeError:
            raise Error("rows must be in a buffer, not %s" % type(rows).__name__)
        if one_row:
            return self._network._alone(Feeder._push_row, self, rows)  # type: ignore[no-any-return]
        if len(rows) % size:
            _check_not_jpeg(self._head)
            raise Error("push whole rows of %d bytes, not %d bytes" % (size, len(rows)))
        finished = False
        for start in range(0, len(rows), size):
            if finished and not self._endless:
                raise Error("those rows run past the frame's end: push each frame's on their own")
            finished |= self._network._alone(Feeder._push_row, self, rows[start : start + size])
        return finished

    def reset(self) -> None:
        """The next row is the first of a frame, or of a new signal."""
        self._network.abort()
        if self._history:
            self._history.clear()

    def readinto(self, row: Any) -> Any:
        """The network asks for a row. Answering with the stream itself makes it pause."""
        self._wanted = row
        return self

    def _push_row(self, row: Any) -> bool:
        network = self._network
        self._hopped = False
        try:
            if self._history:
                return self._history.add(row) and self._run_window()
            if network._driver is not self:
                self._begin(row)
            elif not network._owns_arena():
                raise Error("another network used the arena in mid-frame: push the frame again")
            self._wanted[_ALL] = row
            if not network._step(None):
                return self._hopped
        except BaseException:
            network.abort()
            raise
        network.abort()  # it gives up the claim
        network._finished = True
        return True

    def _begin(self, row: Any) -> None:
        network = self._network
        if self._endless:
            self._begin_signal(self)
        else:
            _check_not_jpeg(row)
            network._begin(self)
            # A signal never ends, so it makes no such claim: no other network could ever run.
            network._guard[layout.GUARD_CLAIM] = network._serial
        network._driver = self
        network._step(None)

    def _run_window(self) -> bool:
        self._begin_signal(self._history)
        self._network._unread = False  # a signal may happen to look like the start of a JPEG
        self._endless.y = self._history.window
        return bool(self._network._step(None))

    def _begin_signal(self, stream: Any) -> None:
        """The hook hands each row to this Feeder, and the latest stands for the whole output."""
        network = self._network
        self._on_row = network.on_row
        network.on_row = self._take_hop
        try:
            network._begin(stream)
        finally:
            network.on_row = self._on_row
        self._looping = False
        self._endless.page = self._latest
        self._endless.shape[1] = 1

    def _find_state(self) -> None:
        """The bytes that say where the sequencer is, besides the rings' slots."""
        header = struct.unpack_from("<4I", self._network._tables)
        self._places = list(range(4 * layout.CONTROL_POSITION, 4 * layout.CALL_INDEX))
        for node in range(header[layout.TABLES_NODES]):
            rows = header[layout.TABLES_COUNTERS] + node * layout.COUNTER_BYTES
            self._places += [rows, rows + 1]
        self._saved = bytearray(len(self._places))

    def _hop(self, index: int, y: int, row: Any) -> None:
        self._latest[_ALL] = row
        self._hopped = self._network._finished = True
        if not self._history:
            self._repeat(y)
        if self._on_row:
            self._on_row(index, y, row)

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
