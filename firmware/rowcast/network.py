"""A loaded network: runs frames through it and reads its outputs."""

from __future__ import annotations

import gc
import sys
import time
from array import array
from typing import Any

from . import layout

_loaded = 0

if sys.implementation.name == "micropython":
    from io import BytesIO

    _sink: Any = BytesIO(b"..")
    _sink.write(b"..")

    def _has_size(buffer: Any, size: int) -> Any:
        # len() counts items, and memoryview() allocates. A write from an offset counts bytes.
        _sink.seek(0)
        return _sink.write(buffer, size - 1, 2) == 1

    def forget(*names: str) -> None:
        """Frees the heap that these modules of ours take, if they are loaded."""
        for name in names:
            if sys.modules.pop("rowcast." + name, None):
                delattr(sys.modules["rowcast"], name)
        gc.collect()
else:

    def _has_size(buffer: Any, size: int) -> Any:
        return memoryview(buffer).nbytes == size

    def forget(*names: str) -> None:
        pass


class Error(Exception):
    """Its message names the cause and the remedy."""


def load(source: Any, arena: Any = None, engine: Any = None) -> Network:
    """Checks a bundle (a path or a buffer) and allocates all that it will ever need."""
    network = Network()
    try:
        try:
            __import__("rowcast.loader", None, None, ("fill",)).fill(network, source, arena, engine)
        finally:
            forget("loader", "bundle", "engine")
        network._settle(arena)
        return network
    except BaseException as error:
        network.close()
        manifest = network._manifest
        if not manifest or not isinstance(error, MemoryError):
            raise
    del network
    gc.collect()
    raise Error(
        "out of memory: it needs %d bytes, %d in one piece, and %d are free: "
        "load it earlier, or compile with a lower --ram"
        % (manifest["ram"], manifest["arena"], gc.mem_free())  # type: ignore[attr-defined]
    )


class Network:
    """Made by load(), whose loader sets these."""

    frame_bytes: int
    _file: Any = None
    _manifest: Any = None
    _start: Any
    _advance: Any
    _kernels: Any
    _tables: bytes
    _labels: bytes
    _weights: Any
    _weights_at: int
    _outputs: Any

    def _settle(self, arena: Any) -> None:
        global _loaded
        self._serial = _loaded = _loaded % 255 + 1
        manifest = self._manifest
        view = memoryview(bytearray(manifest["arena"]) if arena is None else arena)
        # Slicing allocates, so every view that a frame needs is made here.
        self._arena = view[: manifest["arena"]]
        self._windows = [view[start : start + size] for start, size in manifest["windows"]]
        self._frame_rows = [view[start : start + size] for start, size in manifest["frame_rows"]]
        self._spare = (bytearray(32), bytearray(1))
        self._manifest = None
        if self._start(self._arena, self._tables, self._weights, 0):
            raise Error("align the arena and a mapped bundle to 4 bytes")

    def run(self, frame: Any) -> None:
        """`frame` is a buffer of `frame_bytes` bytes, or a stream with readinto()."""
        # One by one: the runtime build would bracket a tuple, and MicroPython then allocates it.
        arena = self._arena
        advance = self._advance
        kernels = self._kernels
        if not advance:
            raise Error("the network is closed: load it again")
        arena[4 * layout.CONTROL_OWNER] = 0
        streaming = hasattr(frame, "readinto")
        if not streaming:
            self._check_frame(frame)
        self._start(arena, self._tables, self._weights, 0 if streaming else frame)
        if self._windows:
            self._file.seek(self._weights_at)
        while True:
            action = advance(arena)
            operand = action >> layout.ACTION_SHIFT
            action &= (1 << layout.ACTION_SHIFT) - 1
            if action == layout.ACTION_KERNEL:
                kernels[operand](arena)
            elif action == layout.ACTION_READ:
                window = self._windows[operand]
                if self._file.readinto(window) != len(window):
                    raise Error("the bundle changed while in use: load it again")
            elif action == layout.ACTION_FETCH:
                self._fetch(frame, self._frame_rows[operand])
            else:
                arena[4 * layout.CONTROL_OWNER] = self._serial
                return

    def _check_frame(self, frame: Any) -> None:
        try:
            if _has_size(frame, self.frame_bytes):
                return
            view = memoryview(frame)
            found = "%d bytes" % (len(view) * len(bytes(view[:1])))
        except TypeError:
            found = type(frame).__name__
        raise Error(
            "a frame must be a stream or %d bytes, not %s: check the camera's size and format"
            % (self.frame_bytes, found)
        )

    def _fetch(self, stream: Any, row: Any) -> None:
        filled = waited = 0
        target = row
        while filled < len(row):
            count = stream.readinto(target)
            if count is None and waited < 2000:
                waited += 1
                time.sleep(0.001)
                continue
            if not count:
                raise Error("the stream ended or stalled mid-frame: check its size")
            if target is not row:
                for index in range(count):
                    row[filled + index] = target[index]
            filled += count
            waited = 0
            # A view of the rest of the row would allocate.
            target = self._spare[len(row) - filled < 32]

    def _stored(self, index: int) -> Any:
        if not self._advance or self._arena[4 * layout.CONTROL_OWNER] != self._serial:
            raise Error("no outputs: read them after run(), before the arena is reused")
        start, size = self._outputs[index][:2]
        return self._arena[start : start + size]

    def shape(self, index: int = 0) -> tuple[int, ...]:
        return tuple(self._outputs[index][5])

    def raw(self, index: int = 0) -> array[int]:
        """A copy of an output's quantised values: int8, or uint8 if the model's are."""
        stored = self._stored(index)
        if self._outputs[index][4] == "uint8":
            return array("B", bytes(stored))
        values = array("b", bytes(stored))
        for position in range(len(values)):
            values[position] = stored[position] - 128
        return values

    def output(self, index: int = 0) -> array[float]:
        """A copy of an output's real values."""
        scale, zero = self._outputs[index][2:4]
        return array("f", [(value - zero) * scale for value in self._stored(index)])

    def top(self, index: int = 0) -> tuple[Any, float]:
        """The best class (its label, or else its number) and its real value."""
        stored = self._stored(index)
        best = 0
        for position in range(len(stored)):
            if stored[position] > stored[best]:
                best = position
        _, _, scale, zero, _, shape = self._outputs[index]
        return self.label(best % shape[-1]), (stored[best] - zero) * scale

    def label(self, number: int) -> Any:
        start = 0
        for _ in range(number):
            start = self._labels.find(b"\n", start) + 1 or len(self._labels)
        end = self._labels.find(b"\n", start)
        return number if end < 0 else self._labels[start:end].decode()

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._advance = None

    def __enter__(self) -> Network:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
