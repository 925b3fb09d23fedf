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
    store = (source, _holds, _sample, _pixel)
    warp.warp_row(call, state + STATE_TRANSFORM, store, _blend, settings)


@viper
def _is_upper(source: Any, row: int) -> Any:
    upper_rows, height = source[0]
    if NATIVE and (upper_rows == 0 or upper_rows == height):
        return upper_rows
    return row < upper_rows


@viper
def _holds(source: Any, row: int, other: int) -> Any:
    if _is_upper(source, row + 1):
        return _is_upper(source, other + 1)
    return not (_is_upper(source, row) or _is_upper(source, other) or _gathers(source))


@viper
def _gathers(source: Any) -> int:
    return ptr16(source[4] + STATE_GATHERS)[0]


@viper
def _sample(source: Any, x: int, y: int) -> warp.Sample:
    _, upper, banks, lower, _ = source
    row = y >> warp.POSITION_BITS
    if banks[0] and _is_upper(source, row):
        # One corner lies in each bank. They are taken in the banks' order, even before odd.
        left, right, across = _in_banks(x, upper[2], banks[2])
        above, below, down = _in_banks(y, banks[1], 2 * banks[2])
        above += upper[0]
        below += upper[0]
        first, second, third, fourth = above + left, above + right, below + left, below + right
    else:
        page = (upper[0] if _is_upper(source, row) else lower[0], upper[1], upper[2])
        first = _page_pixel(page, x >> warp.POSITION_BITS, row)
        third = first + upper[1]
        second, fourth = first + upper[2], third + upper[2]
        across, down = warp.share(x), warp.share(y)
    return (first, second, third, fourth), across, down


@viper
def _in_banks(position: int, step: int, odd_bank: int) -> tuple[int, int, int]:
    """Along one axis: the offsets of the even and the odd neighbour, and the odd one's share."""
    odd = (position >> warp.POSITION_BITS + 1) * step
    even = odd
    share = position >> warp.POSITION_BITS - warp.BLEND_BITS & (2 << warp.BLEND_BITS) - 1
    if share >> warp.BLEND_BITS:
        share = (2 << warp.BLEND_BITS) - share
        even += step
    return even, odd + odd_bank, share


@viper
def _page_pixel(page: tuple[int, int, int], column: int, row: int) -> int:
    start, row_bytes, pixel_bytes = page
    return row * row_bytes + column * pixel_bytes + start


@viper
def _pixel(source: Any, column: int, row: int, corner: int) -> int:
    _, upper, banks, lower, state = source
    if _is_upper(source, row):
        if banks[0]:
            bank = ((row & 1) * 2 + (column & 1)) * banks[2] + upper[0]
            return _page_pixel((bank, banks[1], upper[2]), column >> 1, row >> 1)
        return _page_pixel(upper, column, row)
    if _gathers(source):
        address: int = corner * upper[2] + state + STATE_GATHERED
        return address
    return _page_pixel(lower, column, row)


@viper
def _blend(target: int, sample: warp.Sample, settings: Any) -> None:
    corners, across, down = sample
    reader, parts, channels, swaps = settings
    read, count = reader.read, reader.components
    first = read((corners[0],), 0, parts)
    second = read((corners[1],), 0, parts)
    third = read((corners[2],), 0, parts)
    fourth = read((corners[3],), 0, parts)
    mixed = registers(count)
    for part in unrolled(count):
        values = (first[part], second[part], third[part], fourth[part])
        mixed[part] = warp.mix(values, across, down, reader.fraction)
    pixels.store_pixel(target, mixed, channels, swaps)
