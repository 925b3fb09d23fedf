"""`net.warp`, in a bundle compiled with --warp: aims the view, and holds the frame for it."""

from __future__ import annotations

import struct
from typing import Any

from . import layout
from .aiming import Aimed
from .network import Error, check_not_jpeg
from .warp_store import Cache, copy, spread


class Hook(Aimed):
    """It takes over the frame, since the network may read any part of it at any time."""

    _offset: int | None = None
    _unmeasurable: Any = None  # the latest file whose seek() takes only a position

    def __init__(
        self, network: Any, manifest: Any, view: Any, node: int, offset: int, size: int, /
    ) -> None:
        self.network = network
        self._state = view(offset, size)
        self.plan = plan = manifest["warp"]
        self.upper_rows = plan["upper_rows"]
        self._row_bytes = plan["width"] * plan["pixel_bytes"]
        self.store_bytes = (plan["height"] - self.upper_rows) * self._row_bytes
        self._upper = self._state[plan["upper_at"] :][: self.upper_rows * self._row_bytes]
        self._row = self._state[plan["row_at"] : plan["upper_at"]][: self._row_bytes]
        self._cache = Cache(network, self._state, plan)
        self._store = self._frame = None
        self._loaded = self._spent = False
        self._head = bytearray(28)
        self._kernel_head = self._state[plan["head_at"] :]
        self.aim(plan["view"], plan["words"])
        network.warp = self
        network.view = self._view
        self._lent = network.lent

    @property
    def offset(self) -> int:
        """Where a frame starts in a file that is given to run()."""
        return self._offset or 0

    @offset.setter
    def offset(self, offset: int) -> None:
        self._offset = offset

    @property
    def reads(self) -> int:
        """The lines of pixels read from a file or stream since the latest run began."""
        return self._cache.reads

    def aim(self, view: Any, words: Any, /) -> None:
        self._view = view
        self._words = words
        struct.pack_into("<6i", self._head, 0, *words)

    def use_store(self, store: Any) -> None:
        """Where a stream's lower rows go: `store_bytes` of bytearray, or a file open for both."""
        lent = self._lent
        if store is not None and not hasattr(store, "seek"):
            lent += ((store, len(store)),)
            store = memoryview(store)[: self.store_bytes]
            if len(store) < self.store_bytes or len(bytes(store[:1])) > 1:
                raise Error("the store must be a bytearray of %d bytes" % self.store_bytes)
        self.network.lent = lent
        self._store = store
        self._frame = None

    def accept(self, frame: Any) -> Any:
        if frame is not self:
            self._loaded = self._spent = False
        else:
            frame = self._frame
            if frame is None:
                raise Error("there is no frame to run again: call run() with one")
        self._frame = None
        buffer = frame
        if not hasattr(frame, "readinto"):
            self.network.check_frame(frame)
        else:
            # The sequencer is to read no stream, so it gets a buffer even if the kernel needs none.
            buffer = self._store if isinstance(self._store, memoryview) else self._head
        self._frame = frame
        return buffer

    def prepare(self, kept: bool) -> None:
        if not (kept and self._loaded):
            # If loading fails, no network's outputs are left in this arena.
            self.network.arena[4 * layout.CONTROL_OWNER] = 0
            self._loaded = False
            self._load(self._frame)
            self._loaded = True
        copy(self._kernel_head, self._head, len(self._head))
        self.network.view = self._view
        self._cache.begin(self._words)

    def unit(self) -> None:
        self._cache.gather()

    def _load(self, frame: Any) -> None:
        buffer_row = start = 0
        lower = None
        if not hasattr(frame, "readinto"):
            self._copy_upper(frame)
        elif hasattr(frame, "seek"):
            start = self.offset
            self._check_file(frame)
            frame.seek(start)
            self._read_upper(frame)
            lower = frame
        else:
            if self._spent:
                raise Error("another network has replaced the stream's rows: keep it in a file")
            self._spent = self.network.unread = True
            self._read_upper(frame)
            lower = self._spill(frame)
            buffer_row = self.upper_rows
            start = -buffer_row * self._row_bytes
        self._cache.open(lower if self.store_bytes else None, start)
        self._head[24] = buffer_row & 255
        self._head[25] = buffer_row >> 8
        self._head[26] = lower is not None

    def _check_file(self, file: Any) -> None:
        frame_bytes = self.network.frame_bytes
        self.network.unread = self.upper_rows > 0
        if not self.upper_rows:  # the view may never read the frame's first bytes
            head = self.network.spare[0]
            file.seek(self.offset)
            if (file.readinto(head) or 0) > 7:
                check_not_jpeg(head)
        if self._offset is not None or file is self._unmeasurable:
            return
        try:
            size = file.seek(0, 2) or 0
        except TypeError:
            self._unmeasurable = file
            return
        if size >= 2 * frame_bytes:
            raise Error(
                "the file holds %d frames: set net.warp.offset to the start of the one to run, "
                "a multiple of %d" % (size // frame_bytes, frame_bytes)
            )

    def _copy_upper(self, buffer: Any) -> None:
        if not self.plan["bank_bytes"]:
            copy(self._upper, buffer, len(self._upper))
            return
        for row in range(self.upper_rows):
            self._bank(row, buffer, row * self._row_bytes)

    def _read_upper(self, stream: Any) -> None:
        if not self.plan["bank_bytes"]:
            self.network.fetch(stream, self._upper)
            return
        for row in range(self.upper_rows):
            self.network.fetch(stream, self._row)
            self._bank(row, self._row, 0)

    def _bank(self, row: int, source: Any, start: int) -> None:
        plan = self.plan
        bank = plan["bank_bytes"]
        width = plan["width"]
        size = plan["pixel_bytes"]
        at = plan["upper_at"] + (row & 1) * 2 * bank + (row >> 1) * (width + 1 >> 1) * size
        spread(self._state, source, at, start, width, size, bank)

    def _spill(self, stream: Any) -> Any:
        """Moves the rest of a stream to the store. Returns what the cache is to read, if any."""
        store = self._store
        if store is None or not self.store_bytes:
            return stream
        if isinstance(store, memoryview):
            self.network.fetch(stream, store)
            return None
        self._cache.open(store, 0)
        store.seek(0)
        for _ in range(self.store_bytes // self._row_bytes):
            self.network.fetch(stream, self._row)
            count = store.write(self._row)
            if count is not None and count < self._row_bytes:
                raise Error("the store is full: it needs %d bytes" % self.store_bytes)
        return store
