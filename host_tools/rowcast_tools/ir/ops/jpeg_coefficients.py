"""Reads a JPEG's coefficients on the host, where the board's kernels would take many seconds.

It is only as strict as it must be to give the same numbers for every frame that a board takes.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...errors import RowcastError

# The place in its block of each coefficient, in the order that they are coded.
ZIGZAG = sorted(range(64), key=lambda n: (n // 8 + n % 8, n // 8 if (n // 8 + n) % 2 else n % 8))

_SEGMENT = re.compile(rb"\xff([^\xff\xd8])(..)", re.DOTALL)
_RESTART = re.compile(rb"\xff+[\xd0-\xd7]")
_SCAN_END = re.compile(rb"(?<!\xff)\xff+\xd9")
_Lookup = list[tuple[int, int]]  # for any 16 bits, their first code's length and its symbol


class Component(NamedTuple):
    blocks: NDArray[np.int64]  # rows and columns of 8x8 blocks, with quantisation undone
    down: int  # its blocks in one MCU
    across: int


def _segments(frame: bytes) -> Iterator[tuple[int, bytes]]:
    """Each marker and its data. After the scan's header comes the coded data, as marker 0."""
    position, marker = frame.index(b"\xff\xd8"), 0
    while marker != 0xDA and (found := _SEGMENT.search(frame, position)):
        marker, position = found[1][0], found.start(2) + int.from_bytes(found[2])
        yield marker, frame[found.end() : position]
    yield 0, frame[position:]


@cache
def standard_tables() -> bytes:
    """The standard's example Huffman tables, as a segment. Pillow writes them by default."""
    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, "JPEG")
    tables = b"".join(data for marker, data in _segments(file.getvalue()) if marker == 0xC4)
    return b"\xff\xc4" + (len(tables) + 2).to_bytes(2) + tables


@lru_cache(16)
def _lookup(table: bytes) -> _Lookup:
    lengths = (length for length in range(1, 17) for _ in range(table[length - 1]))
    lookup: _Lookup = []
    for entry in zip(lengths, table[16:], strict=True):
        lookup += [entry] * min(1 << 16 - entry[0], (1 << 16) - len(lookup))
    return lookup


def read_components(frame: bytes, width: int, height: int) -> list[Component]:
    try:
        return _read(frame, width, height)
    except (ValueError, LookupError):
        raise RowcastError(
            "the frame is not a whole baseline JPEG. Capture another, or name a picture .jpg."
        ) from None


def _read(frame: bytes, width: int, height: int) -> list[Component]:
    codes, steps, others = {}, {}, {}
    for marker, data in [(0xC4, standard_tables()[4:]), *_segments(frame)]:
        others[0xC0 if marker == 0xC1 else marker] = data
        while marker == 0xC4 and data:
            end = 17 + sum(data[1:17])
            codes[data[0]], data = data[1:end], data[end:]
        while marker == 0xDB and data:
            table = np.frombuffer(data, ">u2" if data[0] >> 4 else "u1", 64, 1)
            steps[data[0] & 15], data = table, data[1 + table.nbytes :]
    header, scan = others[0xC0], others[0xDA]
    size = int.from_bytes(header[3:5]), int.from_bytes(header[1:3])
    if size != (width, height):
        raise RowcastError(
            f"the JPEG is {size[0]}x{size[1]}, not {width}x{height}. Check --camera."
        )
    count = header[5]
    shapes = [divmod(each, 16)[::-1] if count > 1 else (1, 1) for each in header[7::3][:count]]
    if count not in (1, 3) or not {side for shape in shapes for side in shape} <= {1, 2}:
        raise ValueError
    rows, columns = -(-height // (8 * shapes[0][0])), -(-width // (8 * shapes[0][1]))
    tile = [
        (part, _lookup(codes[tables >> 4]), _lookup(codes[16 | tables & 15]))
        for part, tables in enumerate(scan[2 : 2 * count + 1 : 2])
        for _ in product(*map(range, shapes[part]))
    ]
    interval = int.from_bytes(others.get(0xDD, b"")[-2:]) or rows * columns
    coded, _ = _SCAN_END.split(others[0], 1)
    values = np.zeros((rows * columns, len(tile), 64), np.int64)
    for first, data in zip(range(0, len(values), interval), _RESTART.split(coded), strict=True):
        _read_interval(re.sub(rb"\xff+\0", b"\xff", data), tile, values[first : first + interval])
    components = []
    for part, (down, across) in enumerate(shapes):
        own = values[:, [each == part for each, *_ in tile]] * steps[header[8 + 3 * part]]
        blocks = own[..., np.argsort(ZIGZAG)].reshape(rows, columns, down, across, 64)
        blocks = blocks.swapaxes(1, 2).reshape(rows * down, columns * across, 8, 8)
        components.append(Component(blocks, down, across))
    return components


def _read_interval(
    data: bytes, tile: list[tuple[int, _Lookup, _Lookup]], values: NDArray[np.int64]
) -> None:
    bit, predictors, flat = 0, [0, 0, 0], values.reshape(-1)
    for block, (part, lookup, ac_lookup) in enumerate(tile * len(values)):
        index = -1
        while index < 63:
            bits = int.from_bytes(data[bit >> 3 : (bit >> 3) + 5].ljust(5)) >> 8 - bit % 8
            length, symbol = lookup[bits >> 16 & 0xFFFF]
            mask, used = (1 << symbol % 16) - 1, length + symbol % 16
            value = bits >> 32 - used & mask
            value -= mask * (2 * value <= mask)
            bit += used
            if index < 0:
                value = predictors[part] = predictors[part] + value
                symbol, lookup = 0, ac_lookup
            elif not mask and symbol != 0xF0:
                break
            index += symbol // 16 + 1
            flat[64 * block + index] = value
    if bit > 8 * len(data):
        raise ValueError
