"""Cycles that a frame spends outside machine code: the bytecode loop, calls and file reads.

Measured on Pico firmware in an emulator, as docs/reference/benchmarks.md describes, and assumed for
every other board.
"""

FRAME = 6_000  # checking the frame and rewinding
ACTION = 1_100  # one trip round the bytecode loop, with its call of the sequencer
KERNEL_CALL = 450
SEEK = 12_000
READ = 2_000
READ_PER_BYTE = 3.4
DIVISION = 70

# The planner's figure for all that one unit costs besides its kernel's loops.
UNIT = 2_500


def read_cycles(size: int) -> int:
    return READ + round(READ_PER_BYTE * size)
