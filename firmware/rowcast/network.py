"""A loaded network: runs frames through it and reads its outputs."""

from __future__ import annotations

import gc
import sys
import time
from array import array
from typing import Any, ClassVar

from . import layout

if sys.implementation.name == "micropython":
    # A builtin takes a Pico 2,000 cycles to find, and a global a tenth of that.
    from builtins import hasattr, int, isinstance, len  # noqa: UP029
    from io import BytesIO

    _ticks = time.ticks_ms  # type: ignore[attr-defined]
    _sink: Any = BytesIO()
    _sink.write(bytes(32))  # roomy, so that two threads at once never make it grow
    _array_source: Any = memoryview  # array() reads it value by value, with no copy

    def _has_size(buffer: Any, size: int, head: Any) -> Any:
        """It also copies the buffer's first 8 bytes to `head`."""
        # len() counts items, and memoryview() allocates. A write from an offset counts bytes.
        _sink.seek(0)
        _sink.write(buffer, 0, 8)
        count = _sink.write(buffer, size - 1, 2)
        _sink.seek(0)
        _sink.readinto(head)
        return count == 1

    def forget(*names: str) -> None:
        """Frees the heap that these modules of ours take, if they are loaded."""
        for name in names:
            if sys.modules.pop("rowcast." + name, None):
                delattr(sys.modules["rowcast"], name)
        gc.collect()
else:
    _array_source = bytes

    def _ticks() -> int:
        return time.monotonic_ns() // 1_000_000

    def _has_size(buffer: Any, size: int, head: Any) -> Any:
        data = memoryview(buffer).tobytes()
        head[:8] = data[:8].ljust(8)
        return len(data) == size

    def forget(*names: str) -> None:
        pass


class Error(Exception):
    """Its message names the cause and the remedy."""


def _error(*cause: Any) -> Any:
    return __import__("rowcast.refusals", None, None, ("error",)).error(*cause)


def _check_not_jpeg(head: Any) -> None:
    """It opens with a marker, and then a segment that is short or is Exif. Pixels do not."""
    if len(head) > 7 and head[0] == head[2] == 255 and head[1] == 0xD8 and 0xC0 <= head[3] < 255:  # noqa: SIM102
        if not head[4] or (head[6] == 69 and head[7] == 120):
            raise _error(layout.JPEG_FRAME)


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
    _driver: Any = None  # the Feeder or task that alone may go on with the frame
    _lent: Any  # each buffer of the caller's that could be resized, and its length
    _guards: ClassVar[Any] = {}  # by the address of each arena that a caller has given
    _guard: Any
    _frame: Any  # the frame in progress
    _unread: bool  # none of a stream's frame has been read yet
    _check: Any
    _checks: Any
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
        for buffer, length in self._lent:
            if len(buffer) != length:
                raise _error(layout.RESIZED)
        low = self._arena[4 * layout.CONTROL_OWNER]
        return low | self._arena[4 * layout.CONTROL_OWNER + 1] << 8 == self._serial

    def _alone(self, work: Any, caller: Any, argument: Any, to_end: bool = False) -> Any:
        """Calls `work(caller, argument)`, unless something else is at work in the arena."""
        guard = self._guard
        serial = self._serial
        # Ctrl-C strikes at jumps, so none lies between the lock and `release`, or in `finally`.
        release = idle = guard[layout.GUARD_IDLE]
        try:
            # The second round sees a claim that another thread made just before the lock was free.
            while (self._driver or caller) is caller and (
                guard[layout.GUARD_CLAIM] or serial
            ) == serial:
                if release is not idle:
                    result = work(caller, argument)
                    return self._step(None) if to_end else result
                release = guard[guard[layout.GUARD_ACQUIRE](0)]
                if release is idle:
                    break
            # Importing a message now could disturb the file that another core is reading.
            raise Error("the arena is in use: let that frame finish, or abort() it if paused")
        finally:
            release()

    def run(self, frame: Any) -> None:
        """`frame` is a buffer of `frame_bytes` bytes, or a stream with readinto()."""
        self._alone(Network._begin, self, frame, True)

    def start(self, frame: Any) -> None:
        """Begins a frame, for step() to work on. Any that start() left unfinished is dropped."""
        self._alone(Network._begin, self, frame)

    def step(self, ms: int | None = 10) -> bool:
        """Works until the frame is finished, and returns True, or until `ms` have passed."""
        return self._alone(Network._step, self, ms)  # type: ignore[no-any-return]

    def abort(self) -> None:
        """Drops the frame in progress, and the outputs. A stream is left where it is."""
        if self._driver and self._guard[layout.GUARD_CLAIM] == self._serial:
            self._guard[layout.GUARD_CLAIM] = 0
        self._frame = self._driver = None
        self._finished = False

    def _begin(self, frame: Any) -> None:
        self._frame = None
        self._finished = False
        if not self._advance:
            raise _error(layout.CLOSED)
        arena = self._arena
        kept = self._owns_arena()
        frame = self._accept(frame)
        self._unread = streaming = hasattr(frame, "readinto")
        self._checks[layout.CHECKS_NEXT] = layout.CHECKS_DIGESTS
        for hook in self.hooks:
            hook.prepare(kept)
        self._start(arena, self._tables, self._weights, 0 if streaming else frame)
        arena[4 * layout.CONTROL_OWNER] = self._serial & 255
        arena[4 * layout.CONTROL_OWNER + 1] = self._serial >> 8
        self._frame = frame

    def _accept(self, frame: Any) -> Any:
        """Checks a frame, and returns what the sequencer is to read. A warp replaces it."""
        if hasattr(frame, "readinto"):
            if not self._frame_rows:
                raise _error(layout.NEEDS_BUFFER)
            return frame
        try:
            head = self._spare[0]
            fits = _has_size(frame, self.frame_bytes, head)
            if head[1] == 0xD8:  # most frames are spared the call
                _check_not_jpeg(head)
            if fits:
                return frame
        except TypeError:
            pass
        raise _error(layout.WRONG_FRAME, frame, self.frame_bytes)

    def _step(self, ms: int | None) -> bool:
        # One by one: the runtime build would bracket a tuple, and MicroPython then allocates it.
        arena = self._arena
        advance = self._advance
        kernels = self._kernels
        frame = self._frame
        lent = self._lent
        if frame is None or not self._owns_arena():
            raise _error(layout.NO_FRAME)
        self._frame = None  # an exception ends the frame
        began = _ticks() if ms else 0
        while True:
            if lent:  # any callback may resize one, and calling _owns_arena() here would be slow
                for buffer, length in lent:
                    if len(buffer) != length:
                        raise _error(layout.RESIZED)
            action = advance(arena)
            operand = action >> layout.ACTION_SHIFT
            action &= (1 << layout.ACTION_SHIFT) - 1
            if action == layout.ACTION_KERNEL:
                kernels[operand](arena)
            elif action == layout.ACTION_READ:
                window = self._windows[operand]
                file = self._file
                try:
                    if isinstance(window, int):
                        file.seek(window)
                        continue
                    verdict = self._check(window, file.readinto(window), self._checks)
                    if verdict == layout.READ_LAST:
                        # A bundle written over this one may differ in only a few weights.
                        window = self._spare[0]
                        file.seek(layout.HEADER_CHECKSUM)
                        verdict = self._check(window, file.readinto(window), self._checks)
                except OSError:
                    verdict = layout.READ_CHANGED
                if verdict:
                    raise _error(layout.BUNDLE_CHANGED)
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
                raise _error(layout.STREAM_ENDED)
            if target is not row:
                for index in range(count):
                    row[filled + index] = target[index]
            filled += count
            if self._unread and filled > 7:
                self._unread = False
                _check_not_jpeg(row)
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
            return array("B", stored)
        values = array("b", _array_source(stored))
        for position in range(len(values)):
            values[position] = stored[position] - 128
        return values

    def output(self, index: int = 0) -> array[float]:
        """A copy of an output's real values."""
        stored = self._stored(index)
        scale, zero = self._outputs[index][2:4]
        # From a range it is made at its full size. Growing it would hold it twice.
        values = array("f", range(len(stored)))
        for position in range(len(values)):
            values[position] = (stored[position] - zero) * scale
        return values

    def top(self, index: int = 0) -> tuple[Any, float]:
        """The best class (its label, or else its number) and its real value."""
        stored = self._stored(index)
        highest = max(stored)
        start = 0  # it is searched in parts, since only a copy has find()
        while (best := bytes(stored[start : start + 256]).find(bytes((highest,)))) < 0:
            start += 256
        _, _, scale, zero, dtype, shape, class_step, classes = self._outputs[index][:8]
        if dtype in ("int32", "int64") and max(shape or (1,)) == 1:
            # The model has chosen already, and gives no score.
            return int.from_bytes(stored, "little"), 1.0
        return self.label((start + best) // class_step % classes), (highest - zero) * scale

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
