"""A layer that native code runs."""

from __future__ import annotations

from dataclasses import dataclass

from ...ir.layer import Layer


@dataclass(frozen=True)
class NativeLayer(Layer):
    arguments: tuple[tuple[str, object], ...] = ()  # the kernel's microkernels, by parameter name
