"""A loaded network: runs frames through it and reads its outputs."""

from __future__ import annotations

import gc
import sys
import time
from array import array
from typing import Any

from . import layout

if sys.implementation.name == "micropython":
    from io import BytesIO

    _ticks = time.ticks_ms  # type: ignore[attr-defined]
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

    def _ticks() -> int:
        return time.monotonic_ns() // 1_000_000

    def _has_size(buffer: Any, size: int) -> Any:
        return memoryview(buffer).nbytes == size

    def forget(*names: str) -> None:
        pass


class Error(Exception):
    """Its message names the cause and the remedy."""


def load(source: Any, arena: Any = None, engine: Any = None) -> Network:
    """Checks a bundle (a path or a buffer) and allocates all that it will ever need."""
    network = Network()
    forget()
    free = gc.mem_free() if hasattr(gc, "mem_free") else 0
    try:
        try:
            __import__("rowcast.loader", None, None, ("fill",)).fill(network, source, arena, engine)
        finally:
            forget("loader", "bundle", "engine", "native")
        return network
    except BaseException as error:
        network.close()
        if not isinstance(error, MemoryError):
            raise
    manifest = network._manifest
    network = arena = None  # type: ignore[assignment]
    if not manifest:
        raise Error(
            "out of memory: it needs over %d bytes, %d were free" % (layout.LOADING_BYTES, free)
        )
    # The message is the loader's, so that it takes no heap while all is well.
    raise __import__("rowcast.loader", None, None, ("fill",)).shortage(manifest, free)


class Network:
    """Made by load(), whose loader sets these."""

    frame_bytes: int
    taps: dict[str, int]  # the output index of each layer that --tap kept
    hooks: Any
    on_row: Any  # set it to take the outputs named by --by-rows
    _serial = 1  # odd, and differs among 32,768 loads. The class has the latest
    _file: Any = None
    _manifest: Any = None
    _frame: Any  # the frame in progress
    _finished: bool
    _start: Any
    _advance: Any
    _kernels: Any
    _bind: Any
    _spare: Any
    _tables: bytes
    _labels: bytes
    _weights: Any
    _outputs: Any
    _arena: Any
    _windows: Any
    _frame_rows: Any

    def _view(self, start: int, size: int) -> Any:
        return self._arena[start : start + size]

    def _owns_arena(self) -> Any:
        low = self._arena[4 * layout.CONTROL_OWNER]
        return low | self._arena[4 * layout.CONTROL_OWNER + 1] << 8 == self._serial

    def run(self, frame: Any) -> None:
        """`frame` is a buffer of `frame_bytes` bytes, or a stream with readinto()."""
        self.start(frame)
        self.step(None)

    def start(self, frame: Any) -> None:
        """Begins a frame, for step() to work on. Any unfinished frame is dropped."""
        self.abort()
        if not self._advance:
            raise Error("the network is closed: load it again")
        streaming = hasattr(frame, "readinto")
        if not streaming:
            self._check_frame(frame)
        elif not self._frame_rows:
            raise Error("this plan needs a buffer: pass one, or use --source stream")
        arena = self._arena
        kept = self._owns_arena()
        for hook in self.hooks:
            hook.prepare(kept)
        self._start(arena, self._tables, self._weights, 0 if streaming else frame)
        arena[4 * layout.CONTROL_OWNER] = self._serial & 255
        arena[4 * layout.CONTROL_OWNER + 1] = self._serial >> 8
        self._frame = frame

    def step(self, ms: int | None = 10) -> bool:
        """Works until the frame is finished, and returns True, or until `ms` have passed."""
        # One by one: the runtime build would bracket a tuple, and MicroPython then allocates it.
        arena = self._arena
        advance = self._advance
        kernels = self._kernels
        frame = self._frame
        if frame is None or not self._owns_arena():
            raise Error("no frame in this arena: start() one")
        self._frame = None  # an exception ends the frame
        began = _ticks()
        while True:
            action = advance(arena)
            operand = action >> layout.ACTION_SHIFT
            action &= (1 << layout.ACTION_SHIFT) - 1
            if action == layout.ACTION_KERNEL:
                kernels[operand](arena)
            elif action == layout.ACTION_READ:
                window = self._windows[operand]
                if isinstance(window, int):
                    self._file.seek(window)
                elif self._file.readinto(window) != len(window):
                    raise Error("the bundle changed while in use: load it again")
            elif action == layout.ACTION_FETCH:
                if self._fetch(frame, self._frame_rows[operand]):
                    break
            elif operand:
                self.hooks[operand - 1].unit()
            else:
                self._finished = True
                return True
            if ms is not None and (_ticks() - began) & layout.TICKS_MASK >= ms:
                break
        self._frame = frame
        return False

    def abort(self) -> None:
        """Drops the frame in progress, and the outputs. A stream is left where it is."""
        self._frame = None
        self._finished = False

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

    def _fetch(self, stream: Any, row: Any) -> Any:
        """Returns True to pause the frame, as a Feeder asks."""
        filled = waited = 0
        target = row
        while filled < len(row):
            count = stream.readinto(target)
            if count is stream:
                return True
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
        if not self._finished or not self._owns_arena():
            raise Error("no outputs: read them after run(), before the arena is reused")
        return self._view(*self._outputs[index][:2])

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
        return array("f", ((value - zero) * scale for value in self._stored(index)))

    def top(self, index: int = 0) -> tuple[Any, float]:
        """The best class (its label, or else its number) and its real value."""
        stored = self._stored(index)
        best = bytes(stored).find(bytes((max(stored),)))
        _, _, scale, zero, _, _, class_step, classes = self._outputs[index][:8]
        return self.label(best // class_step % classes), (stored[best] - zero) * scale

    def label(self, number: int) -> Any:
        start = 0
        for _ in range(number if self._labels else 0):
            start = self._labels.find(b"\n", start) + 1 or len(self._labels)
        end = self._labels.find(b"\n", start)
        return number if end < 0 else self._labels[start:end].decode()

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._advance = None
        self.abort()

    def __enter__(self) -> Network:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
