"""Takes a JPEG's coded data out of its stuffing, and decodes its Huffman codes.

Before each block, the queue holds the longest block that there can be, or else all that is left.
So the loops over a block's codes check no bounds, and can always run to the block's end.

An entry of a table's lookup is `step << 8 | size << 4 | bits`. `step` is the coefficients that
the code moves on by, `size` is the bits of the value after it, and `bits` counts both.
"""

from typing import NamedTuple

from .. import jpeg_layout as at
from ..viper import ptr8, ptr16, ptr32, registers, unrolled, viper
from .jpeg_plan import Plan, fail_if
from .memory import nearby
from .scaling import unsigned_shift

# These steps lead out of a block's loops, each to a range of positions of its own.
_END_OF_BLOCK = 80
_LONG_CODE = 160  # the lookup does not have it

_RUN_BYTES = 8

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
    state = nearby(state)
    words = ptr32(state)
    words[at.CURSOR] = at.QUEUE_END
    words[at.FILLED] = at.QUEUE_END
    words[at.FLOOR] = at.QUEUE_END + 1
    words[at.BITS] = 0
    words[at.BIT_COUNT] = 0
    words[at.MARKER] = 0
    words[at.RECENT] = 0
    for component in unrolled(3):
        ptr32(state + at.PREDICTORS_AT)[component] = 0
    words[at.UNTIL_RESTART] = words[at.RESTART_INTERVAL]


@viper
def unread_bits(state: int) -> int:
    words = ptr32(state)
    return (words[at.CURSOR] - words[at.FILLED]) * 8 + words[at.BIT_COUNT]


@viper
def top_up(state: int, source: int) -> None:
    """Makes the queue ready for the next block, or else sets the status."""
    state = nearby(state)
    words = ptr32(state)
    if words[at.CURSOR] < at.QUEUE_AT + at.LONGEST_BLOCK:
        rise = at.QUEUE_END - words[at.CURSOR] & -16
        lowest = state + words[at.FILLED]
        cell = state + at.QUEUE_END - rise
        while cell - lowest > 0:
            cell -= 16
            higher = nearby(cell + rise)
            for index in unrolled(4):
                ptr32(higher)[index] = ptr32(cell)[index]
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
    """Copies whole runs of up to `count` bytes, and stops before any run that has a 0xFF."""
    cursor, target = nearby(cursor), nearby(target)
    stop = cursor + count
    while stop - cursor >= _RUN_BYTES:
        carries = 0
        target -= _RUN_BYTES
        for index in unrolled(_RUN_BYTES):
            byte = ptr8(cursor)[index]
            ptr8(target)[_RUN_BYTES - 1 - index] = byte
            carries |= byte + 1
        cursor += _RUN_BYTES
        if carries > 0xFF:
            cursor -= _RUN_BYTES
            target += _RUN_BYTES
            stop = cursor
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
def cursor_of(reader: list[int]) -> int:
    return reader[_CURSOR]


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
    table += 2 << lookup_bits(is_ac)
    bits = _peek(reader, 16)
    length, first, number = 0, 0, 0
    if is_ac and bits >> 15 - at.AC_LOOKUP_BITS >= ptr16(table)[0]:
        length, first, number = at.AC_LOOKUP_BITS, ptr16(table)[0], ptr16(table)[1]
    rank = 0  # among the codes of this length, less their count
    while rank >= 0 and length < 16:
        count = ptr8(table + length)[at.TABLE_COUNTS]
        length += 1
        first += count
        number += count
        rank = (bits >> 16 - length) - first
        first <<= 1
    symbol = 0
    if rank < 0:
        symbol = ptr8(table + number + rank)[at.TABLE_SYMBOLS]
    else:
        ptr32(state)[at.STATUS] = at.DAMAGED
    _drop(reader, length)
    _refill(reader)
    return _entry(symbol, 0, is_ac)


@viper
def copy_of(reader: list[int]) -> list[int]:
    """While a copy stands in for the reader, native code can use its registers for other work."""
    copy = registers(3)
    restore(copy, reader)
    return copy


@viper
def restore(reader: list[int], copy: list[int]) -> None:
    for index in unrolled(3):
        reader[index] = nearby(copy[index])


@viper
def _store(sink: _Sink, index: int, value: int) -> None:
    offset = ptr8(sink.offsets)[index]
    ptr32(sink.coefficients + offset)[0] = value * ptr16(sink.steps)[index]


@viper
def read_block(plan: Plan, reader: list[int], block: int, shown: int) -> int:
    """Reads all of a block's codes. If `shown` is all ones, it stores those that are needed.

    Returns 0 if the block is flat, which is to say that it has only its DC.
    """
    record = nearby(block)
    _refill(reader)
    entry = ptr16(_place(record, at.BLOCK_DC_TABLE))[_peek(reader, at.DC_LOOKUP_BITS)]
    if entry >> 8 == _LONG_CODE:
        aside = copy_of(reader)
        found = _long_code(plan.state, aside, _place(block, at.BLOCK_DC_TABLE), 0)
        restore(reader, aside)
        record, entry = nearby(block), nearby(found)
    table = _place(record, at.BLOCK_AC_TABLE)
    last = 0
    if ptr16(record)[at.BLOCK_COEFFICIENTS]:
        last = ptr16(record)[at.BLOCK_LAST] & shown
        value = _value(reader, entry)
        predictor = _place(record, at.BLOCK_PREDICTOR)
        value += ptr32(predictor)[0]
        ptr32(predictor)[0] = value
        value *= ptr16(_place(record, at.BLOCK_STEPS))[0]
        ptr32(_place(record, at.BLOCK_COEFFICIENTS))[0] = value
    _drop(reader, entry & 15)
    index = 0  # of the latest coefficient
    while index < 63:
        if index < last:
            index = _read_kept(reader, table, nearby(index), last, _sink(plan, block))
        near_table = nearby(table)
        while index < 63:
            entry = _next_entry(reader, near_table)
            index += entry >> 8
            _drop(reader, entry & 15)
        if index >= _LONG_CODE:
            aside, before = copy_of(reader), nearby(index)
            found = _long_code(plan.state, aside, table, 1)
            before += (found >> 8) - _LONG_CODE
            if before <= last:
                _store(_sink(plan, block), before, _value(aside, found))
            _drop(aside, found & 15)
            restore(reader, aside)
            index = nearby(before)
    if index < _END_OF_BLOCK and index != 63:
        ptr32(plan.state)[at.STATUS] = at.DAMAGED
    return index - _END_OF_BLOCK


@viper
def _place(record: int, field: int) -> int:
    return record + ptr16(record)[field]


@viper
def _sink(plan: Plan, block: int) -> _Sink:
    record = nearby(block)
    coefficients = _place(record, at.BLOCK_COEFFICIENTS)
    return _Sink(coefficients, plan.weights, _place(record, at.BLOCK_STEPS))


@viper
def _read_kept(outer: list[int], table: int, index: int, last: int, sink: _Sink) -> int:
    reader = copy_of(outer)
    while index < last:
        entry = _next_entry(reader, table)
        index += entry >> 8
        if index <= last:
            _store(sink, index, _value(reader, entry))
        _drop(reader, entry & 15)
    restore(outer, reader)
    return index


@viper
def _next_entry(reader: list[int], table: int) -> int:
    _refill(reader)
    return ptr16(table)[_peek(reader, at.AC_LOOKUP_BITS)]
