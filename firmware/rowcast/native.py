"""Finds a native bundle's sequencer where that is more than a module of the runtime."""

from __future__ import annotations

from typing import Any

from .network import Error, forget, module


def run(bundle: Any, native: Any, /) -> Any:
    """Its start() and advance(), for a bundle of format 1 or on an ESP32."""
    try:
        if "module" in native:
            return (module("imported_code").function_of(bundle, native),) * 2
        buffer = module("code_buffer").buffer_for(native["code_bytes"])
        return _start_of(buffer), buffer.sequencer
    except ValueError:
        raise Error("this firmware cannot load native code: flash a build that can")
    finally:
        forget("imported_code", "code_buffer", "mounting")


def _start_of(buffer: Any, /) -> Any:
    # MicroPython allocates to call a closure whose arguments and variables are more than five.
    both = buffer.sequencer, buffer.run
    return lambda arena, tables, weights, frame: both[0](arena, tables, weights, frame, both[1])
