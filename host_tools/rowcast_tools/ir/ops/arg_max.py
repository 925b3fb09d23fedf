"""The number of each pixel's largest channel."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rowcast.kernels.arg_max import ARG_CHOICES, ARG_FLIP

from ..layer import Layer, Target
from ..op import PixelOp
from ..tensors import STORED_OFFSET, Arrays, Int8Array, Tensor, Tensors


@dataclass(frozen=True)
class ArgMax(PixelOp):
    """The result's channels are the bytes of the number, lowest first. Ties go to the first."""

    smallest: bool = False

    @property
    def label(self) -> str:
        return "arg min" if self.smallest else "arg max"

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        choices = ~values[0] if self.smallest else values[0]
        digits = choices.argmax(axis=2, keepdims=True) >> 8 * np.arange(result.shape.channels)
        return np.asarray((digits & 255) - STORED_OFFSET, np.int8)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        shape = sources[0].shape
        parameters = {ARG_CHOICES: shape.channels, ARG_FLIP: 255 * self.smallest}
        return Layer("arg_max", parameters, cycles=int(3 * shape.size * target.cycles_per_mac))
