"""A layer that native code runs."""

from __future__ import annotations

from dataclasses import dataclass

from ...ir.layer import ConvolutionSpec, Layer


@dataclass(frozen=True)
class NativeLayer(Layer):
    arguments: tuple[tuple[str, object], ...] = ()  # the kernel's microkernels, by parameter name
    spec: ConvolutionSpec | None = None  # of a convolution that could skip zeros instead
