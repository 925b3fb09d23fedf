"""Reads a JPEG's header a byte at a time, so that it can stop wherever its input does."""

from .. import jpeg_layout as at
from ..viper import ptr8, ptr16, ptr32, viper
from .jpeg_codes import build_lookups, lookup_bits, restart_queue, table_at
from .jpeg_plan import JPEG_HEIGHT, JPEG_WIDTH, Plan, fail_if, plane_at
from .memory import fill_words, nearby, parameter

_BASELINE = 0xC0
_EXTENDED = 0xC1  # at 8 bits, it differs only in allowing 16-bit quantisation steps
_PROGRESSIVE = 0xC2
_HUFFMAN_TABLES = 0xC4
_START_OF_SCAN = 0xDA
_QUANTISATION_TABLES = 0xDB
_RESTART_INTERVAL = 0xDD
_APPLICATION = 0xE0  # The segments after this one may hold anything, even a whole JPEG.
_GREEN = ord("G")

# Bytes of the frame header, which ends with an identifier, a sampling and a table per component.
_PRECISION = at.FRAME_HEADER_AT
_COMPONENTS = at.FRAME_HEADER_AT + 5


@viper
def read_header(call: int, plan: Plan, source: int, position: int, end: int) -> int:
    """Takes bytes until the scan starts, and returns the position of the next."""
    words = ptr32(plan.state)
    while position != end and words[at.PHASE] != at.PHASE_SCAN and not words[at.STATUS]:
        recent = words[at.RECENT] << 8 | ptr8(source)[position]
        words[at.RECENT] = recent
        position += 1
        marker = words[at.MARKER]
        left = words[at.SEGMENT_LEFT]
        if recent & 0xFFFF == 0xFF00 | at.START_OF_IMAGE and not (
            left and (marker > _APPLICATION or marker == _QUANTISATION_TABLES)
        ):
            # If this frame has had a segment, it is cut short, and here is the next one.
            fail_if(plan.state, marker, at.CUT)
            words[at.MARKER] = at.START_OF_IMAGE if marker else 0
            words[at.PHASE] = at.PHASE_HEADER
            words[at.RECENT] = 0
        elif left > 1 and marker > _APPLICATION:
            # Exif data can be larger than the picture, so it is passed over in one step.
            skipped = end - position if end - position < left - 2 else left - 2
            position += skipped
            words[at.SEGMENT_LEFT] = left - 1 - skipped
        elif left:
            words[at.SEGMENT_LEFT] = left - 1
            _take(plan.state, marker, recent)
            if left == 1:
                words[at.RECENT] = 0
                if marker == _START_OF_SCAN:
                    _start_scan(call, plan)
        elif words[at.PHASE] != at.PHASE_PADDING:
            _between_segments(plan.state, recent)
    return position


@viper
def _between_segments(state: int, recent: int) -> None:
    state = nearby(state)
    words = ptr32(state)
    marker = recent >> 16 & 255
    if recent >> 24 & 255 == 0xFF and marker != 0xFF:
        length = (recent & 0xFFFF) - 2
        words[at.MARKER] = marker
        words[at.SEGMENT_LEFT] = length
        words[at.ITEM_INDEX] = 0
        words[at.RECENT] = 0
        fail_if(state, (length | marker - _BASELINE) >> 31, at.DAMAGED)
        if marker >> 4 == _BASELINE >> 4 and marker > _EXTENDED and marker != _HUFFMAN_TABLES:
            words[at.STATUS] = at.PROGRESSIVE if marker == _PROGRESSIVE else at.UNSUPPORTED
    elif recent & 0xFFFF == 0xFF00 | at.END_OF_IMAGE:
        words[at.STATUS] = at.CUT


@viper
def _take(state: int, marker: int, recent: int) -> None:
    """Stores the next byte of a segment, which is the lowest of `recent`."""
    state = nearby(state)
    words = ptr32(state)
    byte = recent & 255
    index = words[at.ITEM_INDEX]
    words[at.ITEM_INDEX] = index + 1
    if marker == _HUFFMAN_TABLES or marker == _QUANTISATION_TABLES:  # noqa: SIM109
        if marker == _HUFFMAN_TABLES:
            _take_code(state, index, byte)
        else:
            _take_step(state, index, recent)
        if index == words[at.ITEM_LAST]:
            words[at.ITEM_INDEX] = 0
        elif not words[at.SEGMENT_LEFT]:
            words[at.STATUS] = at.DAMAGED
    elif marker == _RESTART_INTERVAL:
        words[at.RESTART_INTERVAL] = recent & 0xFFFF
    elif index < at.HEADER_BYTES:
        if marker <= _EXTENDED:
            ptr8(state + index)[at.FRAME_HEADER_AT] = byte
        if marker == _START_OF_SCAN:
            ptr8(state + index)[at.SCAN_HEADER_AT] = byte


@viper
def _take_code(state: int, index: int, byte: int) -> None:
    """A Huffman table is its class and number, 16 counts of codes, and a symbol for each code."""
    words = ptr32(state)
    if index:
        ptr8(state + index)[words[at.ITEM_AT]] = byte
        if index <= 16:
            words[at.ITEM_LAST] += byte
            most = at.DC_SYMBOLS if words[at.ITEM_AT] < table_at(1, 0) else at.AC_SYMBOLS
            fail_if(state, most + 16 - words[at.ITEM_LAST] >> 31, at.DAMAGED)
    else:
        fail_if(state, byte & 0xEE, at.UNSUPPORTED)
        is_ac = byte >> 4 & 1
        table = table_at(is_ac, byte & 1) + (2 << lookup_bits(is_ac))
        words[at.ITEM_AT] = table + at.TABLE_COUNTS - 1
        words[at.ITEM_LAST] = 16


@viper
def _take_step(state: int, index: int, recent: int) -> None:
    """A quantisation table is its precision and number, and 64 steps of one or two bytes."""
    words = ptr32(state)
    if index:
        is_wide = words[at.ITEM_LAST] >> 7
        step = recent if is_wide else recent & 255
        ptr16(state + words[at.ITEM_AT])[index - 1 >> is_wide] = step
    else:
        fail_if(state, recent & 0xEC, at.DAMAGED)
        words[at.ITEM_AT] = (recent & 3) * 128 + at.STEPS_AT
        words[at.ITEM_LAST] = 64 << (recent >> 4 & 1)


@viper
def _number(state: int, place: int) -> int:
    return ptr8(state)[place] << 8 | ptr8(state)[place + 1]


@viper
def _start_scan(call: int, plan: Plan) -> None:
    state = nearby(plan.state)
    words = ptr32(state)
    header = ptr8(state)
    count = header[_COMPONENTS]
    if count == 1:
        header[_COMPONENTS + 2] = 0x11  # A lone component is not interleaved, whatever it says.
        if plan.channels == 3:
            fill_words(state + plan.band + plan.plane_bytes, 2 * plan.plane_bytes, -0x7F7F7F80)
    fail_if(state, header[_PRECISION] - 8 | (count | 2) - 3, at.UNSUPPORTED)
    fail_if(state, header[at.SCAN_HEADER_AT] - count, at.UNSUPPORTED)
    wrong_width = _number(state, at.FRAME_WIDTH_AT) - parameter(call, JPEG_WIDTH)
    wrong_height = _number(state, at.FRAME_HEIGHT_AT) - parameter(call, JPEG_HEIGHT)
    fail_if(state, wrong_width | wrong_height, at.WRONG_SIZE)
    fail_if(state, count - 1 >> 31, at.DAMAGED)
    words[at.BLOCKS_END] = at.BLOCKS_AT
    component = 0
    while component != count and not words[at.STATUS]:
        _list_blocks(plan, component)
        component += 1
    build_lookups(state)
    restart_queue(state)
    words[at.BLOCK] = at.BLOCKS_AT
    words[at.PHASE] = at.PHASE_SCAN


@viper
def _list_blocks(plan: Plan, component: int) -> None:
    """Writes a record for each of the component's blocks in an MCU."""
    state = nearby(plan.state)
    words = ptr32(state)
    framed = ptr8(state + 3 * component + _COMPONENTS + 1)
    scanned = ptr8(state + 2 * component + at.SCAN_HEADER_AT + 1)
    # Each half of a sampling is 1 or 2. The luma's is the largest, and the chroma's are alike.
    own = framed[1] - 0x11
    luma = ptr8(state)[_COMPONENTS + 2] - 0x11
    problem = own & -0x12 | (own | luma) - luma | scanned[1] & 0xEE | framed[2] >> 2
    if component == 2:
        problem |= framed[1] - ptr8(state)[_COMPONENTS + 5]
    if (component == 1 and framed[0] == _GREEN) or (own == 0x11 and component):
        problem = 1  # The components are R, G and B, or an MCU has too many blocks.
    fail_if(state, problem | framed[0] - scanned[0], at.UNSUPPORTED)
    steps = (framed[2] & 3) * 128 + at.STEPS_AT
    if not ptr16(state + steps)[0]:
        words[at.STATUS] = at.DAMAGED
    if not words[at.STATUS]:
        words[at.MCU_WIDTH] = plan.side << (luma >> 4)
        words[at.MCU_HEIGHT] = plan.side << (luma & 1)
        # Where it can, a larger transform makes up for a component that has fewer samples.
        sparse = luma - own if plan.channels == 3 else 0
        halves = sparse * plan.context
        width = plan.side << (sparse - halves >> 4)
        height = plan.side << (sparse - halves & 1)
        if plan.context:
            words[at.HALF_COLUMNS] = halves >> 4
            words[at.HALF_ROWS] = halves & 1
        is_used = component - plan.channels >> 31 & 1
        coefficients = at.COEFFICIENTS_AT
        if plan.band != at.COMMON_BYTES and component:
            coefficients = at.COMMON_BYTES
        last = 0
        while is_used and ptr8(plan.weights)[last] != (height * 8 + width - 9) * 4:
            last += 1
        for block in range(1 << (own >> 4) + (own & 1)):
            record = words[at.BLOCKS_END]
            words[at.BLOCKS_END] = record + at.BLOCK_BYTES
            fields = ptr16(state + record)
            fields[at.BLOCK_DC_TABLE] = table_at(0, scanned[1] >> 4) - record
            fields[at.BLOCK_AC_TABLE] = table_at(1, scanned[1] & 1) - record
            fields[at.BLOCK_STEPS] = steps - record
            fields[at.BLOCK_PREDICTOR] = 4 * component + at.PREDICTORS_AT - record
            fields[at.BLOCK_COEFFICIENTS] = (coefficients - record) * is_used
            fields[at.BLOCK_WIDTH] = width
            fields[at.BLOCK_HEIGHT] = height
            fields[at.BLOCK_LAST] = last
            offset = (block >> (own >> 4)) * height * plan.stride + (block & own >> 4) * width
            ptr32(state + record)[at.BLOCK_TARGET] = plane_at(plan, component) + offset - record
