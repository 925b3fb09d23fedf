"""Gives a network with a microphone `listener`, which takes samples and tells what it hears."""

from __future__ import annotations

import sys
from array import array
from typing import Any

from . import hooks, layout
from .desktop_viper import micropython, ptr8, ptr16, ptr32
from .network import Error, has_size

if sys.implementation.name == "micropython":
    from builtins import bytearray, len, min, type  # noqa: UP029

    def _size_of(chunk: Any, head: Any) -> Any:
        size = len(chunk)  # That counts items, and memoryview() would allocate.
        while size and type(chunk) is not bytearray and not has_size(chunk, size, head):
            size += len(chunk)
        return size
else:

    def _size_of(chunk: Any, head: Any) -> Any:
        if memoryview(chunk).format[-1] in "efd":
            raise Error("samples must be integers: scale floats to 16 bits first")
        return memoryview(chunk).nbytes


@micropython.viper
def _convert(source: ptr8, frame: ptr16, job: ptr32) -> int:
    """Makes 16-bit samples, and returns how many bytes they took.

    The job has the first byte, the first sample and the one after the last, a width and a gain.
    """
    place = job[1]
    stop = job[2]
    width = job[3]
    gain = job[4]
    at = job[0] + width - 2
    finer = width >> 2  # A 32-bit word has a third byte that the gain brings up.
    while place - stop:
        sample = ((source[at + 1] ^ 128) - 128 << 8 | source[at]) * gain
        if finer:
            sample += source[at - 1] * gain >> 8
        if sample + 32768 >> 16:
            sample = sample >> 31 ^ 32767
        frame[place] = sample & 65535
        at += width
        place += 1
    return (stop - job[1]) * width


@micropython.viper
def _byte(source: ptr8, at: int) -> int:
    return source[at]  # type: ignore[no-any-return]


class Trigger:
    """Fires when a class's mean score passes the cutoff. Then it rests, until all have fallen.

    A stored score is `zero` plus `unit` times the real one.
    """

    def __init__(
        self, hop_ms: int, classes: Any, zero: int, unit: float, cutoff: float, mean_ms: int,
        rest_ms: int, /,
    ) -> None:  # fmt: skip
        steps = max(1, mean_ms // hop_ms)
        self._classes = classes
        self._whole = max(1, int(unit * steps))
        self._limit = int(cutoff * unit * steps)
        self._rest = rest_ms // hop_ms
        self._history = bytearray(steps * len(classes))
        self._sums = [-steps * zero] * len(classes)
        self._next = self._resting = self.percent = 0

    def add(self, stored: Any, /) -> int:
        """Takes one step's scores. Returns the place in `classes` of one that fires, or -1."""
        history = self._history
        sums = self._sums
        at = self._next
        best = place = 0
        for number in self._classes:
            sums[place] += stored[number] - history[at + place]
            history[at + place] = stored[number]
            if sums[place] > sums[best]:
                best = place
            place += 1
        if not place:
            return -1
        self._next = (at + place) % len(history)
        self.percent = 100 * sums[best] // self._whole
        is_high = sums[best] > self._limit
        if self._resting > is_high:
            self._resting -= 1
        elif is_high and not self._resting:
            self._resting = self._rest + 1
            return best
        return -1


class Hook(hooks.Hook):
    """It gathers each step's frame, which overlaps the last one's. `settings` are a Trigger's."""

    def __init__(self, network: Any, manifest: Any, view: Any, /, *settings: Any) -> None:
        network.listener = self
        self._network = network
        self._settings = list(settings)
        self._words = [str(network.label(number)) for number in settings[1]]
        self._frame = bytearray(network.frame_bytes)
        hop_bytes = 32 * settings[0]  # 16 samples a millisecond
        self._head = memoryview(self._frame)[:-hop_bytes]
        self._tail = memoryview(self._frame)[hop_bytes:]
        self._job = array("i", (0, 0, 0, 2, 1))
        self._split = bytearray(4)  # a sample that one chunk began, for another to finish
        place = network.outputs[0][layout.OUTPUT_PLACE]
        self._scores = place >= 0 and view(place, network.outputs[0][layout.OUTPUT_BYTES])
        self.on_step: Any = None
        self.reset()

    def set(
        self, bits: Any = None, gain: Any = None, cutoff: Any = None, mean_ms: Any = None,
        rest_ms: Any = None,
    ) -> None:  # fmt: skip
        """Changes the settings that are given, and starts listening afresh."""
        if bits not in (None, 16, 32) or not (gain is None or gain in range(1, 257)):
            raise Error("bits must be 16 or 32, and gain a whole number from 1 to 256")
        self._job[3] = bits // 8 if bits else self._job[3]
        self._job[4] = gain or self._job[4]
        for index, value in enumerate((cutoff, mean_ms, rest_ms), 4):
            if value is not None:
                self._settings[index] = value
        self._network.reset()

    def accept(self, frame: Any, /) -> Any:  # type: ignore[override]
        """The kernels need an aligned frame, so one that is given to run() is copied."""
        if frame is not self._frame:
            if not has_size(frame, len(self._frame), self._network.spare[0]):
                raise Error("this network takes sound: give it to listener.push()")
            self._frame[hooks.WHOLE] = bytes(frame)
        return self._frame

    def reset(self) -> None:
        self.trigger = Trigger(*self._settings)
        self._job[2] = self._split_bytes = 0

    def push(self, chunk: Any, count: Any = None) -> Any:
        """Takes a buffer's first `count` bytes, or all. Returns a label if one fired, or None."""
        size = _size_of(chunk, self._network.spare[0])
        if count is None:
            count = size
        if not 0 <= count <= size:
            raise Error("the buffer has only %d bytes" % size)
        job = self._job
        frame = self._frame
        width = job[3]
        heard = None
        at = 0
        while at < count:
            job[1] = job[2]
            if self._split_bytes or count - at < width:
                self._split[self._split_bytes] = _byte(chunk, at)
                self._split_bytes = (self._split_bytes + 1) % width
                job[0] = 0
                job[2] += not self._split_bytes
                _convert(self._split, frame, job)
                at += 1
            else:
                job[0] = at
                job[2] = min(job[2] + (count - at) // width, len(frame) >> 1)
                at += _convert(chunk, frame, job)
            if 2 * job[2] == len(frame):
                heard = self._step() or heard
        return heard

    def _step(self) -> Any:
        network = self._network
        try:
            network.run(self._frame)
        finally:
            self._head[hooks.WHOLE] = self._tail
            self._job[2] = len(self._head) >> 1
        fired = self.trigger.add(self._scores or (self._words and network.stored(0)))
        if self.on_step:
            self.on_step()
        return fired >= 0 and self._words[fired]

    def detach(self, network: Any, /) -> None:
        self._scores = network.listener = None
