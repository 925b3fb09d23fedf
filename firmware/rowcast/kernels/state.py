"""Kernels that keep plain values from one run to the next."""

from .. import layout
from ..viper import kernel, ptr16, ptr32
from .memory import copy_bytes, load_address, output_row, parameter, source_row, state_address

APPENDED_ROWS = layout.NODE_PARAMETERS
RING_ROWS = APPENDED_ROWS + 1


@kernel
def append_rows(call: int) -> None:
    """Writes the source's rows over the oldest in a ring, whose phase is the word after it."""
    _, length = output_row(call)
    ring = state_address(call)
    phase = ring + (parameter(call, RING_ROWS) * length + 3 & -4)
    slot = ptr32(phase)[0]
    for index in range(parameter(call, APPENDED_ROWS)):
        copy_bytes(ring + slot * length, source_row(call, index), length, length)
        slot += 1
        if slot == parameter(call, RING_ROWS):
            slot = 0
    ptr32(phase)[0] = slot
    # The sequencer finds a ring's rows by its node's counters, which each frame starts at zero.
    tables = load_address(call, layout.CONTROL_REGIONS + 2 * layout.REGION_TABLES)
    counters = call + ptr32(tables)[layout.TABLES_COUNTERS]
    counters += layout.COUNTER_BYTES * ptr32(call)[layout.CALL_INDEX]
    ptr16(counters)[layout.COUNTER_ROWS] = parameter(call, RING_ROWS)
    ptr16(counters)[layout.COUNTER_SLOT] = slot


@kernel
def recall(call: int) -> None:
    row, length = output_row(call)
    copy_bytes(row, state_address(call) + ptr32(call)[layout.CALL_ROW] * length, length, length)


@kernel
def remember(call: int) -> None:
    row, length = output_row(call)
    kept = state_address(call) + ptr32(call)[layout.CALL_ROW] * length
    copy_bytes(kept, source_row(call, 0), length, length)
    copy_bytes(row, kept, length, length)
