"""A loaded network: runs frames through it and reads its outputs."""

from __future__ import annotations

import gc
import sys
import time
from array import array
from typing import Any

from . import layout
from .bundle import Bundle, Error

if sys.implementation.name == "micropython":
    from .engine import Engine
else:
    from .shim import Engine  # type: ignore[assignment]

_loaded = 0


def load(source: Any, arena: Any = None, engine: Any = Engine) -> Network:
    """Checks a bundle (a path or a buffer) and allocates all that it will ever need."""
    bundle = Bundle(source)
    manifest = None
    try:
        manifest = bundle.manifest()
        return Network(bundle, manifest, arena, engine)
    except BaseException as error:
        bundle.close()
        if not manifest or not isinstance(error, MemoryError):
            raise
    gc.collect()
    raise Error(
        "out of memory: the network needs %d bytes, %d in one piece, and %d are free: "
        "load it earlier, or compile with a lower --ram and --weights file"
        % (manifest["ram"], manifest["arena"], gc.mem_free())  # type: ignore[attr-defined]
    )


class Network:
    def __init__(self, bundle: Bundle, manifest: Any, arena: Any, engine: Any) -> None:
        global _loaded
        _loaded = _loaded % 255 + 1
        self._serial = _loaded
        self._bundle = bundle
        size = manifest["arena"]
        view = memoryview(bytearray(size) if arena is None else arena)
        if len(view) < size or len(bytes(view[:1])) != 1:
            raise Error("the arena must be a bytearray of at least %d bytes" % size)
        self._arena = view[:size]
        self._arena[4 * layout.CONTROL_OWNER] = view[4 * layout.CONTROL_OWNER]  # must be writable
        self._engine = engine(bundle, manifest)
        self._tables = bytes(bundle.section(layout.SECTION_TABLES))
        self._labels = bytes(bundle.section(layout.SECTION_LABELS))
        self._weights = bundle.section(layout.SECTION_WEIGHTS) if manifest["mapped"] else 0
        self._weights_at = bundle.locate(layout.SECTION_WEIGHTS)[0]
        # Slicing allocates, so every view that a frame needs is made here.
        self._windows = [view[start : start + size] for start, size in manifest["windows"]]
        self._frame_rows = [view[start : start + size] for start, size in manifest["frame_rows"]]
        self._spare = (bytearray(32), bytearray(1))
        self._outputs = manifest["outputs"]
        self.frame_bytes: int = manifest["frame_bytes"]
        if self._windows and not bundle.file:
            raise Error("this bundle reads its weights from a file: load it by its path")
        if self._engine.start(self._arena, self._tables, self._weights, 0):
            raise Error("the arena and a mapped bundle must start at a multiple of 4 bytes")

    def run(self, frame: Any) -> None:
        """`frame` is a buffer of `frame_bytes` bytes, or a stream with readinto()."""
        engine = self._engine
        if not engine:
            raise Error("the network is closed: load it again")
        streaming = hasattr(frame, "readinto")
        if not streaming:
            self._check_frame(frame)
        arena, advance, kernels = self._arena, engine.advance, engine.kernels
        engine.start(arena, self._tables, self._weights, 0 if streaming else frame)
        if self._windows:
            self._bundle.file.seek(self._weights_at)
        while True:
            action = advance(arena)
            operand = action >> layout.ACTION_SHIFT
            action &= (1 << layout.ACTION_SHIFT) - 1
            if action == layout.ACTION_KERNEL:
                kernels[operand](arena)
            elif action == layout.ACTION_READ:
                window = self._windows[operand]
                if self._bundle.file.readinto(window) != len(window):
                    raise Error("the bundle changed while in use: load it again")
            elif action == layout.ACTION_FETCH:
                self._fetch(frame, self._frame_rows[operand])
            else:
                arena[4 * layout.CONTROL_OWNER] = self._serial
                return

    def _check_frame(self, frame: Any) -> None:
        try:
            if self._engine.has_size(frame, self.frame_bytes):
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
                raise Error("the stream ended or stalled within a frame: check its size and format")
            if target is not row:
                for index in range(count):
                    row[filled + index] = target[index]
            filled += count
            waited = 0
            # A view of the rest of the row would allocate.
            target = self._spare[len(row) - filled < 32]

    def _stored(self, index: int) -> Any:
        if not self._engine or self._arena[4 * layout.CONTROL_OWNER] != self._serial:
            raise Error("no outputs: read them after run(), before the arena is used again")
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
        self._bundle.close()
        self._engine = None

    def __enter__(self) -> Network:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
