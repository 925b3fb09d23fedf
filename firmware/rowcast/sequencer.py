"""Walks the sequence table, and describes each unit of work in a call record.

`control` is the address of the control block, which is the sequencer's own state. `call` is the
address of the record that a kernel will read. bookmarks.py takes the sequencer back.
"""

from . import layout
from .kernels.memory import fill_words, load_address, store_address
from .viper import NATIVE, ptr16, ptr32, viper


@viper
def start(control: int, tables: int, weights: int, frame: int) -> int:
    """Rewinds to the top of a frame, which is 0 for a stream. Returns 1 if RAM is misaligned."""
    if (control | weights) & 3:
        return 1
    position = control + 4 * layout.CONTROL_POSITION
    fill_words(position, 4 * (layout.CONTROL_WORDS - layout.CONTROL_POSITION), 0)
    counters = control + ptr32(tables)[layout.TABLES_COUNTERS]
    fill_words(counters, layout.COUNTER_BYTES * ptr32(tables)[layout.TABLES_NODES], 0)
    store_address(control, layout.CONTROL_REGIONS + 2 * layout.REGION_ARENA, control)
    store_address(control, layout.CONTROL_REGIONS + 2 * layout.REGION_TABLES, tables)
    store_address(control, layout.CONTROL_REGIONS + 2 * layout.REGION_WEIGHTS, weights)
    store_address(control, layout.CONTROL_REGIONS + 2 * layout.REGION_FRAME, frame)
    return 0


@viper
def advance(control: int) -> int:
    """In format 1 there is one call record, and it has the control block's address."""
    return next_action(control, control)


@viper
def next_action(control: int, call: int) -> int:
    """Moves on to the next action that the caller must take, and returns it."""
    tables = _region(control, layout.REGION_TABLES)
    sequence = tables + ptr32(tables)[layout.TABLES_SEQUENCE]
    position = ptr32(control)[layout.CONTROL_POSITION]
    action = -1
    while action < 0:
        step = ptr16(sequence)[position]
        kind = step >> layout.STEP_SHIFT
        operand = step - (kind << layout.STEP_SHIFT)
        position += 1
        if kind == layout.STEP_RUN:
            action = _prepare_unit(control, call, tables, operand)
            if (
                ptr16(sequence)[position]
                == layout.STEP_LONG << layout.STEP_SHIFT | layout.LONG_PART
            ):
                action = -1
        elif kind == layout.STEP_REPEAT:
            counter = control + 4 * layout.CONTROL_LOOPS + 2 * ptr16(sequence)[position + 1]
            rounds = ptr16(counter)[0] + 1
            if rounds == ptr16(sequence)[position]:
                rounds = 0
                position += 2
            else:
                position -= operand + 1
            ptr16(counter)[0] = rounds
        elif kind == layout.STEP_ACT:
            action = operand
        else:
            action = _long_step(control, call, operand, sequence + 2 * position)
            position += layout.LONG_FIELDS - 1
    ptr32(control)[layout.CONTROL_POSITION] = position
    return action


@viper
def _number(fields: int, index: int) -> int:
    return ptr16(fields)[index + 1] << 16 | ptr16(fields)[index]


@viper
def _long_step(control: int, call: int, operand: int, fields: int) -> int:
    first = _number(fields, 0)
    second = _number(fields, 2)
    third = _number(fields, 4)
    if operand == layout.LONG_PART:
        ptr32(call)[layout.CALL_FIRST_CHANNEL] = ptr32(call)[layout.CALL_FIRST_CHANNEL] + first
        ptr32(call)[layout.CALL_CHANNELS] = second
        weights = load_address(call, layout.CALL_WEIGHTS)
        store_address(call, layout.CALL_WEIGHTS, weights + third)
        return _kernel_action(load_address(call, layout.CALL_NODE))
    step = 4 - 8 * operand
    source = control + first
    target = control + second
    if NATIVE and operand == layout.LONG_CODE:
        tables = _region(control, layout.REGION_TABLES)
        for _ in range(2):  # The loop locates both places with one copy of that code.
            target = source
            source = _locate(control, tables, second)
            second = first
        ptr32(control)[layout.CONTROL_CODE] = target
        ptr32(control)[layout.CONTROL_CODE_BYTES] = third
        ptr32(control)[layout.CONTROL_CODE_ENTRY] = 0
        step = 4
        if source == target:
            third = 0
    while third:
        ptr32(target)[0] = ptr32(source)[0]
        source += step
        target += step
        third -= 4
    return -1


@viper
def _kernel_action(record: int) -> int:
    return ptr16(record)[layout.NODE_KERNEL] << layout.ACTION_SHIFT | layout.ACTION_KERNEL


@viper
def _region(control: int, region: int) -> int:
    return load_address(control + layout.ADDRESS_BYTES * region, layout.CONTROL_REGIONS)


@viper
def _locate(control: int, tables: int, place: int) -> int:
    """The address of a place. A row that starts in one piece of the arena also ends in it."""
    region = place >> layout.REGION_SHIFT
    place -= region << layout.REGION_SHIFT
    spacing = ptr32(tables)[layout.TABLES_PIECE_BYTES]
    if spacing and not region:
        region = place // spacing
        place -= region * spacing
        region += ptr32(tables)[layout.TABLES_PIECES]
    return _region(control, region) + place


@viper
def _node(control: int, tables: int, index: int) -> tuple[int, int, int]:
    """The addresses of a node's buffer entry, structure record and counters."""
    entry = tables + ptr32(tables)[layout.TABLES_BUFFERS] + index * (4 * layout.BUFFER_WORDS)
    counters = control + ptr32(tables)[layout.TABLES_COUNTERS] + index * layout.COUNTER_BYTES
    return entry, tables + ptr32(entry)[layout.BUFFER_RECORD], counters


@viper
def _row_bytes(record: int) -> int:
    return ptr16(record)[layout.NODE_WIDTH] * ptr16(record)[layout.NODE_CHANNELS]


@viper
def _prepare_unit(control: int, call: int, tables: int, index: int) -> int:
    """Counts the node's next row as made, and returns the action that makes it, or -1."""
    entry, record, counters = _node(control, tables, index)
    row = ptr16(counters)[layout.COUNTER_ROWS]
    slot = ptr16(counters)[layout.COUNTER_SLOT]
    ptr16(counters)[layout.COUNTER_ROWS] = row + 1
    ptr16(counters)[layout.COUNTER_SLOT] = slot + 1
    if slot + 1 == ptr16(record)[layout.NODE_RING_ROWS]:
        ptr16(counters)[layout.COUNTER_SLOT] = 0
    if not index:
        if _region(control, layout.REGION_FRAME):
            return -1
        return slot << layout.ACTION_SHIFT | layout.ACTION_FETCH

    ptr32(call)[layout.CALL_INDEX] = index
    ptr32(call)[layout.CALL_ROW] = row
    store_address(call, layout.CALL_NODE, record)
    offset = slot * _row_bytes(record)
    for word in range(3):  # the output row, the weights and the scratch
        place = ptr32(entry)[layout.BUFFER_RING + word] + offset
        store_address(call, layout.CALL_OUTPUT + 2 * word, _locate(control, tables, place))
        offset = 0
    _choose_channels(control, call, record, counters)
    list_sources(control, call, tables, record, row)
    return _kernel_action(record)


@viper
def list_sources(control: int, call: int, tables: int, record: int, row: int) -> None:
    """It changes nothing but the call record, so on two cores each lists its own call's rows."""
    rows = call + 4 * layout.CALL_ROWS
    first = record - ptr16(record)[layout.NODE_SOURCES] * (2 * layout.SOURCE_FIELDS)
    for source in range(first, record, 2 * layout.SOURCE_FIELDS):
        rows = _list_window(control, call, tables, source, row, rows)


@viper
def _choose_channels(control: int, call: int, record: int, counters: int) -> None:
    """A layer whose weights do not fit at once makes all its rows for a few channels at a time."""
    first = ptr32(control)[layout.CONTROL_PASS_START]
    count = ptr16(record)[layout.NODE_CHANNELS] - first
    following = 0
    if count > ptr16(record)[layout.NODE_PASS_CHANNELS]:
        count = ptr16(record)[layout.NODE_PASS_CHANNELS]
        following = first + count
    ptr32(call)[layout.CALL_FIRST_CHANNEL] = first
    ptr32(call)[layout.CALL_CHANNELS] = count
    if ptr16(counters)[layout.COUNTER_ROWS] == ptr16(record)[layout.NODE_ROWS]:
        ptr32(control)[layout.CONTROL_PASS_START] = following
        if following:
            ptr32(counters)[0] = 0


@viper
def _list_window(control: int, call: int, tables: int, source: int, row: int, rows: int) -> int:
    """Writes the address of each source row under the window, and returns the next free slot."""
    index = ptr16(source)[layout.SOURCE_NODE]
    _, record, counters = _node(control, tables, index)
    top = row * ptr16(source)[layout.SOURCE_STRIDE] + layout.PADDING_BIAS
    top -= ptr16(source)[layout.SOURCE_PADDING]
    if ptr16(source)[layout.SOURCE_DIVISOR] - 1:
        top //= ptr16(source)[layout.SOURCE_DIVISOR]
    ptr32(call)[layout.CALL_TOP] = top

    ring = _number(source, layout.SOURCE_RING)
    row_bytes = _row_bytes(record)
    shift = ptr16(counters)[layout.COUNTER_SLOT] - ptr16(counters)[layout.COUNTER_ROWS]
    if not index and _region(control, layout.REGION_FRAME):
        # The caller's buffer stands in for the frame's ring, as a page.
        ring = layout.REGION_FRAME << layout.REGION_SHIFT
        shift = 0
    for _ in range(ptr16(source)[layout.SOURCE_TAPS]):
        address = 0
        if (ptr16(source)[layout.SOURCE_ROWS] - 1 - top | top) >= 0:
            slot = top + shift
            while slot < 0:
                slot += ptr16(record)[layout.NODE_RING_ROWS]
            address = _locate(control, tables, slot * row_bytes + ring)
        store_address(rows, 0, address)
        rows += layout.ADDRESS_BYTES
        top += ptr16(source)[layout.SOURCE_DILATION]
    return rows
