"""Runs a network on rows that are pushed as they arrive: of frames, or of an endless signal."""

from __future__ import annotations

import sys
from typing import Any

from .hooks import WHOLE
from .network import Error, check_not_jpeg, has_size, module

if sys.implementation.name == "micropython":

    def _as_bytes(buffer: Any) -> Any:
        return buffer
else:
    from .shim import as_bytes as _as_bytes


class Feeder:
    """`row_bytes` is the size of one row of the frame."""

    def __init__(self, network: Any) -> None:
        if network.frame_hook:
            raise Error("a warp or a JPEG takes no pushed rows: give run() a buffer or a stream")
        if not network.frame_rows:
            raise Error("this plan needs a buffer: compile with --source stream to push rows")
        self.row_bytes = len(network.frame_rows[0])
        self._network = network
        self._head = bytearray(8)
        self._wanted: Any = None
        self._endless: Any = None
        for hook in network.hooks:
            if getattr(hook, "steady_row", None) is not None:
                self._endless = hook
        self._history: Any = None
        if self._endless:
            self._latest = bytearray(self._endless.row_bytes)
            self._take_hop = self._hop  # binding a method allocates
        if hasattr(network, "hop_rows"):
            hop_bytes = network.hop_rows * self.row_bytes
            self._history = module("history").History(network.frame_bytes, hop_bytes)
            self._endless.reset = self._history.clear  # The network's reset() then clears it too.
        elif self._endless:
            self._bookmark = module("bookmarks").Bookmark(network)

    def push(self, rows: Any) -> bool:
        """Takes whole rows, and runs all that they allow. True if they give new outputs.

        Pushing one row, in a buffer of bytes, allocates nothing.
        """
        size = self.row_bytes
        try:
            rows = _as_bytes(rows)
            one_row = has_size(rows, size, self._head) and len(rows) == size
            rows = rows if one_row else memoryview(bytes(memoryview(rows)))
        except TypeError:
            raise Error("rows must be in a buffer, not %s" % type(rows).__name__)
        if one_row:
            return self._network.alone(Feeder._push_row, self, rows)  # type: ignore[no-any-return]
        if len(rows) % size:
            check_not_jpeg(self._head)
            raise Error("push whole rows of %d bytes, not %d bytes" % (size, len(rows)))
        finished = False
        for start in range(0, len(rows), size):
            if finished and not self._endless:
                raise Error("those rows run past the frame's end: push each frame's on their own")
            finished |= self._network.alone(Feeder._push_row, self, rows[start : start + size])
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
            if network.driver is not self:
                self._begin(row)
            elif not network.owns_arena():
                raise Error("another network used the arena in mid-frame: push the frame again")
            self._wanted[WHOLE] = row
            return network.resume(None, True) or self._hopped
        except BaseException:
            network.abort()
            raise

    def _begin(self, row: Any) -> None:
        network = self._network
        if self._endless:
            self._begin_signal(self, 0)
        else:
            check_not_jpeg(row)
            network.begin(self)
        # A signal never ends, so if it claimed the arena no other network could ever run.
        network.claim(self, not self._endless)
        network.resume(None)

    def _run_window(self) -> bool:
        self._begin_signal(self._history, self._history.window)
        self._network.unread = False  # A signal may happen to look like the start of a JPEG.
        return bool(self._network.resume(None))

    def _begin_signal(self, stream: Any, y: int) -> None:
        """The hook hands each row to this Feeder, and the latest stands for the whole output."""
        network = self._network
        self._on_row = network.on_row
        network.on_row = self._take_hop
        try:
            network.begin(stream)
        finally:
            network.on_row = self._on_row
        self._looping = False
        self._endless.follow_signal(self._latest, y)

    def _hop(self, index: int, y: int, row: Any) -> None:
        self._latest[WHOLE] = row
        self._hopped = self._network.finished = True
        if not self._history:
            self._repeat(y)
        if self._on_row:
            self._on_row(index, y, row)

    def _repeat(self, y: int) -> None:
        """From the steady row on, every hop is the same, so the sequencer goes back after each."""
        if self._looping:
            self._bookmark.go_back()
        elif y >= self._endless.steady_row:
            self._bookmark.mark()
            self._looping = True
