"""The board's half of device.relay. It stands in for the network in a camera's program."""

import gc
import json
import os
import struct
import sys
import time
from binascii import b2a_base64, crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

clock: "Any" = time  # mypy knows only CPython's, which has no ticks.


def bundles_in(folder: str) -> "list[str]":
    try:
        return [name for name in os.listdir(folder) if name.endswith(".rcb")]
    except OSError:
        return []


def read_part(path: str, offset: int, size: int) -> bytes:
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(size)
    except OSError:
        return b""


def has_runtime() -> bool:
    try:
        return hasattr(__import__("rowcast"), "load")
    except Exception:  # A damaged or foreign module can raise anything.
        return False


def pretend(name: str, source: str) -> None:
    """Makes a module in RAM, so that a board needs no runtime to show its camera."""
    names: Any = {}
    exec(source, names)
    module: Any = type("module", (), {})()
    for key in names:
        setattr(module, key, names[key])
    sys.modules[name] = module


class Relay:
    """It sends each frame that it is given, and then the outputs of its network, if it has one."""

    def __init__(self, frame_bytes: int, row_bytes: int, pixel_bytes: int, limit: int) -> None:
        self.frame_bytes, self._pixel_bytes, self._limit = frame_bytes, pixel_bytes, limit
        self._row = memoryview(bytearray(row_bytes))
        self._rowcast: Any = __import__("rowcast")
        self._load = self._rowcast.load
        self._net: Any = None
        self._outputs, self._resets = 0, False

    def open(self, path: str, outputs: int, resets: bool) -> "str | None":
        """Returns why the bundle does not load, if it does not."""
        try:
            self._net, self._outputs, self._resets = self._load(path), outputs, resets
        except Exception as error:
            return str(error)
        return None

    def start(self, program: str, step: int) -> None:
        """The first network that the program loads is this one."""

        def load(*arguments: "Any", **settings: "Any") -> "Relay":
            self._rowcast.load = self._load
            return self

        self._rowcast.load = load
        self._expect(step)
        try:
            exec(program, {"__name__": "__main__"})
        except SystemExit as reason:  # The REPL would restart the board, and hide the reason.
            raise RuntimeError(str(reason))  # noqa: B904

    def _expect(self, step: int) -> None:
        """The next frame is to be sent as every `step`th pixel of every `step`th row."""
        size = self._pixel_bytes
        self._step = step
        self._picks = f"{size}s{size * (step - 1)}x" * (len(self._row) // size // step * (step > 1))
        self._taken = self._sent = self._checksum = self._sending = 0
        self._asked = clock.ticks_us()

    def run(self, frame: "Any") -> None:
        net, failure, view, spent = self._net, None, None, 0
        is_stream = hasattr(frame, "readinto")
        if is_stream:
            self._stream, self.ends_with_frame = frame, getattr(frame, "ends_with_frame", False)
        else:
            self._take(frame, 1 << 28)
        if self._resets:
            net.reset()
        self._aside, began = 0, clock.ticks_us()
        try:
            if net:
                net.run(self if is_stream else frame)
        except self._rowcast.Error as error:
            failure = error
        spent = clock.ticks_diff(clock.ticks_us(), began) - self._aside
        # A network need not read its frame's last rows.
        if is_stream and (self.frame_bytes or self.ends_with_frame or not net):
            rest = memoryview(bytearray(512))
            while self._taken < self._limit and self.readinto(rest[: self._limit - self._taken]):
                pass
        if not self.frame_bytes:
            self._send(self._row[: self._taken % len(self._row)])
        sizes = [self._sent]
        if net and not failure:
            view = tuple(net.view) if hasattr(net, "warp") else None
            for index in range(self._outputs):
                values = memoryview(net.raw(index))
                sizes.append(len(values))
                for start in range(0, len(values), 384):
                    self._send(values[start : start + 384])
        busy = clock.ticks_diff(clock.ticks_us(), self._asked) - self._sending
        ending = self._taken, sizes, self._checksum, spent, busy, view, str(failure or "")
        print("\x1f" + json.dumps(ending))
        gc.collect()
        # Waiting here, before the next capture, keeps the frames fresh.
        self._expect(ord(sys.stdin.read(1)) - 48)
        if failure:
            raise failure

    def readinto(self, target: "Any") -> "Any":
        """The network reads a stream through this, since a stream can be read only once."""
        count = self._stream.readinto(target)
        if count:
            began = clock.ticks_us()
            self._take(target, count)
            self._aside += clock.ticks_diff(clock.ticks_us(), began)
        return count

    def _take(self, data: "Any", count: int) -> None:
        """Gathers the first `count` items of a buffer into rows, and sends those that are due."""
        view, row, step, start = memoryview(data), self._row, self._step, 0
        item = len(bytes(view[:1]))  # A thermal camera's frame may be an array of floats.
        count = min(count, len(view))
        while start < count:
            number, filled = divmod(self._taken, len(row))
            stop = min(count, start + (len(row) - filled) // item)
            size = (stop - start) * item
            if number % step == step // 2 and self._taken < self._limit:
                row[filled : filled + size] = bytes(view[start:stop])
                if filled + size == len(row):
                    picks = self._picks
                    self._send(b"".join(struct.unpack_from(picks, row)) if picks else row)
            self._taken += size
            start = stop

    def _send(self, data: "Any") -> None:
        self._sent += len(data)
        self._checksum = crc32(data, self._checksum)
        line: Any = b"\x1e" + b2a_base64(data)
        began = clock.ticks_us()
        sys.stdout.write(line)
        self._sending += clock.ticks_diff(clock.ticks_us(), began)

    def reset(self) -> None:
        if self._net:
            self._net.reset()

    def top(self, index: int = 0) -> "Any":
        return self._net.top(index) if self._net else ("", 0.0)

    def objects(self, **settings: "Any") -> "Any":
        return self._net.objects(**settings) if self._net else []

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._net, name)

    def __enter__(self) -> "Relay":
        return self

    def __exit__(self, *exception: object) -> None:
        pass
