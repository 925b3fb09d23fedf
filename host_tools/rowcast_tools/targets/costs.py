"""What a frame spends outside machine code: the bytecode loop, calls, file reads and bus waits.

The Pico's costs were counted in an emulator. The ESP32 family's are estimates, checked only against
whole frames there. The waits come from the width and the clock of each bus, and were not measured.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from .boards import Board

DIVISION = 70
_FLASH_BLOCK = 4096


@dataclass(frozen=True, kw_only=True)
class Costs:
    """The firmware's work is in cycles on a Pico, and in instructions on an ESP32."""

    frame: int  # checking the frame and rewinding
    action: int  # one trip round the bytecode loop, with its call of the sequencer
    kernel_call: int
    seek: int
    read: int
    read_per_byte: float
    read_per_block: int = 0  # for each further block of flash that a read reaches
    widening_per_byte: float = 11  # added to a read if the file has 4-bit weights
    pace: float = 1  # cycles for each unit of the firmware's work, with its stalls
    flash_wait: float = 0  # cycles that each byte from flash spends on the bus
    psram_wait: float = 0  # the same for weights in PSRAM, if that is where they lie
    cache_bytes: int = 0  # weights that stay in the cache between one row and the next
    unit: int = 2_500  # the planner's figure for all that a unit costs besides its kernel's loops

    def read_work(self, size: int) -> int:
        return self.read + round((self.read_per_byte + self.read_per_block / _FLASH_BLOCK) * size)

    def with_widening(self) -> Costs:
        return replace(self, read_per_byte=self.read_per_byte + self.widening_per_byte)

    def read_cycles(self, size: int) -> int:
        return round(self.pace * self.read_work(size) + self.flash_wait * size)

    @property
    def cycles_per_byte(self) -> float:
        """What one more byte adds to a read."""
        work = self.read_per_byte + self.read_per_block / _FLASH_BLOCK
        return self.pace * work + self.flash_wait

    def psram_cycles(self, weights: int, walked: int) -> int:
        """The wait for a segment's mapped weights, whose units go through `walked` bytes in all."""
        return round(self.psram_wait * (weights if weights <= self.cache_bytes else walked))


# Counts of cycles that are compared with the baselines use these, whatever the board.
REFERENCE = Costs(
    frame=6_000, action=1_100, kernel_call=450, seek=12_000, read=2_000, read_per_byte=3.4,
    widening_per_byte=17,
)  # fmt: skip
_ESP32 = Costs(
    frame=5_000, action=900, kernel_call=350, seek=900, read=14_000, read_per_byte=4,
    read_per_block=12_500, pace=1.5, cache_bytes=24_576,
)  # fmt: skip
_ESP32S3 = replace(_ESP32, read=9_000, read_per_block=7_500)
# Each has the megabytes a second of its flash and of its PSRAM, under stock firmware.
_CHIPS = {
    "xtensa": (_ESP32, 10, 20),
    "xtensa-esp32": (_ESP32, 10, 20),
    "xtensa-esp32s2": (replace(_ESP32S3, cache_bytes=6_144), 20, 40),
    "xtensa-esp32s3": (_ESP32S3, 40, 80),
}


def costs_of(board: Board) -> Costs:
    if board.core in _CHIPS:
        costs, flash, psram = _CHIPS[board.core]
    elif board.is_esp32:  # It is one of the ESP32s with a RISC-V core.
        costs, flash, psram = _ESP32S3, 20, 40
    else:
        return REFERENCE
    psram_wait = board.clock_mhz / psram * bool(board.psram_bytes)
    return replace(costs, flash_wait=board.clock_mhz / flash, psram_wait=psram_wait)
