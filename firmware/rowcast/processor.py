"""Tells whether this board can run a bundle's machine code."""

from __future__ import annotations

import sys
from typing import Any

from .network import Error

_ID_ISAR3 = 0xE000ED6C


def chip_of(machine: str, /) -> str:
    """Gives esp32, esp32s2 or esp32s3, for a board such as "TinyS3 with ESP32-S3-FN8"."""
    chip = machine.split(" with ")[-1].replace("-", "").lower()[:7]
    return chip if chip[5:] in ("s2", "s3") else chip[:5]


def require(native: Any, /) -> None:
    """`native` is the manifest's entry."""
    found = getattr(sys.implementation, "_mpy", 0) >> 10 & 15
    lowest, highest = native["runs_on"]
    suits = lowest <= found <= highest
    if suits and native["dsp"]:
        # A Cortex-M3's firmware claims the DSP architecture too. Only the core knows.
        suits = __import__("machine").mem32[_ID_ISAR3] >> 4 & 15 >= 3
    if suits and "chips" in native:
        suits = chip_of(getattr(sys.implementation, "_machine", "")) in native["chips"]
    if not suits:
        raise Error(
            "the bundle has code for another CPU (%s): compile it for this board, or with "
            "--kernels viper" % native["core"]
        )
