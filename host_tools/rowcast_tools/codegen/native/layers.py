"""A layer that native code runs."""

from __future__ import annotations

from dataclasses import dataclass

from ...ir.layer import Layer
from .assembly import Routine


@dataclass(frozen=True)
class NativeLayer(Layer):
    arguments: tuple[tuple[str, object], ...] = ()  # the kernel's microkernels, by parameter name
    routine: Routine | None = None  # set by compiling, after which `kernel` names the routine
