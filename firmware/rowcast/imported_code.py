"""A native bundle of format 1 holds its sequencer and all its routines in one module."""

from __future__ import annotations

import sys
from typing import Any

from . import layout
from .mounting import import_from


def function_of(bundle: Any, native: Any, /) -> Any:
    """The module is named by its hash and stays imported: an ESP32 never frees code."""
    position = bundle.locate(layout.SECTION_CODE)[0]
    end = position + native["bytes"]

    def readinto(buffer: Any) -> int:
        """It streams from the bundle, so the code is never in RAM twice."""
        nonlocal position
        count = min(len(buffer), end - position)
        if bundle.view is None:  # read() would leave garbage as large as the code
            bundle.file.seek(position)
            bundle.file.readinto(buffer)
        else:
            buffer[:count] = bundle.read(position, count)
        position += count
        return count

    name = native["module"]
    return (sys.modules.get(name) or import_from(name, readinto)).run
