"""A layer that native code runs."""

from __future__ import annotations

from dataclasses import dataclass

from ...ir.layer import Layer
from .assembly import Routine


@dataclass(frozen=True)
class NativeLayer(Layer):
    arguments: tuple[tuple[str, object], ...] = ()  # the kernel's build-time arguments: its tiles
    routine: Routine | None = None  # once compiled; `kernel` then names the routine
