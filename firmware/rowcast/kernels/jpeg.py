"""Decodes a JPEG frame, a row of MCUs at a time, and gives out its pixels row by row.

When it needs more of a stream, has finished or has met a fault, it has the sequencer call
`rowcast.jpeg`, and then run the same unit again. So all that it knows is kept in its state.
A call with no channels is an errand: it decodes what it can for its row, and gives out nothing.
"""

from .. import jpeg_layout as at
from .. import layout
from ..viper import NATIVE, kernel, ptr8, ptr16, ptr32, viper
from . import jpeg_codes, jpeg_pixels
from .jpeg_header import read_header
from .jpeg_plan import (
    JPEG_HEIGHT,
    JPEG_IS_AIMED,
    JPEG_LEFT,
    JPEG_STANDARD_BYTES,
    JPEG_TOP,
    JPEG_WIDTH,
    WEIGHTS_STANDARD,
    Plan,
    fail_if,
    plan_of,
    plane_at,
)
from .memory import (
    copy_bytes,
    fill_words,
    load_address,
    nearby,
    parameter,
    source_row,
    store_address,
)

_TABLES_WORD = layout.CONTROL_REGIONS + 2 * layout.REGION_TABLES
_FIRST_RESTART = 0xD0
_SPARE_BITS = 39  # Besides zeros, some cameras put up to four bytes of anything before a marker.
_DONE = 1 << 20  # Y has this value once the frame's last marker is read


@kernel
def decode_jpeg(call: int) -> None:
    plan = plan_of(call)
    words = ptr32(plan.state)
    row = ptr32(call)[layout.CALL_ROW]
    y = row + parameter(call, JPEG_TOP)
    needed = y + plan.context
    if row == parameter(call, layout.NODE_ROWS) - 1 or needed >= plan.height:
        needed = _DONE - 1  # A fault may show only at the frame's end.
    while words[at.Y] * (words[at.PHASE] >> 2) <= needed and not words[at.STATUS]:
        _work(call, plan)
    if not NATIVE or ptr32(call)[layout.CALL_CHANNELS]:
        if words[at.STATUS]:
            _call_hook(call, plan.state)
        elif y >= words[at.WINDOW_TOP] and y < words[at.WINDOW_BOTTOM]:
            _write_row(call, plan, y)


@viper
def _work(call: int, plan: Plan) -> None:
    state = plan.state
    words = ptr32(state)
    source = state + at.INBOX_AT if words[at.IS_STREAM] else source_row(call, 0)
    phase = words[at.PHASE]
    if phase != at.PHASE_SCAN:
        start, end = words[at.INPUT_AT], words[at.INPUT_END]
        if phase == at.PHASE_NEW:
            _begin(call, plan)
            source = plan.weights + WEIGHTS_STANDARD
            start, end = 0, parameter(call, JPEG_STANDARD_BYTES)
        fail_if(state, end - start - 1 >> 31, at.STARVED)
        start = read_header(call, plan, source, start, end)
        if phase == at.PHASE_NEW:
            words[at.PHASE] = at.PHASE_PADDING
            words[at.MARKER] = 0
        else:
            words[at.INPUT_AT] = start
    elif words[at.CURSOR] < words[at.FLOOR]:
        jpeg_codes.top_up(state, source)
    elif words[at.Y] >= plan.height or (words[at.RESTART_INTERVAL] and not words[at.UNTIL_RESTART]):
        _end_interval(plan)
    else:
        _decode_blocks(plan)


@viper
def _begin(call: int, plan: Plan) -> None:
    words = ptr32(plan.state)
    fill_words(plan.state + 4 * at.MARKER, at.QUEUE_AT - 4 * at.MARKER, 0)
    fill_words(plan.state + at.COMMON_BYTES, plan.band - at.COMMON_BYTES, 0)
    words[at.PHASE] = at.PHASE_STANDARD_TABLES
    words[at.WANTED_SIZE] = parameter(call, JPEG_HEIGHT) << 16 | parameter(call, JPEG_WIDTH)
    if not parameter(call, JPEG_IS_AIMED):
        top = parameter(call, JPEG_TOP)
        words[at.WINDOW_LEFT] = plan.band_left
        words[at.WINDOW_RIGHT] = plan.band_left + plan.stride
        words[at.WINDOW_TOP] = top - plan.context if top else 0
        words[at.WINDOW_BOTTOM] = top + parameter(call, layout.NODE_ROWS) + plan.context


@viper
def _end_interval(plan: Plan) -> None:
    """The coded data must end here, but for padding, and with the marker that is due."""
    state = nearby(plan.state)
    words = ptr32(state)
    unread = jpeg_codes.unread_bits(state)
    is_last = plan.height - 1 - words[at.Y] >> 31
    due = at.END_OF_IMAGE if is_last else (words[at.RESTARTS] & 7) + _FIRST_RESTART
    marker = words[at.MARKER]
    if unread < 0 or (marker != due and marker | 1 == at.END_OF_IMAGE):
        words[at.STATUS] = at.CUT
    elif unread > _SPARE_BITS and not ptr8(state)[words[at.FILLED]]:
        words[at.FILLED] += 1
    elif unread <= _SPARE_BITS and not marker:
        words[at.FLOOR] = at.QUEUE_END + 1
    elif marker != due or unread > _SPARE_BITS:
        words[at.STATUS] = at.DAMAGED
    elif is_last:
        words[at.STATUS] = at.FINISHED
        words[at.Y] = _DONE
    else:
        words[at.RESTARTS] += 1
        jpeg_codes.restart_queue(state)


@viper
def _decode_blocks(plan: Plan) -> None:
    """Goes on until the queue runs low, or the row of MCUs or the restart interval ends."""
    state = plan.state
    words = ptr32(state)
    block = state + words[at.BLOCK]
    top = words[at.Y]
    # In a row that is not shown, the window has no columns.
    right = 0
    if top < words[at.WINDOW_BOTTOM] and top + words[at.MCU_HEIGHT] > words[at.WINDOW_TOP]:
        right = words[at.WINDOW_RIGHT]
        if plan.context and top != words[at.BAND_TOP]:
            _keep_last_rows(plan)
        words[at.BAND_TOP] = top
    shown = _is_shown(words, words[at.X], right)
    reader = jpeg_codes.open_reader(state)
    floor, end = state + words[at.FLOOR], state + words[at.BLOCKS_END]
    while jpeg_codes.cursor_of(reader) - floor >= 0:
        has_detail = jpeg_codes.read_block(plan, reader, block, shown)
        record = nearby(block)
        following = nearby(record + at.BLOCK_BYTES)
        block = following
        coefficients = ptr16(record)[at.BLOCK_COEFFICIENTS] & shown
        if coefficients:
            aside = jpeg_codes.copy_of(reader)
            target = record + ptr32(record)[at.BLOCK_TARGET]
            column = words[at.X] - plan.band_left
            if plan.context and target - state >= plane_at(plan, 1):
                column >>= words[at.HALF_COLUMNS]
            jpeg_pixels.draw_block(
                plan, record, record + coefficients, nearby(target + column), has_detail
            )
            jpeg_codes.restore(reader, aside)
        if following == end:
            block = state + at.BLOCKS_AT
            near = ptr32(nearby(state))
            x = near[at.X] + near[at.MCU_WIDTH]
            # With no restarts it counts down from 0, and so never comes to it.
            left = near[at.UNTIL_RESTART] - 1
            near[at.UNTIL_RESTART] = left
            if x >= plan.width:
                x = 0
                near[at.Y] += near[at.MCU_HEIGHT]
            near[at.X] = x
            shown = _is_shown(near, x, right)
            if not x or not left:
                floor = state + at.COMMON_BYTES  # That ends the loop.
    words[at.BLOCK] = block - state
    jpeg_codes.close_reader(state, reader)
    fail_if(state, jpeg_codes.unread_bits(state) >> 31, at.CUT)


@viper
def _is_shown(words: ptr32, x: int, right: int) -> int:
    """All ones if the MCU at `x` touches the window, and otherwise 0."""
    return (x - right & words[at.WINDOW_LEFT] - words[at.MCU_WIDTH] - x) >> 31


@viper
def _keep_last_rows(plan: Plan) -> None:
    """The rows on either side of the edge between two bands share their chroma."""
    words = ptr32(plan.state)
    rows = words[at.MCU_HEIGHT]
    for component in range(3):
        above = plan.state + plane_at(plan, component) - plan.stride
        copy_bytes(above, above + rows * plan.stride, plan.stride, 4)
        rows = words[at.MCU_HEIGHT] >> words[at.HALF_ROWS]


@viper
def _write_row(call: int, plan: Plan, y: int) -> None:
    """Colour is RGB at full scale. Reduced, the row holds one plane after another."""
    words = ptr32(plan.state)
    target = load_address(call, layout.CALL_OUTPUT)
    first, width = parameter(call, JPEG_LEFT), parameter(call, layout.NODE_WIDTH)
    if not plan.context:
        offset = first - plan.band_left
        line = (y - words[at.BAND_TOP]) * plan.stride + plan.state + plan.band + offset
        for plane in range(target, target + plan.channels * width, width):
            copy_bytes(plane, line, width, offset | width)
            line += plan.plane_bytes
    else:
        left, right = first, first + width
        if left < words[at.WINDOW_LEFT]:
            left = words[at.WINDOW_LEFT]
        if right > words[at.WINDOW_RIGHT]:
            right = words[at.WINDOW_RIGHT]
        jpeg_pixels.write_colours(plan, target + 3 * (left - first), y, left, right)


@viper
def _call_hook(control: int, state: int) -> None:
    """Takes this unit off the node's count, and gives the sequencer the hook's one step."""
    tables = load_address(control, _TABLES_WORD)
    counters = control + ptr32(tables)[layout.TABLES_COUNTERS]
    fields = ptr16(counters + ptr32(control)[layout.CALL_INDEX] * layout.COUNTER_BYTES)
    fields[layout.COUNTER_ROWS] -= 1
    if not fields[layout.COUNTER_SLOT]:
        record = load_address(control, layout.CALL_NODE)
        fields[layout.COUNTER_SLOT] = ptr16(record)[layout.NODE_RING_ROWS]
    fields[layout.COUNTER_SLOT] -= 1
    ptr32(control)[layout.CONTROL_POSITION] -= 1
    copy_bytes(state + 4 * at.SAVED_CONTROL, control, 4 * at.SAVED_WORDS, 4)
    store_address(control, _TABLES_WORD, state + 4 * at.HOOK_STEP)
    ptr32(control)[layout.CONTROL_POSITION] = 0
