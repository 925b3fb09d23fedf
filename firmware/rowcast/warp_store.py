"""Reads the warp's lower rows from a file or a stream, through a cache of short lines."""

from __future__ import annotations

from array import array
from typing import Any

from . import layout
from .desktop_viper import micropython, ptr8, ptr32
from .network import Error

# The plan's keys for layout's FIGURE_ constants, in order.
_FIGURES = (
    "width height upper_rows pixel_bytes edge slots "
    "tags_at lines_at gathered_at corners row_slots row_at"
)


@micropython.viper
def copy(target: ptr8, source: ptr8, count: int):  # type: ignore[no-untyped-def]
    """Unlike a slice's assignment, it takes any kind of buffer and allocates nothing."""
    while count & 3:
        count -= 1
        target[count] = source[count]
    while count:
        count -= 4
        target[count] = source[count]
        target[count + 1] = source[count + 1]
        target[count + 2] = source[count + 2]
        target[count + 3] = source[count + 3]


@micropython.viper
def spread(target: ptr8, source: ptr8, at: int, start: int, count: int, size: int, odd: int):  # type: ignore[no-untyped-def]
    """Copies `count` items of `size` bytes. Every second one goes `odd` bytes further on."""
    stop = count * size + start
    step = 2 * size
    for part in range(step):
        place = at + part if part < size else at + part - size + odd
        position = start + part
        while position < stop:
            target[place] = source[position]
            place += size
            position += step


@micropython.viper
def _gather(state: ptr8, figures: ptr32, x: int, y: int, x_step: int, y_step: int) -> int:
    """Copies the four pixels around each sample, its corners, where they lie in a lower row.

    It returns -1 when it has them all, or `row << 8 | line` for a line that the cache lacks.
    """
    last_column = figures[layout.FIGURE_WIDTH] - 1
    last_row = figures[layout.FIGURE_HEIGHT] - 1
    upper_rows = figures[layout.FIGURE_UPPER_ROWS]
    size = figures[layout.FIGURE_PIXEL_BYTES]
    corner = figures[layout.FIGURE_NEXT_CORNER]
    # Down to here, the row's samples all lie in the arena.
    lowest = (upper_rows - 1 << layout.WARP_POSITION_BITS) - 1
    corners = figures[layout.FIGURE_CORNERS]
    if upper_rows and y <= lowest and ((corners >> 2) - 1) * y_step + y <= lowest:
        return -1
    while corner < corners:
        column = ((corner >> 2) * x_step + x >> layout.WARP_POSITION_BITS) + (corner & 1)
        row = ((corner >> 2) * y_step + y >> layout.WARP_POSITION_BITS) + (corner >> 1 & 1)
        # Most often the corner to the right lies next in the same line, and goes with it.
        count = 2
        if (last_column - 1 - column | column | last_row - row | row - upper_rows) < 0:
            count = 1
            if figures[layout.FIGURE_EDGE]:
                column = 0 if column < 0 else column if column < last_column else last_column
                row = 0 if row < 0 else row if row < last_row else last_row
            if (last_column - column | column | last_row - row | row - upper_rows) < 0:
                corner += 1
                continue
        elif corner & 1 or not column + 1 & (1 << layout.WARP_LINE_SHIFT) - 1:
            count = 1
        line = column >> layout.WARP_LINE_SHIFT
        slot = row * figures[layout.FIGURE_ROW_SLOTS] + line & figures[layout.FIGURE_SLOTS] - 1
        tag = 3 * slot + figures[layout.FIGURE_TAGS_AT]
        if (state[tag + 2] << 8 | state[tag + 1]) - row | state[tag] - line - 1:
            figures[layout.FIGURE_NEXT_CORNER] = corner
            return int(row << 8 | line)
        pixel = (slot - line << layout.WARP_LINE_SHIFT) + column
        source = pixel * size + figures[layout.FIGURE_LINES_AT]
        target = corner * size + figures[layout.FIGURE_GATHERED_AT]
        corner += count
        stop = count * size + source
        while source < stop:
            state[target] = state[source]
            target += 1
            source += 1
    return -1


@micropython.viper
def _keep(state: ptr8, figures: ptr32, wanted: int, count: int):  # type: ignore[no-untyped-def]
    """Moves the `count` bytes that have just been read to their slot."""
    slot = (wanted >> 8) * figures[layout.FIGURE_ROW_SLOTS] + (wanted & 255)
    slot &= figures[layout.FIGURE_SLOTS] - 1
    tag = 3 * slot + figures[layout.FIGURE_TAGS_AT]
    state[tag] = (wanted & 255) + 1
    state[tag + 1] = wanted >> 8 & 255
    state[tag + 2] = wanted >> 16
    line_bytes = figures[layout.FIGURE_PIXEL_BYTES] << layout.WARP_LINE_SHIFT
    target = slot * line_bytes + figures[layout.FIGURE_LINES_AT]
    source = figures[layout.FIGURE_ROW_AT]
    for index in range(count):
        state[target + index] = state[source + index]


class Cache:
    """Each line has one slot that it can go in. A slot's tag is the line's number plus one, and
    then the two bytes of its row.
    """

    def __init__(self, network: Any, state: Any, plan: Any) -> None:
        self._network = network
        self._state = state
        self._plan = plan
        self._figures = array("i", [plan[name] for name in _FIGURES.split()] + [0])
        self._row_bytes = plan["width"] * plan["pixel_bytes"]
        self._line_bytes = size = plan["pixel_bytes"] << layout.WARP_LINE_SHIFT
        self._last_line = (self._row_bytes - 1) // size
        start = plan["row_at"]
        self._whole = state[start : start + size]
        self._last = state[start : start + self._row_bytes - self._last_line * size]
        self._source: Any = None
        self._words: Any = None
        self._seeks = False
        self.reads = self._start = self._next = self._unit = 0

    def open(self, source: Any, start: int) -> None:
        """Row 0 would lie at `start`. A stream is at the first of the lower rows."""
        plan = self._plan
        if source is not None and not plan["slots"]:
            raise Error("this warp needs a buffer: pass one, or compile with --source stream")
        self._source = source
        self._start = start
        self._next = plan["upper_rows"] << 8
        self._seeks = hasattr(source, "seek")
        if source is not None:
            for slot in range(plan["slots"]):
                self._state[plan["tags_at"] + 3 * slot] = 0

    def begin(self, words: Any) -> None:
        self._words = words
        self.reads = self._unit = 0

    def gather(self) -> None:
        """Fetches the pixels that the next row of the result needs."""
        source = self._source
        if source is None:
            return
        words = self._words
        x = words[1] * self._unit + words[2]
        y = words[4] * self._unit + words[5]
        self._figures[layout.FIGURE_NEXT_CORNER] = 0
        while True:
            wanted = _gather(self._state, self._figures, x, y, words[0], words[3])
            if wanted < 0:
                break
            if self._seeks:
                offset = (wanted >> 8) * self._row_bytes + (wanted & 255) * self._line_bytes
                source.seek(self._start + offset)
                self._read(wanted)
            elif wanted < self._next:
                raise Error("this view goes back up the stream: see net.warp.use_store()")
            else:
                self._read_through(wanted)
        self._unit += 1
        if self._unit == self._plan["view"][1] and not self._seeks:
            self._read_through((self._plan["height"] << 8) - 1)  # Leave it at the frame's end.

    def _read_through(self, wanted: int) -> None:
        while self._next <= wanted:
            self._read(self._next)
            self._next = (self._next | 255 * (self._next & 255 == self._last_line)) + 1

    def _read(self, wanted: int) -> None:
        pixels = self._last if wanted & 255 == self._last_line else self._whole
        self._network.fetch(self._source, pixels)
        self.reads += 1
        _keep(self._state, self._figures, wanted, len(pixels))
