"""Imports a step of loading when RAM is short, so that it borrows only the arena's future place.

The heap hands out its lowest free block, and never moves anything. So a step is imported at the
top, what it keeps lies at the bottom, and `load` then finds the rest in one piece for the arena.
"""

from __future__ import annotations

import gc
import io
import sys
from typing import Any

from . import layout
from .network import forget, module

# What a step takes while it is imported. That includes its open file, which is 1.1 KB on a Pico.
_STEP_WORDS = 1150
_MOST_PLUGS = 24
# It takes the bytes that it is given, and close() frees them, even if a stray word points there.
_Plug: Any = io.BytesIO


def run(step: str, job: Any, /) -> None:
    names = [step]
    if step == "settling":
        names += job[layout.JOB_MANIFEST]["kept"] + ["opening", "linking", "finishing"]
    _announce(names)
    words = layout.FINISHING_WORDS if step == "finishing" else _STEP_WORDS
    largest = _largest_block()
    plugs: Any = []
    try:
        _plug_gaps(plugs, largest)
        plugs.append(_Plug(max(0, largest - words * (8 if sys.maxsize >> 32 else 4))))
        module(step)
    except MemoryError:
        pass  # The free heap is in fragments, so `load` must import the step wherever it fits.
    while plugs:
        plugs.pop().close()


def _announce(names: Any) -> None:
    """A board keeps each module's name and path. Its tables must grow now, and not at the top."""
    package: Any = sys.modules["rowcast"]
    paths = ["%s/%s.mpy" % (package.__path__, name) for name in names]
    for name, path in zip(names, paths):
        hasattr(package, "rowcast." + name)
        setattr(package, path, None)
        sys.modules[path] = package
    for path in paths:
        delattr(package, path)
        del sys.modules[path]


def _largest_block() -> int:
    forget()
    found, more = 0, gc.mem_free()  # type: ignore[attr-defined]
    while more > 32:
        more -= more // 2
        try:
            _Plug(found + more).close()
            found += more
        except MemoryError:
            pass
    return found


def _plug_gaps(plugs: Any, largest: int) -> None:
    """If the step's parts lay in the gaps, what it keeps could not."""
    whole = _Plug(max(0, largest - 64))
    size = 1024
    while size > 32 and len(plugs) < _MOST_PLUGS:
        try:
            plugs.append(_Plug(size))
        except MemoryError:
            size //= 2
    whole.close()
