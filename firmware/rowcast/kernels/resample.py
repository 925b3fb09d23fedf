"""Converts, crops, scales, flips and turns a frame, one result row at a time.

The weights are two tables of 16-bit fields, one for the source's rows and one for its columns.
Each entry is a first position, then a weight for each tap. So the kernels know no geometry.
A row's position counts from the top of the window. For Bayer, its number in the frame follows.
"""

from typing import Any, NamedTuple

from .. import layout
from ..viper import NATIVE, ptr16, ptr32, registers, unrolled, variant, viper
from . import pixels
from .memory import fill_bytes, load_address, output_row, parameter, source_row

RESAMPLE_ROW_TAPS = pixels.PIXEL_PARAMETERS
RESAMPLE_COLUMN_TAPS = RESAMPLE_ROW_TAPS + 1
# The part of the result that shows the source. The rest is border.
RESAMPLE_LEFT = RESAMPLE_ROW_TAPS + 2
RESAMPLE_TOP = RESAMPLE_ROW_TAPS + 3
RESAMPLE_WIDTH = RESAMPLE_ROW_TAPS + 4
RESAMPLE_HEIGHT = RESAMPLE_ROW_TAPS + 5
RESAMPLE_BORDER = RESAMPLE_ROW_TAPS + 6
RESAMPLE_TURNED = RESAMPLE_ROW_TAPS + 7  # result rows run along source columns
RESAMPLE_ROW_BYTES = RESAMPLE_ROW_TAPS + 8  # if set, the source is one buffer, not a window
RESAMPLE_LAST_ROW = RESAMPLE_ROW_TAPS + 9

WEIGHT_BITS = 14
_MOST_UNROLLED = 4  # column taps


class _Slots(NamedTuple):
    """Each source row is reached through a slot."""

    first: int
    step: int
    is_row: int  # whether a slot is the row itself, rather than a word with its address
    last_row: int  # the number of the frame's last row


class _Source(NamedTuple):
    reader: pixels.Reader
    parts: pixels.Parts
    row_taps: int
    column_taps: int
    slots: _Slots


@viper
def _resample(call: int, reader: pixels.Reader) -> None:
    target, length = output_row(call)
    channels = parameter(call, layout.NODE_CHANNELS)
    width = parameter(call, RESAMPLE_WIDTH)
    height = parameter(call, RESAMPLE_HEIGHT)
    if parameter(call, layout.NODE_WIDTH) - width | parameter(call, layout.NODE_ROWS) - height:
        fill_bytes(target, length, parameter(call, RESAMPLE_BORDER), 1)
    line = ptr32(call)[layout.CALL_ROW] - parameter(call, RESAMPLE_TOP)
    if (height - 1 - line | line) >= 0:
        taps = (parameter(call, RESAMPLE_ROW_TAPS), parameter(call, RESAMPLE_COLUMN_TAPS))
        row_taps, column_taps = taps
        row_step = 2 * (row_taps + 1 + reader.margin)
        column_step = 2 * (column_taps + 1)
        rows = load_address(call, layout.CALL_WEIGHTS)
        turned = parameter(call, RESAMPLE_TURNED)
        if turned:
            columns = rows + width * row_step + line * column_step
            column_step = 0
        else:
            columns = rows + height * row_step
            rows += line * row_step
            row_step = 0
        source = _Source(reader, pixels.parts_of(call), row_taps, column_taps, slots_of(call))
        swaps = parameter(call, pixels.PIXEL_SWAPS_COLOURS)
        target += parameter(call, RESAMPLE_LEFT) * channels
        if NATIVE and row_taps <= 2 and not turned:
            pair = _pair(rows, source)
        for cursor in range(target, target + width * channels, channels):
            # A byte offset, and a column from there. At column 0, neighbours have fixed offsets.
            column = ptr16(columns)[0]
            first = (0, column) if reader.needs_column else (column * source.parts.step, 0)
            if NATIVE and row_taps <= 2:
                totals = _down_pair(_pair(rows, source) if turned else pair, first, columns, source)
            else:
                totals = _down(rows, first, columns, source)
            for part in unrolled(reader.components):
                totals[part] = (totals[part] >> WEIGHT_BITS + pixels.FRACTION_BITS - 1) + 1 >> 1
            pixels.store_pixel(cursor, totals, channels, swaps)
            rows += row_step
            columns += column_step


@viper
def slots_of(call: int) -> _Slots:
    row_bytes = parameter(call, RESAMPLE_ROW_BYTES)
    slot = source_row(call, 0) if row_bytes else call + 4 * layout.CALL_ROWS
    step = row_bytes if row_bytes else layout.ADDRESS_BYTES
    return _Slots(slot, step, row_bytes, parameter(call, RESAMPLE_LAST_ROW))


@viper
def _down(rows: int, first: tuple[int, int], columns: int, source: _Source) -> list[int]:
    """Blends along each row, keeping 8 bits of fraction, and then blends the rows."""
    reader = source.reader
    totals = registers(reader.components)
    for part in unrolled(reader.components):
        totals[part] = 0
    slot, y = _top(rows, source)
    for entry in range(rows, rows + 2 * source.row_taps, 2):
        weight = ptr16(entry)[1]
        # A row outside the window has no address, and no weight.
        if weight:
            sums = _across(_place(slot, y, source), first, columns, source)
            for part in unrolled(reader.components):
                totals[part] += sums[part] * weight
        slot += source.slots.step
        y += 1
    return totals


@viper
def _pair(rows: int, source: _Source) -> Any:
    """The upper row's place, the lower's, and the lower's weight."""
    slot, y = _top(rows, source)
    upper = _place(slot, y, source)
    if source.row_taps == 1:
        return upper, upper, 0
    weight = ptr16(rows)[2]
    if weight:
        slot += source.slots.step
        y += 1
    return upper, _place(slot, y, source), weight


@viper
def _down_pair(pair: Any, first: tuple[int, int], columns: int, source: _Source) -> list[int]:
    """`_down` for one or two rows, with no loop."""
    upper, lower, weight = pair
    totals = _across(upper, first, columns, source)
    below = totals if source.row_taps == 1 else _across(lower, first, columns, source)
    for part in unrolled(len(totals)):
        totals[part] = _between(totals[part], below[part], weight)
    return totals


@viper
def _between(first: int, second: int, weight: int) -> int:
    """Blends two values, given the second one's weight. The two weights add up to one."""
    return (second - first) * weight + (first << WEIGHT_BITS)


@viper
def _across(
    place: pixels.Place, first: tuple[int, int], columns: int, source: _Source
) -> list[int]:
    reader, parts = source.reader, source.parts
    read, count = reader.read, reader.components
    sums = registers(count)
    offset, column = first
    place = place if reader.needs_column else (place[0] + offset,)
    if NATIVE and source.column_taps <= 2:
        left = read(place, column, parts)
        right = left if source.column_taps == 1 else read(place, column + 1, parts)
        for part in unrolled(count):
            sums[part] = _between(left[part], right[part], ptr16(columns)[2])
    else:
        for part in unrolled(count):
            sums[part] = 0
        for tap in _each(source.column_taps):
            values = read(place, column + tap, parts)
            weight = ptr16(columns)[tap + 1]
            for part in unrolled(count):
                sums[part] += values[part] * weight
    for part in unrolled(count):
        sums[part] >>= WEIGHT_BITS + reader.fraction - pixels.FRACTION_BITS
    return sums


@viper
def _each(count: int) -> Any:
    return unrolled(count) if NATIVE and count <= _MOST_UNROLLED else range(count)


@viper
def _top(rows: int, source: _Source) -> tuple[int, int]:
    """The first row's slot, and for Bayer its number."""
    reader, _, row_taps, _, slots = source
    top = ptr16(rows)
    return top[0] * slots.step + slots.first, top[row_taps + 1] if reader.margin else 0


@viper
def _place(slot: int, y: int, source: _Source) -> pixels.Place:
    _, step, is_row, last_row = source.slots
    if not source.reader.margin:
        return (row_at(slot, is_row),)
    above = slot - step if y else slot + step
    below = slot + step if y - last_row else above
    return row_at(slot, is_row), row_at(above, is_row), row_at(below, is_row), y


@viper
def row_at(slot: int, is_row: int) -> int:
    return slot if is_row else load_address(slot, 0)


for _name, _reader in pixels.READERS.items():
    variant(f"resample_{_name}", _resample, _reader)
