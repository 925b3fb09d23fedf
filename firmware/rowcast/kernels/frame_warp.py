"""Warps a camera's frame, whose upper rows are in the layer's state and the rest in a store.

`rowcast.warp` fills the state. A store that is a buffer is read in place. From any other, that
module gathers the four corners of each of a row's samples first.
"""

from typing import Any

from .. import layout
from ..viper import NATIVE, kernel, ptr16, registers, unrolled, viper
from . import pixels, warp
from .memory import load_address, parameter, source_row

WARP_UPPER_ROWS = warp.WARP_PARAMETERS
WARP_UPPER_AT = WARP_UPPER_ROWS + 1  # in words from the start of the state
WARP_BANKED = WARP_UPPER_ROWS + 2

# Bytes from the start of the state.
STATE_TRANSFORM = warp.SCRATCH_BYTES
STATE_BUFFER_ROW = STATE_TRANSFORM + 24  # 16 bits: the row that the buffer starts with
STATE_GATHERS = STATE_BUFFER_ROW + 2  # 16 bits: whether the store is not a buffer
STATE_GATHERED = STATE_GATHERS + 2


@kernel
def warp_gray(call: int) -> None:
    _warp(call, pixels.GRAY)


@kernel
def warp_rgb888(call: int) -> None:
    _warp(call, pixels.RGB888)


@kernel
def warp_rgb888_gray(call: int) -> None:
    _warp(call, pixels.RGB888_GRAY)


@kernel
def warp_rgb565(call: int) -> None:
    _warp(call, pixels.RGB565)


@kernel
def warp_rgb565_gray(call: int) -> None:
    _warp(call, pixels.RGB565_GRAY)


@viper
def _warp(call: int, reader: pixels.Reader) -> None:
    state = load_address(call, layout.CALL_SCRATCH)
    parts = pixels.parts_of(call)
    width = parameter(call, warp.WARP_WIDTH)
    upper_rows = parameter(call, WARP_UPPER_ROWS)
    row_bytes = width * parts[0]
    upper = state + 4 * parameter(call, WARP_UPPER_AT)
    lower = source_row(call, 0) - ptr16(state + STATE_BUFFER_ROW)[0] * row_bytes
    bank_row = (width + 1 >> 1) * parts[0]
    source = (
        (upper_rows, parameter(call, warp.WARP_HEIGHT)),
        (upper, row_bytes, parts[0]),
        (parameter(call, WARP_BANKED), bank_row, bank_row * (upper_rows + 1 >> 1)),
        (lower, row_bytes, parts[0]),
        state,
    )
    channels = parameter(call, layout.NODE_CHANNELS)
    settings = (reader, parts, channels, parameter(call, pixels.PIXEL_SWAPS_COLOURS))
    store = (source, _holds, _corners, _pixel)
    warp.warp_row(call, state + STATE_TRANSFORM, store, _blend, settings)


@viper
def _is_upper(source: Any, row: int) -> Any:
    upper_rows, height = source[0]
    if NATIVE and (upper_rows == 0 or upper_rows == height):
        return upper_rows
    return row < upper_rows


@viper
def _holds(source: Any, row: int) -> Any:
    return _is_upper(source, row + 1) or not (_is_upper(source, row) or _gathers(source))


@viper
def _gathers(source: Any) -> int:
    return ptr16(source[4] + STATE_GATHERS)[0]


@viper
def _bank_row(source: Any, row: int) -> int:
    _, row_step, bank = source[2]
    address: int = (row >> 1) * row_step + (row & 1) * (2 * bank) + source[1][0]
    return address


@viper
def _bank_column(source: Any, column: int) -> int:
    offset: int = (column >> 1) * source[1][2] + (column & 1) * source[2][2]
    return offset


@viper
def _corners(source: Any, column: int, row: int) -> warp.Corners:
    _, upper, banks, lower, _ = source
    if banks[0] and _is_upper(source, row):
        above, below = _bank_row(source, row), _bank_row(source, row + 1)
        left, right = _bank_column(source, column), _bank_column(source, column + 1)
        first, second, third, fourth = above + left, above + right, below + left, below + right
    else:
        page = (upper[0] if _is_upper(source, row) else lower[0], upper[1], upper[2])
        first = _page_pixel(page, column, row)
        third = first + upper[1]
        second, fourth = first + upper[2], third + upper[2]
    return first, second, third, fourth


@viper
def _page_pixel(page: tuple[int, int, int], column: int, row: int) -> int:
    start, row_bytes, pixel_bytes = page
    return row * row_bytes + column * pixel_bytes + start


@viper
def _pixel(source: Any, column: int, row: int, corner: int) -> int:
    _, upper, banks, lower, state = source
    if _is_upper(source, row):
        if banks[0]:
            return _bank_row(source, row) + _bank_column(source, column)
        return _page_pixel(upper, column, row)
    if _gathers(source):
        address: int = corner * upper[2] + state + STATE_GATHERED
        return address
    return _page_pixel(lower, column, row)


@viper
def _blend(target: int, corners: warp.Corners, across: int, down: int, settings: Any) -> None:
    reader, parts, channels, swaps = settings
    read, count, fraction, _ = reader
    first = read((corners[0],), 0, parts)
    second = read((corners[1],), 0, parts)
    third = read((corners[2],), 0, parts)
    fourth = read((corners[3],), 0, parts)
    mixed = registers(count)
    for part in unrolled(count):
        values = (first[part], second[part], third[part], fourth[part])
        mixed[part] = warp.mix(values, across, down, fraction)
    pixels.store_pixel(target, mixed, channels, swaps)
