"""A loaded network: runs frames through it and reads its outputs.

Users call run, start, step, abort, reset, shape, raw, output, top, objects, label and close. The
rest of this package, and the host's tools, may also use the inner interface, which any release can
change:

- The fields that `Network` declares. The steps of `load` fill them in.
- `stored(index)` gives an output's bytes, and `outputs[index]` describes it.
- A driver, such as a Feeder, runs a frame in its own way. Inside `alone`, it calls `begin`, then
  `claim`, and then `resume` until the frame is finished.
- A hook takes part in each frame, as hooks.py describes. One that reads the frame itself uses
  `check_frame` and `fetch`.

A name that starts with an underscore is for its own module alone, and the build shortens it.
This module is always in RAM, so whatever a frame does not need belongs in another.
"""

from __future__ import annotations

import gc
import sys
import time
from typing import Any, ClassVar

from . import layout

if sys.implementation.name == "micropython":
    # A builtin takes a Pico 2,000 cycles to find, and a global a tenth of that.
    from builtins import bytearray, bytes, int, len, type  # noqa: UP029

    gc.collect()  # What this module goes on to make then fills the gap that its file has left.
    _ticks = time.ticks_ms  # type: ignore[attr-defined]
    _sink = __import__("io").BytesIO()
    _sink.write(bytes(32))  # With this much room, two threads at once never make it grow.

    def has_size(buffer: Any, size: int, head: Any, /) -> Any:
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

    def _ticks() -> int:
        return time.monotonic_ns() // 1_000_000

    def has_size(buffer: Any, size: int, head: Any, /) -> Any:
        data = memoryview(buffer).tobytes()
        head[:8] = data[:8].ljust(8)
        return len(data) == size

    def forget(*names: str) -> None:
        pass


class Error(Exception):
    """Its message names the cause and the remedy."""


def module(name: str, /) -> Any:
    """Imports one of this package's modules."""
    forget()  # Garbage among what it keeps would split the heap.
    name = "rowcast." + name
    try:
        return __import__(name, None, None, ("run",))
    except ImportError as error:
        return __import__("rowcast.archive", None, None, ("run",)).run(name, error)


def imported(name: str, /) -> Any:
    """The same, but quick if it is there already."""
    return sys.modules.get("rowcast." + name) or module(name)


def _error(*cause: Any) -> Any:
    return module("refusals").error(*cause)


def check_not_jpeg(head: Any, /) -> None:
    """A JPEG opens with a marker, and then a segment that is short or is Exif. Pixels do not."""
    if len(head) > 7 and head[0] == head[2] == 255 and head[1] == 0xD8 and 0xC0 <= head[3] < 255:  # noqa: SIM102
        if not head[4] or (head[6] == 69 and head[7] == 120):
            raise _error(layout.JPEG_FRAME)


def load(source: Any, arena: Any = None, engine: Any = None) -> Network:
    """Checks a bundle (a path or a buffer) and allocates all that it will ever need."""
    forget()
    free = gc.mem_free() if hasattr(gc, "mem_free") else 0
    network = Network()
    job: Any = [None] * layout.JOB_FIELDS
    job[: layout.JOB_BUNDLE] = source, arena, engine, list(sys.modules)
    step = "checking"
    try:
        while step:  # Each step names the next, which then fits in the heap that it leaves.
            try:
                if job[layout.JOB_IS_PACKED]:
                    module("packing").run(step, job)
                    forget("packing")
                following = module(step).run(network, job)
            finally:
                forget(step, "packing")
            step = following
        if not network.arena:
            network.arena = arena = memoryview(bytearray(job[layout.JOB_ARENA_BYTES]))
            network.make_views(lambda start, size: arena[start : start + size])
        if network.listener:
            network.listener = module("listening").Listener(network)
        return network
    except BaseException as error:
        if hasattr(network, "guard"):
            network.close()
        try:
            raise _error(layout.LOAD_FAILED, error, job, free)
        except MemoryError:
            raise Error("out of memory: only %d bytes were free" % free)


class Network:
    """A network that load() has made ready to run."""

    frame_bytes: int
    taps: dict[str, int]  # the output index of each layer that --tap kept
    on_row: Any  # set it to take the outputs named by --by-rows
    # These are there only if the bundle gives them.
    view: Any  # where the model's input lies in the frame
    decoder: Any  # its name, and its settings as pairs
    camera_is_bgr: bool
    cores: Any  # of a bundle for two cores: call it to learn how many it has
    listener: Any = None  # of a bundle with a microphone: push samples to it
    hop_rows: int  # an endless model runs on its whole window after this many rows

    arena: Any
    tables: Any  # any state lies at their end
    state: Any = ()  # its fields are layout's STATE_ constants, if the network has any
    labels: bytes
    weights: Any  # the mapped weights, or 0 if they are read from the file
    outputs: Any  # a record for each, whose fields are layout's OUTPUT_ constants
    hooks: Any
    frame_hook: Any  # the hook that reads the frame in the sequencer's place, or None
    rewind: Any  # the sequencer's start()
    advance: Any  # the sequencer's advance(), or None once the network is closed
    kernels: Any
    bind: Any  # in CPython, it gives the address that stands for a buffer
    frame_rows: Any  # a view of each row of the ring that a stream is read to
    spare: Any  # buffers of 32 bytes and of 1, for reads that must not allocate
    unread: bool  # whether the next bytes that fetch() reads are a frame's first
    file: Any  # the bundle's, or None
    windows: Any  # for each read of weights a view of its weight buffer, or a place to seek to
    check_read: Any  # weight_checks.check, which works on `checks`
    checks: Any
    modules: Any = ()  # those that were imported for this network, which close() forgets

    serial = 1  # It is odd, and differs among 32,768 loads. The class holds the latest.
    guard: Any  # shared by the networks in one arena; its fields are layout's GUARD_ constants
    guards: ClassVar[Any] = {}  # by the address of each arena that a caller has given
    driver: Any  # the Feeder or task that alone may go on with the frame
    lent: Any  # each buffer of the caller's that could be resized, and its length
    finished: bool  # whether there are outputs to read
    _frame: Any  # the frame in progress

    def make_views(self, view: Any, /) -> None:
        """Slicing allocates, so `load` makes every view that a frame needs from its extent."""
        for extents in (self.windows, self.frame_rows):
            for index, (start, size) in enumerate(extents):
                extents[index] = view(start, size) if size else start

    def owns_arena(self) -> Any:
        """Whether this network was the last to use the arena."""
        for buffer, length in self.lent:
            if len(buffer) != length:
                raise _error(layout.RESIZED)
        low = self.arena[4 * layout.CONTROL_OWNER]
        return low | self.arena[4 * layout.CONTROL_OWNER + 1] << 8 == self.serial

    def alone(self, work: Any, caller: Any, argument: Any, to_end: bool = False, /) -> Any:
        """Calls `work(caller, argument)`, unless something else is at work in the arena.

        With `to_end`, it then finishes the frame that `work` has begun.
        """
        guard = self.guard
        serial = self.serial
        # Ctrl-C strikes at jumps, so none lies between the lock and `release`, or in `finally`.
        release = idle = guard[layout.GUARD_IDLE]
        try:
            # The second round sees a claim that another thread made just before the lock was free.
            while (self.driver or caller) is caller and (
                guard[layout.GUARD_CLAIM] or serial
            ) == serial:
                if release is not idle:
                    result = work(caller, argument)
                    return self.resume(None, True) if to_end else result
                release = guard[guard[layout.GUARD_ACQUIRE](0)]
                if release is idle:
                    break
            # Importing a message now could disturb the file that another core is reading.
            raise Error("the arena is in use: let that frame finish, or abort() it if paused")
        finally:
            release()

    def run(self, frame: Any) -> None:
        """`frame` is a buffer of `frame_bytes` bytes, or a stream with readinto()."""
        self.alone(Network.begin, self, frame, True)

    def start(self, frame: Any) -> None:
        """Begins a frame, for step() to work on. Any that start() left unfinished is dropped."""
        self.alone(Network.begin, self, frame)

    def step(self, ms: int | None = 10) -> bool:
        """Works until the frame is finished, and returns True, or until `ms` have passed."""
        return self.alone(Network.resume, self, ms)  # type: ignore[no-any-return]

    def abort(self) -> None:
        """Drops the frame in progress, and the outputs. A stream is left where it is."""
        if self.driver and self.guard[layout.GUARD_CLAIM] == self.serial:
            self.guard[layout.GUARD_CLAIM] = 0
        self._frame = self.driver = None
        self.finished = False

    def reset(self) -> None:
        """Does as abort(), and also puts the state back to what it was after load()."""
        self.abort()
        self.alone(Network._restore, self, self.state)
        if self.listener:
            self.listener.restart()

    def _restore(self, state: Any, /) -> None:
        if state:
            imported("state").run(self.tables, state)
        for hook in self.hooks:
            hook.reset()

    def claim(self, driver: Any, whole_arena: bool, /) -> None:
        """Reserves this network for a driver until its frame ends, and the arena too if asked."""
        self.driver = driver
        if whole_arena:
            self.guard[layout.GUARD_CLAIM] = self.serial

    def begin(self, frame: Any, /) -> None:
        """Checks a frame, and rewinds the sequencer to its top."""
        self._frame = None
        self.finished = False
        if not self.advance:
            raise _error(layout.CLOSED)
        arena = self.arena
        hooks = self.hooks
        kept = (hooks or self.lent) and self.owns_arena()  # It also checks the lent buffers.
        if self.frame_hook:
            frame = self.frame_hook.accept(frame)
            self.unread = streaming = False
        else:
            self.unread = streaming = self.check_frame(frame)
        self.checks[layout.CHECKS_NEXT] = layout.CHECKS_DIGESTS
        for hook in hooks:
            hook.prepare(kept)
        state = self.state
        if state:
            if state[layout.STATE_IS_SPOILT]:
                raise _error(layout.SPOILT_STATE)
            state[layout.STATE_IS_SPOILT] = state[layout.STATE_SPOILS]
        self.rewind(arena, self.tables, self.weights, 0 if streaming else frame)
        serial = self.serial
        arena[4 * layout.CONTROL_OWNER] = serial & 255
        arena[4 * layout.CONTROL_OWNER + 1] = serial >> 8
        self._frame = frame

    def check_frame(self, frame: Any) -> bool:
        """Raises unless the network can take this frame. Returns whether it is a stream."""
        size = self.frame_bytes
        kind = type(frame)  # Looking for it in a tuple would take a Pico 5,000 cycles.
        if (kind is bytearray or kind is bytes) and len(frame) == size > 1 and frame[1] != 0xD8:
            return False  # This is the usual frame, and the checks below take three times as long.
        if hasattr(frame, "readinto"):
            if not self.frame_rows:
                raise _error(layout.NEEDS_BUFFER)
            return True
        try:
            head = self.spare[0]
            fits = has_size(frame, size, head)
            if head[1] == 0xD8:  # Most frames are spared the call.
                check_not_jpeg(head)
            if fits:
                return False
        except TypeError:
            pass
        raise _error(layout.WRONG_FRAME, frame, size)

    def resume(self, ms: int | None, just_begun: bool = False, /) -> bool:
        """Does step()'s work, for a caller that is inside alone()."""
        # These are assigned one by one, since MicroPython would allocate a tuple of them.
        arena = self.arena
        advance = self.advance
        kernels = self.kernels
        frame = self._frame
        lent = self.lent
        if frame is None or not (just_begun or self.owns_arena()):
            raise _error(layout.NO_FRAME)
        self._frame = None  # an exception ends the frame
        began = _ticks() if ms else 0
        windows = None
        while True:
            if lent:  # any callback may resize one, and calling owns_arena() here would be slow
                for buffer, length in lent:
                    if len(buffer) != length:
                        raise _error(layout.RESIZED)
            action = advance(arena)
            operand = action >> layout.ACTION_SHIFT
            action &= (1 << layout.ACTION_SHIFT) - 1
            if action == layout.ACTION_KERNEL:
                kernels[operand](arena)
            elif action == layout.ACTION_READ:
                if not windows:  # An attribute takes a Pico 800 cycles to find.
                    windows = self.windows
                    file = self.file
                    check_read = self.check_read
                    checks = self.checks
                window = windows[operand]
                try:
                    if type(window) is int:
                        file.seek(window)
                        continue
                    verdict = check_read(window, file.readinto(window), checks)
                    if verdict == layout.READ_LAST:
                        # A bundle written over this one may differ in only a few weights.
                        window = self.spare[0]
                        file.seek(layout.HEADER_CHECKSUM)
                        verdict = check_read(window, file.readinto(window), checks)
                except OSError:
                    verdict = layout.READ_CHANGED
                if verdict:
                    raise _error(layout.BUNDLE_CHANGED)
            elif action == layout.ACTION_FETCH:
                if self.fetch(frame, self.frame_rows[operand]):
                    break
            elif operand:
                self.hooks[operand - 1].unit()
            else:
                for hook in self.hooks:
                    hook.finish()
                state = self.state
                if state:
                    state[layout.STATE_IS_SPOILT] = 0
                if self.driver:
                    self.abort()  # That gives up the claim.
                self.finished = True
                return True
            if ms is not None and (_ticks() - began) & layout.TICKS_MASK >= ms:
                break
        self._frame = frame
        return False

    def fetch(self, stream: Any, row: Any, /) -> Any:
        """Fills a row from a stream. Returns True to pause the frame, as a Feeder asks."""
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
            if self.unread and filled > 7:
                self.unread = False
                check_not_jpeg(row)
            waited = 0
            # A view of the rest of the row would allocate.
            target = self.spare[len(row) - filled < 32]

    def stored(self, index: int) -> Any:
        """An output's bytes, as the arena stores them. They last until the next frame."""
        if not self.finished or not self.owns_arena():
            raise _error(layout.NO_OUTPUTS)
        place = self.outputs[index][layout.OUTPUT_PLACE]
        if type(place) is int:
            return self.arena[place : place + self.outputs[index][layout.OUTPUT_BYTES]]
        return place.stored(index % len(self.outputs))

    def shape(self, index: int = 0) -> tuple[int, ...]:
        return tuple(self.outputs[index][layout.OUTPUT_SHAPE])

    def raw(self, index: int = 0) -> Any:
        """A new array of an output's quantised values: int8, or uint8 if the model's are."""
        return imported("copies").raw(self, index)

    def output(self, index: int = 0) -> Any:
        """A new array of an output's real values."""
        return imported("copies").reals(self, index)

    def objects(self, **settings: Any) -> Any:
        """What the bundle's decoder finds, best first. `settings` are that decoder's."""
        return imported("decoding").objects(self, settings)

    def top(self, index: int = 0) -> tuple[Any, float]:
        """The best class (its label, or else its number) and its real value."""
        stored = self.stored(index)
        output = self.outputs[index]
        if output[layout.OUTPUT_IS_INDEX]:
            return int.from_bytes(stored, "little"), 1.0
        highest = max(stored)
        start = 0  # It is searched in parts, since only a copy has find().
        while (best := bytes(stored[start : start + 256]).find(bytes((highest,)))) < 0:
            start += 256
        number = (start + best) // output[layout.OUTPUT_CLASS_STEP] % output[layout.OUTPUT_CLASSES]
        score = (highest - output[layout.OUTPUT_ZERO]) * output[layout.OUTPUT_SCALE]
        return self.label(number), score

    def label(self, number: int) -> Any:
        start = 0
        for _ in range(number if self.labels else 0):
            start = self.labels.find(b"\n", start) + 1 or len(self.labels)
        end = self.labels.find(b"\n", start)
        return number if end < 0 else self.labels[start:end].decode()

    def close(self) -> None:
        if self.file:
            self.file.close()
        self.advance = None
        self.abort()
        try:
            self.alone(Network._give_back, self, ())
        except Error:
            pass  # A frame at work holds addresses in these buffers, so they go with the network.

    def _give_back(self, nothing: Any, /) -> None:
        self.arena = self.tables = self.weights = self.rewind = self.kernels = self.bind = nothing
        self.windows = self.frame_rows = self.check_read = self.checks = self.file = nothing
        self.lent = self.listener = self.state = nothing
        for hook in self.hooks:
            hook.detach(self)
        self.hooks = self.frame_hook = nothing
        forget(*self.modules)
        self.modules = nothing

    def __enter__(self) -> Network:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
