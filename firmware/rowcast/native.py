"""Finds the machine code that runs a native bundle, once the processor is known to suit it."""

from __future__ import annotations

import sys
from typing import Any

from .network import Error, forget, module

_ID_ISAR3 = 0xE000ED6C


def functions_of(bundle: Any, native: Any, /) -> Any:
    """The sequencer's start() and advance(), or None if machine_sequencer.run serves as both.

    The caller imports that module itself, so that it can take the heap that this one leaves.
    """
    _check_processor(native)
    try:
        if "module" in native:
            return (module("imported_code").function_of(bundle, native),) * 2
        if sys.platform == "esp32":
            buffer = module("code_buffer").buffer_for(native["code_bytes"])
            return _start_of(buffer), buffer.sequencer
        return None
    except ValueError:
        raise Error("this firmware cannot load native code: flash a build that can")
    finally:
        forget("imported_code", "code_buffer", "mounting")


def _start_of(buffer: Any, /) -> Any:
    # MicroPython allocates to call a closure whose arguments and variables are more than five.
    both = buffer.sequencer, buffer.run
    return lambda arena, tables, weights, frame: both[0](arena, tables, weights, frame, both[1])


def chip_of(machine: str) -> str:
    """Gives esp32, esp32s2 or esp32s3, for a board such as "TinyS3 with ESP32-S3-FN8"."""
    chip = machine.split(" with ")[-1].replace("-", "").lower()[:7]
    return chip if chip[5:] in ("s2", "s3") else chip[:5]


def _check_processor(native: Any) -> None:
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
