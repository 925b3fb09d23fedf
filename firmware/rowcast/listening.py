"""The `listener` of a network with a microphone, which takes samples and tells what it hears.

A Pico takes about 300 cycles for each bytecode, so what happens at every step is mostly viper.
"""

from __future__ import annotations

import sys
from array import array
from typing import Any

from . import layout
from .desktop_viper import micropython, ptr8, ptr16, ptr32
from .network import Error, has_size

if sys.implementation.name == "micropython":
    from builtins import bytearray, len, type

    def _size_of(chunk: Any, head: Any) -> Any:
        size = len(chunk)  # That counts items, and memoryview() would allocate.
        while size and not has_size(chunk, size, head):
            size += len(chunk)
        return size
else:

    def _size_of(chunk: Any, head: Any) -> Any:
        if memoryview(chunk).format[-1] in "efd":
            raise Error("samples must be integers: scale floats to 16 bits first")
        return memoryview(chunk).nbytes


@micropython.viper
def _gather(at: int, place: int, source: ptr8, split: ptr8, frame: ptr16, job: ptr32) -> int:
    """Adds samples from byte `at` on. Returns the next byte, inverted if the frame is now whole.

    Only the first two variables have registers, so `place` also brings in the source's size.
    """
    width = job[layout.GATHER_WIDTH]
    gain = job[layout.GATHER_GAIN]
    end = job[layout.GATHER_SAMPLES]
    count = place - at >> (width >> 1)
    place = job[layout.GATHER_FILLED]
    if count > end - place:
        count = end - place
    following: int = count * width + at
    held = job[layout.GATHER_SPLIT]
    if held or not count:  # A sample that lies in several chunks comes a byte at a time.
        split[held] = source[at]
        following = at + 1
        job[layout.GATHER_SPLIT] = held + 1 & width - 1
        count = held + 1 >> (width >> 1)
        source = split
        at = 0
    count += place
    width -= 2
    if not gain - 1 | width:  # Copying takes less than half the time.
        while count - place >> 1:
            frame[place] = source[at + 1] << 8 | source[at]
            place += 1
            frame[place] = source[at + 3] << 8 | source[at + 2]
            place += 1
            at += 4
    while count - place:
        at += width
        value = ((source[at + 1] ^ 128) - 128 << 8 | source[at]) * gain
        if width:  # A 32-bit word has a third byte, which the gain brings up.
            value += source[at - 1] * gain >> 8
        if value + 32768 >> 16:
            value = value >> 31 ^ 32767
        frame[place] = value & 65535
        at += 2
        place += 1
    if place - end:
        job[layout.GATHER_FILLED] = place
        return following
    job[layout.GATHER_FILLED] = job[layout.GATHER_SHARED]
    frame[0] = 0  # This sample has no weight, and without it no frame can look like a JPEG.
    return -1 - following


def trigger_for(
    cutoff: float, mean_ms: int, rest_ms: int, hop_ms: int, wait_ms: int, words: Any, zero: int,
    unit: float, /,
) -> Any:  # fmt: skip
    """The array that `fires` works on. A stored score is `zero` plus `unit` times the real one."""
    steps = max(1, int(mean_ms) // hop_ms)
    limit = steps * zero + int(cutoff * unit * steps)
    trigger = array("i", (limit, int(rest_ms) // hop_ms, 0, wait_ms // hop_ms, 0, steps, 0, 0))
    for number in words:
        trigger.extend(array("i", [number] + [0] * (1 + steps)))
    trigger[layout.TRIGGER_END] = len(trigger)
    return trigger


@micropython.viper
def fires(stored: ptr8, trigger: ptr32, /) -> int:
    """Takes one step's scores, and returns the class whose mean fires, or -1.

    The trigger then rests for its time, and until every mean has fallen below the cutoff.
    """
    steps = trigger[layout.TRIGGER_STEPS]
    slot = trigger[layout.TRIGGER_SLOT]
    trigger[layout.TRIGGER_SLOT] = slot + 1 if slot + 1 - steps else 0
    best = -1
    most = -1
    word = layout.TRIGGER_WORDS
    while word - trigger[layout.TRIGGER_END]:
        score = stored[trigger[word]]
        total = trigger[word + 1] + score - trigger[word + 2 + slot]
        trigger[word + 1] = total
        trigger[word + 2 + slot] = score
        if total > most:
            most = total
            best = trigger[word]
        word += 2 + steps
    trigger[layout.TRIGGER_MOST] = most
    low = trigger[layout.TRIGGER_LIMIT] - most >> 31 ^ -1  # -1 at or below the cutoff, and else 0
    resting = trigger[layout.TRIGGER_RESTING]
    if trigger[layout.TRIGGER_WAITING]:
        trigger[layout.TRIGGER_WAITING] -= 1
    elif resting > 1 + low:
        trigger[layout.TRIGGER_RESTING] = resting - 1
    elif not resting | low:
        trigger[layout.TRIGGER_RESTING] = trigger[layout.TRIGGER_REST] + 1
        return best
    return -1


class Listener:
    """Gathers each step's frame, which overlaps the last one's.

    `load` makes it last, in the heap that its steps have given back. Until then, the network's
    `listener` holds the arguments of `trigger_for`.
    """

    def __init__(self, network: Any, /) -> None:
        self._network = network
        self._settings = settings = network.listener
        self._labels = {number: str(network.label(number)) for number in settings[5]}
        self._frame = bytearray(network.frame_bytes)
        # The next frame starts with the end of this one. There are 32 bytes in a millisecond.
        self._shared = memoryview(self._frame)[32 * settings[3] :]
        self._start = self[: len(self._shared)]
        self._job = array("i", (2, 1, len(self._frame) // 2, len(self._shared) // 2, 0, 0))
        self._split = bytearray(4)
        place, size = network.outputs[0][: layout.OUTPUT_BYTES + 1]
        self._scores = type(place) is int and network.arena[place : place + size]
        self.on_step: Any = None
        self.restart()

    def __getitem__(self, index: Any, /) -> Any:
        """A board cannot call slice(), and writing one out would allocate each time."""
        return index

    def set(
        self, bits: Any = None, gain: Any = None, cutoff: Any = None, mean_ms: Any = None,
        rest_ms: Any = None,
    ) -> None:  # fmt: skip
        """Changes the settings that are given, and starts afresh."""
        if bits not in (None, 16, 32) or not (gain is None or gain in range(1, 257)):
            raise Error("bits is 16 or 32, and gain a whole number from 1 to 256")
        if bits:
            self._job[layout.GATHER_WIDTH] = bits // 8
        if gain:
            self._job[layout.GATHER_GAIN] = int(gain)
        for index, value in enumerate((cutoff, mean_ms, rest_ms)):
            if value is not None:
                self._settings[index] = value
        self._network.reset()

    def restart(self) -> None:
        """The network's reset() calls this."""
        self._trigger = trigger_for(*self._settings)
        self._job[layout.GATHER_FILLED] = self._job[layout.GATHER_SPLIT] = 0

    def score(self) -> Any:
        """The highest of the words' mean scores."""
        mean = self._trigger[layout.TRIGGER_MOST] / self._trigger[layout.TRIGGER_STEPS]
        return (mean - self._settings[6]) / self._settings[7]

    def push(self, chunk: Any, count: Any = None) -> Any:
        """Takes a buffer's first `count` bytes, or all. Returns a label if one fired, or None."""
        network = self._network
        size = len(chunk) if type(chunk) is bytearray else _size_of(chunk, network.spare[0])
        if count is None:
            count = size
        elif not 0 <= count <= size:
            raise Error("the buffer has only %d bytes" % size)
        heard = None
        at = 0
        while at < count:
            at = _gather(at, count, chunk, self._split, self._frame, self._job)
            if at < 0:
                at = ~at
                try:
                    network.run(self._frame)
                finally:
                    self._frame[self._start] = self._shared
                fired = fires(self._scores or network.stored(0), self._trigger)
                if fired >= 0:
                    heard = self._labels[fired]
                if self.on_step:
                    self.on_step()
        return heard
