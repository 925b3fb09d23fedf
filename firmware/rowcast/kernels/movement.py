"""One kernel for every op that only moves values: it follows a list of moves."""

from .. import layout
from ..viper import kernel, ptr8, ptr32, viper
from .memory import (
    copy_bytes,
    fill_bytes,
    load_address,
    load_signed,
    output_row,
    parameter,
)

MOVE_COUNT = layout.NODE_PARAMETERS
MOVE_FILLS = MOVE_COUNT + 1  # whether the moves leave gaps
MOVE_FILL = MOVE_COUNT + 2
MOVE_BY_ROW = MOVE_COUNT + 3  # whether a slot and an offset for each row follow the moves

# A move's 32-bit words. It copies _RUNS runs of _SIZE bytes from the window row in one slot.
_SLOT, _SOURCE, _TARGET, _SIZE, _RUNS, _SOURCE_STEP, _TARGET_STEP = range(7)
_MOVE_BYTES = 28


@kernel
def move(call: int) -> None:
    row, length = output_row(call)
    moves = load_address(call, layout.CALL_WEIGHTS)
    end = moves + parameter(call, MOVE_COUNT) * _MOVE_BYTES
    slots = call + 4 * layout.CALL_ROWS
    skipped = 0
    if parameter(call, MOVE_BY_ROW):
        entry = end + 8 * ptr32(call)[layout.CALL_ROW]
        slots += ptr32(entry)[0]
        skipped = ptr32(entry)[1]
    if parameter(call, MOVE_FILLS):
        fill_bytes(row, length, parameter(call, MOVE_FILL), row | length)
    for each in range(moves, end, _MOVE_BYTES):
        source = load_address(slots + ptr32(each)[_SLOT], 0)
        if source:
            _copy_runs(each, row + ptr32(each)[_TARGET], source + skipped + ptr32(each)[_SOURCE])


@viper
def _copy_runs(record: int, target: int, source: int) -> None:
    size = ptr32(record)[_SIZE]
    source_step = load_signed(record, _SOURCE_STEP)
    target_step = ptr32(record)[_TARGET_STEP]
    end = target + ptr32(record)[_RUNS] * target_step
    if size == 1:
        for byte in range(target, end, target_step):
            ptr8(byte)[0] = ptr8(source)[0]
            source += source_step
    else:
        for run in range(target, end, target_step):
            copy_bytes(run, source, size, run | source | size)
            source += source_step
