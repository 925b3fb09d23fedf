"""A step of loading when RAM is short: moves the manifest down, and imports the modules that stay.

Nothing else has been kept yet, so these come to lie close together at the bottom of the heap.
"""

from __future__ import annotations

import gc
from typing import Any

from . import layout
from .network import forget, module

_GARBAGE_BYTES = 256


def run(network: Any, job: Any, /) -> str:
    threshold: Any = getattr(gc, "threshold", int)
    usual = threshold()
    try:
        threshold(_GARBAGE_BYTES)  # Garbage would push what is kept upwards, and leave gaps.
        _settle(job)
    finally:
        threshold(usual)
    return "opening"


def _settle(job: Any) -> None:
    job[layout.JOB_MANIFEST] = _moved(job[layout.JOB_MANIFEST])  # The copy lands lower.
    # A board keeps any name that is looked up, and some of these will name attributes.
    for name in job[layout.JOB_MANIFEST]:
        hasattr(job, name)
    try:
        for name in job[layout.JOB_MANIFEST].pop("kept"):
            module(name)
    except ValueError:
        pass  # The board has refused one, and linking will say why.
    forget("archive")


def _moved(value: Any) -> Any:
    """A copy. The original is emptied, or a stale address on the stack would keep all of it."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, dict):
        copy: Any = {}
        while value:
            key, part = value.popitem()
            copy[_moved(key)] = _moved(part)
        value.clear()
        return copy
    copy = value * 1  # That makes a new float, string, tuple or list.
    if isinstance(value, list):
        value.clear()
        for index in range(len(copy)):
            copy[index] = _moved(copy[index])
    return copy
