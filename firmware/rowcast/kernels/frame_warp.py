"""Warps a camera's frame, whose upper rows are in the layer's state and the rest in a store.

`rowcast.warp` fills the state. A store that is a buffer is read in place. From any other, that
module gathers the four corners of each of a row's samples first.
"""

from typing import Any, NamedTuple

from .. import layout
from ..viper import NATIVE, ptr16, registers, unrolled, variant, viper
from . import pixels, warp
from .memory import load_address, parameter, source_row

WARP_UPPER_ROWS = warp.WARP_PARAMETERS
WARP_UPPER_AT = WARP_UPPER_ROWS + 1  # in words from the start of the state
WARP_BANKED = WARP_UPPER_ROWS + 2

# Bytes from the start of the state.
STATE_TRANSFORM = 32  # Nothing lies before it, but stored bundles have it there.
STATE_BUFFER_ROW = STATE_TRANSFORM + 24  # 16 bits: the row that the buffer starts with
STATE_GATHERS = STATE_BUFFER_ROW + 2  # 16 bits: whether the store is not a buffer
STATE_GATHERED = STATE_GATHERS + 2


class _Page(NamedTuple):
    start: int
    row_bytes: int
    pixel_bytes: int


class _Frame(NamedTuple):
    """Banked upper rows lie in four parts, by whether a pixel's row and column are even or odd."""

    upper_rows: int
    height: int
    upper: _Page
    banked: int
    bank_row_bytes: int
    bank_bytes: int
    lower: _Page
    state: int


@viper
def _warp(call: int, reader: pixels.Reader) -> None:
    state = load_address(call, layout.CALL_SCRATCH)
    parts = pixels.parts_of(call)
    width = parameter(call, warp.WARP_WIDTH)
    upper_rows = parameter(call, WARP_UPPER_ROWS)
    row_bytes = width * parts.step
    upper = state + 4 * parameter(call, WARP_UPPER_AT)
    lower = source_row(call, 0) - ptr16(state + STATE_BUFFER_ROW)[0] * row_bytes
    bank_row = (width + 1 >> 1) * parts.step
    source = _Frame(
        upper_rows, parameter(call, warp.WARP_HEIGHT), _Page(upper, row_bytes, parts.step),
        parameter(call, WARP_BANKED), bank_row, bank_row * (upper_rows + 1 >> 1),
        _Page(lower, row_bytes, parts.step), state,
    )  # fmt: skip
    channels = parameter(call, layout.NODE_CHANNELS)
    settings = (reader, parts, channels, parameter(call, pixels.PIXEL_SWAPS_COLOURS))
    store = (source, _holds, _sample, _pixel)
    warp.warp_row(call, state + STATE_TRANSFORM, store, _blend, settings)


@viper
def _is_upper(source: _Frame, row: int) -> Any:
    if NATIVE and (source.upper_rows == 0 or source.upper_rows == source.height):
        return source.upper_rows
    return row < source.upper_rows


@viper
def _holds(source: _Frame, row: int, other: int) -> Any:
    if _is_upper(source, row + 1):
        return _is_upper(source, other + 1)
    return not (_is_upper(source, row) or _is_upper(source, other) or _gathers(source))


@viper
def _gathers(source: _Frame) -> int:
    return ptr16(source.state + STATE_GATHERS)[0]


@viper
def _sample(source: _Frame, x: int, y: int) -> warp.Sample:
    upper = source.upper
    row = y >> warp.POSITION_BITS
    if source.banked and _is_upper(source, row):
        # One corner lies in each bank. They are taken in the banks' order, even before odd.
        left, right, across = _in_banks(x, upper.pixel_bytes, source.bank_bytes)
        above, below, down = _in_banks(y, source.bank_row_bytes, 2 * source.bank_bytes)
        above += upper.start
        below += upper.start
        first, second, third, fourth = above + left, above + right, below + left, below + right
    else:
        start = upper.start if _is_upper(source, row) else source.lower.start
        page = _Page(start, upper.row_bytes, upper.pixel_bytes)
        first = _page_pixel(page, x >> warp.POSITION_BITS, row)
        third = first + upper.row_bytes
        second, fourth = first + upper.pixel_bytes, third + upper.pixel_bytes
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
def _page_pixel(page: _Page, column: int, row: int) -> int:
    return row * page.row_bytes + column * page.pixel_bytes + page.start


@viper
def _pixel(source: _Frame, column: int, row: int, corner: int) -> int:
    upper = source.upper
    if _is_upper(source, row):
        if source.banked:
            bank = ((row & 1) * 2 + (column & 1)) * source.bank_bytes + upper.start
            page = _Page(bank, source.bank_row_bytes, upper.pixel_bytes)
            return _page_pixel(page, column >> 1, row >> 1)
        return _page_pixel(upper, column, row)
    if _gathers(source):
        return corner * upper.pixel_bytes + source.state + STATE_GATHERED
    return _page_pixel(source.lower, column, row)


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


for _name, _reader in pixels.READERS.items():
    if not _reader.needs_column:
        variant(f"warp_{_name}", _warp, _reader)
