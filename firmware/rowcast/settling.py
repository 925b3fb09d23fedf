"""A step of loading when RAM is short. It makes whatever would come to lie above a later step."""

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
    job[layout.JOB_MANIFEST] = _copy(job[layout.JOB_MANIFEST])  # The copy lands lower.
    # A board keeps any name that is looked up, and some of these will name attributes.
    for name in job[layout.JOB_MANIFEST]:
        hasattr(job, name)
    try:
        for name in job[layout.JOB_MANIFEST].pop("kept"):
            module(name)
    except ValueError:
        pass  # The board has refused one, and linking will say why.
    forget("archive")


def _copy(value: Any) -> Any:
    if isinstance(value, dict):
        return dict(zip(map(_copy, value), map(_copy, value.values())))
    if value is None or isinstance(value, bool):
        return value
    value = value * 1  # That makes a new float, string, tuple or list.
    for index in range(len(value) if isinstance(value, list) else 0):
        value[index] = _copy(value[index])
    return value
