"""Takes JPEG frames. The kernel decodes them, and calls this hook for more bytes, or to finish."""

from __future__ import annotations

import struct
import time
from typing import Any

from . import hooks, jpeg_layout, layout
from .network import Error, has_size, module

_SEQUENCES = (bytes, bytearray, memoryview)


class Hook(hooks.Hook):
    """A stream is left at the end of its frame.

    A file is read ahead and then wound back. A stream whose `ends_with_frame` is true is read
    ahead too. Any other is read two bytes at a time.
    """

    start: Any  # where the frame starts in its file, or None if it is not in one
    _stream: Any
    _opened: Any  # a stream whose latest bytes were the next frame's first marker

    def __init__(
        self, network: Any, manifest: Any, view: Any, node: int, offset: int, size: int, /
    ) -> None:
        self._network = network
        self._step = layout.STEP_ACT << layout.STEP_SHIFT | layout.ACTION_END
        self._step |= len(network.hooks) + 1 << layout.ACTION_SHIFT
        self.state = state = view(offset, jpeg_layout.COMMON_BYTES)
        self._inbox = state[jpeg_layout.INBOX_AT :]
        self._control = network.arena[: 4 * jpeg_layout.SAVED_WORDS]
        self._saved = state[4 * jpeg_layout.SAVED_CONTROL : 4 * jpeg_layout.WORDS]
        self._pair = bytearray(2)
        # No frame is this long, even with the rest of a damaged one before it.
        self._longest = 64 * network.frame_bytes + 0x40000
        network.frame_bytes = self._end = self._latest = self._allowance = 0
        self._stream = self.start = self._opened = None

    def accept(self, frame: Any) -> Any:
        self._stream = self.start = None
        if hasattr(frame, "readinto"):
            self._stream = frame
            self._end = 0
            try:
                if hasattr(frame, "seek"):
                    self.start = frame.seek(0, 1)
            except (OSError, TypeError):
                pass  # It is a pipe, or its seek() takes only a position.
            return self._pair  # The sequencer is to read no stream, so it gets a buffer.
        try:
            self._end = len(frame) if type(frame) in _SEQUENCES else 0
            # len() counts items, and a memoryview allocates.
            if not (self._end and has_size(frame, self._end, self._network.spare[0])):
                view = memoryview(frame)
                self._end = len(view) * len(bytes(view[:1]))
        except TypeError:
            raise Error("a frame must be a stream or a buffer, not %s" % type(frame).__name__)
        return frame if self._end else self._pair

    def prepare(self, kept: bool) -> None:
        stream = self._stream
        if stream is not None and stream is self._opened:
            self._inbox[0] = 0xFF
            self._inbox[1] = jpeg_layout.START_OF_IMAGE
            self._end = 2
        self._opened = None
        self._latest = 0
        self._allowance = self._longest
        struct.pack_into(
            "<7i", self.state, 0, 0, self._end, 0, 0, stream is not None, self._step, 0
        )

    def unit(self) -> None:
        state = self.state
        self._control[hooks.WHOLE] = self._saved
        status = state[4 * jpeg_layout.STATUS]
        stream = self._stream
        count = 0
        if stream is not None:
            if status == jpeg_layout.STARVED:
                count = self._read(stream)
            elif self.start is not None:
                taken = state[0] | state[1] << 8
                if state[4 * jpeg_layout.MARKER] == jpeg_layout.START_OF_IMAGE:
                    taken -= 2
                stream.seek(taken - self._end, 1)
        if not count and status != jpeg_layout.FINISHED:
            raise module("jpeg_refusals").error(state)
        self._end = count
        struct.pack_into("<3i", state, 0, 0, count, 0)

    def _read(self, stream: Any) -> int:
        """Fills the inbox, and returns the count of bytes in it."""
        inbox = self._inbox
        if self._allowance < 0:
            return 0
        if self.start is not None or getattr(stream, "ends_with_frame", False):
            count = _read_some(stream, inbox)
        else:
            count = 0
            latest = self._latest
            self._opened = None
            while count < jpeg_layout.INBOX_BYTES - 1:
                # A frame ends with 0xFF and one more byte.
                target = self._network.spare[1] if latest == 0xFF else self._pair
                size = _read_some(stream, target)
                inbox[count] = target[0]
                if size > 1:
                    latest = target[0]
                    inbox[count + 1] = target[1]
                count += size
                was_marker = latest == 0xFF
                latest = target[size - 1]
                if not size or (was_marker and latest | 1 == jpeg_layout.END_OF_IMAGE):
                    if size and latest == jpeg_layout.START_OF_IMAGE:
                        self._opened = stream
                    break
            self._latest = latest
        self._allowance -= count
        return count


def _read_some(stream: Any, target: Any) -> int:
    """As `Network.fetch` does, it waits two seconds for a stream that has nothing yet."""
    for _ in range(2000):
        count = stream.readinto(target)
        if count is not None:
            return count  # type: ignore[no-any-return]
        time.sleep(0.001)
    return 0
