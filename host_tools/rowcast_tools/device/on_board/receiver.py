"""Takes data from the host through stdin, which spares the board from parsing it as source."""

import gc
import sys
from binascii import a2b_base64


class Receiver:
    """A stream of `size` bytes. It asks for each chunk, so the board's input never overflows.

    Ctrl-C has to keep working, so no chunk holds a 3. `scripts.encoded` says how.
    """

    ends_with_frame = True

    def __init__(self, size: int, chunk_bytes: int) -> None:
        gc.collect()
        self._left = size
        self._chunk_bytes = chunk_bytes
        self._text = memoryview(bytearray(chunk_bytes // 3 * 4))
        self._unread = memoryview(b"")

    def chunk(self, size: int = 0) -> bytes:
        size = size or min(self._left, self._chunk_bytes)
        if not size:
            return b""
        self._left -= size
        print("\x06", end="")
        text, read = self._text, sys.stdin.buffer.readinto  # type: ignore[union-attr]
        read(text[:2])
        marks = (text[0] & 127) << 7 | text[1] & 127
        text = text[: size + 2 * marks - 2 if marks else (size + 2) // 3 * 4]
        read(text)
        if not marks:
            return a2b_base64(text)
        for at in range(size, len(text), 2):
            text[(text[at] & 127) << 7 | text[at + 1] & 127] &= 127
        return bytes(text[:size])

    def readinto(self, target: "bytearray | memoryview") -> int:
        filled = 0
        while filled < len(target) and (self._unread or self._left):
            unread = self._unread or memoryview(self.chunk())
            count = min(len(unread), len(target) - filled)
            target[filled : filled + count] = unread[:count]
            self._unread = unread[count:]
            filled += count
        return filled
