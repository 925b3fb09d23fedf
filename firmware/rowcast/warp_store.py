"""Reads the warp's lower rows from a file or a stream, through a cache of short lines."""

from __future__ import annotations

import sys
from array import array
from typing import TYPE_CHECKING, Any

from .network import Error, Network

if TYPE_CHECKING:
    ptr8 = Any
    ptr32 = Any

if sys.implementation.name == "micropython":
    import micropython  # type: ignore[import-not-found]
else:
    from .desktop_viper import micropython

# What _gather() needs of the plan, in the order that it reads them. Its place in a row follows.
_FIGURES = (
    "width height upper_rows pixel_bytes edge bits line_shift slots "
    "tags_at lines_at gathered_at corners row_slots"
)


@micropython.viper  # type: ignore[untyped-decorator]
def spread(target: ptr8, at: int, source: ptr8, start: int, count: int, size: int, odd: int):  # type: ignore[no-untyped-def]
    """Copies `count` items of `size` bytes. Every second one goes `odd` bytes further on."""
    for item in range(count):
        place = (item >> 1) * size + (item & 1) * odd + at
        stop = start + size
        while start < stop:
            target[place] = source[start]
            place += 1
            start += 1


@micropython.viper  # type: ignore[untyped-decorator]
def _gather(state: ptr8, figures: ptr32, x: int, y: int, x_step: int, y_step: int) -> int:
    """Copies each corner that is in a lower row, until a line is missing: `row << 8 | line`."""
    size = figures[3]
    shift = figures[6]
    corner = figures[13]
    while corner < figures[11]:
        column = ((corner >> 2) * x_step + x >> figures[5]) + (corner & 1)
        row = ((corner >> 2) * y_step + y >> figures[5]) + (corner >> 1 & 1)
        if figures[4]:
            column = 0 if column < 0 else column if column < figures[0] else figures[0] - 1
            row = 0 if row < 0 else row if row < figures[1] else figures[1] - 1
        if (figures[0] - 1 - column | column | figures[1] - 1 - row | row - figures[2]) >= 0:
            line = column >> shift
            slot = row * figures[12] + line & figures[7] - 1
            tag = 3 * slot + figures[8]
            if (state[tag + 2] << 8 | state[tag + 1]) - row | state[tag] - line - 1:
                figures[13] = corner
                return int(row << 8 | line)
            source = ((slot - line << shift) + column) * size + figures[9]
            target = corner * size + figures[10]
            for part in range(size):
                state[target + part] = state[source + part]
        corner += 1
    return -1


class Cache:
    """Direct-mapped. A tag is the line's number plus one, then the two bytes of its row."""

    def __init__(self, network: Any, state: Any, plan: Any) -> None:
        self._network = network
        self._state = state
        self._plan = plan
        self._figures = array("i", [plan[name] for name in _FIGURES.split()] + [0])
        self._row_bytes = plan["width"] * plan["pixel_bytes"]
        self._line_bytes = size = plan["pixel_bytes"] << plan["line_shift"]
        self._last_line = (self._row_bytes - 1) // size
        start = plan["row_at"]
        self._whole = state[start : start + size]
        self._last = state[start : start + self._row_bytes - self._last_line * size]
        self._source: Any = None
        self._words: Any = None
        self.reads = self._start = self._next = self._unit = 0

    def open(self, source: Any, start: int) -> None:
        """Row 0 would lie at `start`. A stream is at the first of the lower rows."""
        plan = self._plan
        if source is not None and not plan["slots"]:
            raise Error("this warp needs a buffer: pass one, or compile with --source stream")
        self._source = source
        self._start = start
        self._next = plan["upper_rows"] << 8
        for slot in range(plan["slots"]):
            self._state[plan["tags_at"] + 3 * slot] = 0

    def begin(self, words: Any) -> None:
        self._words = words
        self.reads = self._unit = 0

    def gather(self) -> None:
        """Before each row of the result."""
        source = self._source
        if source is None:
            return
        words = self._words
        x = words[1] * self._unit + words[2]
        y = words[4] * self._unit + words[5]
        self._figures[13] = 0
        while True:
            wanted = _gather(self._state, self._figures, x, y, words[0], words[3])
            if wanted < 0:
                break
            if hasattr(source, "seek"):
                offset = (wanted >> 8) * self._row_bytes + (wanted & 255) * self._line_bytes
                source.seek(self._start + offset)
                self._read(wanted)
            elif wanted < self._next:
                raise Error("this view goes back up the stream: see net.warp.use_store()")
            else:
                self._read_through(wanted)
        self._unit += 1
        if self._unit == self._plan["view"][1] and not hasattr(source, "seek"):
            self._read_through((self._plan["height"] << 8) - 1)  # leave it at the frame's end

    def _read_through(self, wanted: int) -> None:
        while self._next <= wanted:
            self._read(self._next)
            self._next = (self._next | 255 * (self._next & 255 == self._last_line)) + 1

    def _read(self, wanted: int) -> None:
        plan = self._plan
        row = wanted >> 8
        line = wanted & 255
        pixels = self._last if line == self._last_line else self._whole
        Network._fetch(self._network, self._source, pixels)
        self.reads += 1
        slot = row * plan["row_slots"] + line & plan["slots"] - 1
        spread(
            self._state, plan["lines_at"] + slot * self._line_bytes, pixels, 0, 1, len(pixels), 0
        )
        tag = plan["tags_at"] + 3 * slot
        self._state[tag] = line + 1
        self._state[tag + 1] = row & 255
        self._state[tag + 2] = row >> 8
