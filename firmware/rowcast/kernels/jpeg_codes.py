"""Takes a JPEG's coded data out of its stuffing, and decodes its Huffman codes.

Before each block, the queue holds the longest block that there can be, or else all that is left.
So the loops over a block's codes check no bounds, and can always run to the block's end.

An entry of a table's lookup is `step << 8 | size << 4 | bits`. `step` is the coefficients that
the code moves on by, `size` is the bits of the value after it, and `bits` counts both.
"""

from typing import NamedTuple

from .. import jpeg_layout as at
from ..viper import ptr8, ptr16, ptr32, registers, viper
from .jpeg_plan import Plan, fail_if
from .scaling import unsigned_shift

# These steps lead out of a block's loops, each to a range of positions of its own.
_END_OF_BLOCK = 80
_LONG_CODE = 160  # the lookup does not have it

LAST_STORED = 64  # the word after the coefficients, which is 1 if the block has only its DC

_BITS, _SPARE, _CURSOR = range(3)  # a reader's registers. It holds 16 bits, plus the spare ones.


class _Sink(NamedTuple):
    coefficients: int
    offsets: int
    steps: int


@viper
def table_at(is_ac: int, number: int) -> int:
    """The place of a table's lookup."""
    if is_ac:
        return number * at.AC_TABLE_BYTES + at.TABLES_AT + 2 * at.DC_TABLE_BYTES
    return number * at.DC_TABLE_BYTES + at.TABLES_AT


@viper
def lookup_bits(is_ac: int) -> int:
    return is_ac * (at.AC_LOOKUP_BITS - at.DC_LOOKUP_BITS) + at.DC_LOOKUP_BITS


@viper
def _entry(symbol: int, length: int, is_ac: int) -> int:
    size = symbol & 15
    step = (symbol >> 4) * is_ac + 1
    if is_ac and not size and step != 16:
        step = _END_OF_BLOCK
    return (step << 4 | size) << 4 | size + length


@viper
def build_lookups(state: int) -> None:
    for which in range(4):
        is_ac = which >> 1
        width = lookup_bits(is_ac)
        cursor = state + table_at(is_ac, which & 1)
        end = cursor + (2 << width)
        for cell in range(cursor, end, 2):
            ptr16(cell)[0] = _LONG_CODE << 8
        code = 0
        number = 0
        for length in range(1, width + 1):
            count = ptr8(end + length)[at.TABLE_COUNTS - 1]
            code += count
            if code > 1 << length:
                ptr32(state)[at.STATUS] = at.DAMAGED
                count = 0
            for _ in range(count):
                symbol = ptr8(end + number)[at.TABLE_SYMBOLS]
                entry = _entry(symbol, length, is_ac)
                for _ in range(1 << width - length):
                    # An entry cannot count more bits, so these few go the slow way too.
                    if length + (symbol & 15) < 16:
                        ptr16(cursor)[0] = entry
                    cursor += 2
                number += 1
            code <<= 1
        ptr16(end)[0] = code
        ptr16(end)[1] = number


@viper
def restart_queue(state: int) -> None:
    words = ptr32(state)
    words[at.CURSOR] = at.QUEUE_END
    words[at.FILLED] = at.QUEUE_END
    words[at.FLOOR] = at.QUEUE_END + 1
    words[at.BITS] = 0
    words[at.BIT_COUNT] = 0
    words[at.MARKER] = 0
    words[at.RECENT] = 0
    words[at.PREDICTORS] = 0
    words[at.PREDICTORS + 1] = 0
    words[at.PREDICTORS + 2] = 0
    words[at.UNTIL_RESTART] = words[at.RESTART_INTERVAL]


@viper
def unread_bits(state: int) -> int:
    words = ptr32(state)
    return (words[at.CURSOR] - words[at.FILLED]) * 8 + words[at.BIT_COUNT]


@viper
def top_up(state: int, source: int) -> None:
    """Makes the queue ready for the next block, or else sets the status."""
    words = ptr32(state)
    if words[at.CURSOR] < at.QUEUE_AT + at.LONGEST_BLOCK:
        rise = at.QUEUE_END - words[at.CURSOR] & -4
        lowest = state + (words[at.FILLED] & -4)
        cell = state + at.QUEUE_END - rise
        while cell - lowest > 0:
            cell -= 4
            ptr32(cell + rise)[0] = ptr32(cell)[0]
        words[at.CURSOR] += rise
        words[at.FILLED] += rise
    _unstuff(state, source)
    floor = words[at.FILLED] + at.LONGEST_BLOCK
    if words[at.MARKER]:
        # The reader runs up to four bytes ahead. Any further, and it has used bits that never came.
        floor = words[at.FILLED] - 4
        if floor < at.QUEUE_AT + at.LONGEST_BLOCK:
            floor = at.QUEUE_AT + at.LONGEST_BLOCK
        fail_if(state, unread_bits(state) >> 31, at.CUT)
    elif words[at.CURSOR] < floor:
        words[at.STATUS] = at.STARVED
    words[at.FLOOR] = floor


@viper
def _unstuff(state: int, source: int) -> None:
    """Moves bytes to the queue until it is full, the input ends or a marker comes."""
    words = ptr32(state)
    cursor = source + words[at.INPUT_AT]
    target = state + words[at.FILLED]
    count = 1
    while count and not words[at.MARKER]:
        count = target - state - at.QUEUE_AT
        left = words[at.INPUT_END] + source - cursor
        if count > left:
            count = left
        if count:
            byte = ptr8(cursor)[0]
            cursor += 1
            if byte == 0xFF:
                words[at.RECENT] = byte
            elif words[at.RECENT]:
                words[at.RECENT] = 0
                words[at.MARKER] = byte
                if not byte:
                    target -= 1
                    ptr8(target)[0] = 0xFF
            else:
                target -= 1
                ptr8(target)[0] = byte
                cursor, target = _copy_plain(cursor, target, count - 1)
    words[at.INPUT_AT] = cursor - source
    words[at.FILLED] = target - state


@viper
def _copy_plain(cursor: int, target: int, count: int) -> tuple[int, int]:
    """Copies up to `count` bytes, and stops before a 0xFF."""
    stop = cursor + count
    while cursor != stop and ptr8(cursor)[0] != 0xFF:
        target -= 1
        ptr8(target)[0] = ptr8(cursor)[0]
        cursor += 1
    return cursor, target


@viper
def open_reader(state: int) -> list[int]:
    reader = registers(3)
    reader[_BITS] = ptr32(state)[at.BITS]
    reader[_SPARE] = ptr32(state)[at.BIT_COUNT] - 16
    reader[_CURSOR] = state + ptr32(state)[at.CURSOR]
    return reader


@viper
def close_reader(state: int, reader: list[int]) -> None:
    ptr32(state)[at.BITS] = reader[_BITS]
    ptr32(state)[at.BIT_COUNT] = reader[_SPARE] + 16
    ptr32(state)[at.CURSOR] = reader[_CURSOR] - state


@viper
def headroom(state: int, reader: list[int]) -> int:
    """It is negative when the queue needs a top-up."""
    return reader[_CURSOR] - state - ptr32(state)[at.FLOOR]


@viper
def _refill(reader: list[int]) -> None:
    if reader[_SPARE] < 0:
        reader[_CURSOR] -= 2
        reader[_BITS] |= ptr16(reader[_CURSOR])[0] << -reader[_SPARE]
        reader[_SPARE] += 16


@viper
def _peek(reader: list[int], count: int) -> int:
    return unsigned_shift(reader[_BITS], 32 - count)


@viper
def _drop(reader: list[int], count: int) -> None:
    reader[_BITS] <<= count
    reader[_SPARE] -= count


@viper
def _value(reader: list[int], entry: int) -> int:
    """The value that follows the entry's code. One whose first bit is 0 is negative."""
    mask = (1 << (entry >> 4 & 15)) - 1
    value = reader[_BITS] >> 32 - (entry & 15) & mask
    if value + value <= mask:
        value -= mask
    return value


@viper
def _long_code(state: int, reader: list[int], table: int, is_ac: int) -> int:
    """Reads a code a bit at a time. Returns an entry for the value alone."""
    length = lookup_bits(is_ac)
    table += 2 << length
    first = ptr16(table)[0]
    number = ptr16(table)[1]
    bits = _peek(reader, 16)
    if bits >> 15 - length < first:
        length = 0
        first = 0
        number = 0
    count = 0
    rank = 0
    while rank >= count and length < 16:
        count = ptr8(table + length)[at.TABLE_COUNTS]
        length += 1
        rank = (bits >> 16 - length) - first
        first = first + count << 1
        number += count
    symbol = 0
    if rank < count:
        symbol = ptr8(table + number - count + rank)[at.TABLE_SYMBOLS]
    else:
        ptr32(state)[at.STATUS] = at.DAMAGED
    _drop(reader, length)
    _refill(reader)
    return _entry(symbol, 0, is_ac)


@viper
def _store(sink: _Sink, position: int, value: int) -> None:
    """`position` counts from 1."""
    value *= ptr16(sink.steps - 2)[position]
    ptr32(sink.coefficients + ptr8(sink.offsets - 1)[position])[0] = value
    ptr32(sink.coefficients)[LAST_STORED] = position


@viper
def read_block(plan: Plan, reader: list[int], block: int, kept: int) -> None:
    """Reads all of a block's codes, and stores its first `kept` coefficients."""
    state = plan.state
    fields = ptr16(block)
    sink = _Sink(state + at.COEFFICIENTS_AT, plan.weights, state + fields[at.BLOCK_STEPS])
    table = state + fields[at.BLOCK_DC_TABLE]
    position = 0
    while position < 64:
        # This takes the DC, and then any code that the quick loops below have stopped at.
        _refill(reader)
        entry = _LONG_CODE << 8 if position else ptr16(table)[_peek(reader, at.DC_LOOKUP_BITS)]
        if entry >> 8 == _LONG_CODE:
            entry = _long_code(state, reader, table, position + 63 >> 6)
        if kept or fields[at.BLOCK_KEPT]:
            value = _value(reader, entry)
            if not position:
                predictor = state + fields[at.BLOCK_PREDICTOR]
                value += ptr32(predictor)[0]
                ptr32(predictor)[0] = value
            if position + (entry >> 8) <= kept:
                _store(sink, position + (entry >> 8), value)
        position += entry >> 8
        _drop(reader, entry & 15)
        table = state + fields[at.BLOCK_AC_TABLE]
        while position < kept:
            _refill(reader)
            entry = ptr16(table)[_peek(reader, at.AC_LOOKUP_BITS)]
            position += entry >> 8
            if position <= kept:
                _store(sink, position, _value(reader, entry))
            _drop(reader, entry & 15)
        while position < 64:
            _refill(reader)
            entry = ptr16(table)[_peek(reader, at.AC_LOOKUP_BITS)]
            position += entry >> 8
            _drop(reader, entry & 15)
        if position >= _LONG_CODE:
            position -= _LONG_CODE
    if position < _END_OF_BLOCK and position != 64:
        ptr32(state)[at.STATUS] = at.DAMAGED
