"""Sums of each pixel's first channels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowcast.kernels.cumulative_sum import SUM_EXCLUSIVE, SUM_REVERSE, SUM_ZERO

from ..layer import Layer, Target
from ..op import PixelOp
from ..scaling import Clamp, Scaling, output_parameters
from ..tensors import STORED_OFFSET, Int8Array, Tensor


@dataclass(frozen=True)
class CumulativeSum(PixelOp):
    """Each channel becomes the sum of the channels up to it, which is exact until it is scaled."""

    exclusive: bool = False  # each value is left out of its own sum
    reverse: bool = False  # the sums start from the last channel

    @property
    def label(self) -> str:
        return "cumulative sum"

    def sums(self, values: NDArray[Any]) -> Any:
        step = -1 if self.reverse else 1
        ordered = values[..., ::step]
        if self.exclusive:
            ordered = np.insert(ordered[..., :-1], 0, 0, axis=-1)
        return ordered.cumsum(axis=-1)[..., ::step]

    def evaluate(
        self, values: Sequence[Int8Array], sources: Sequence[Tensor], result: Tensor
    ) -> Int8Array:
        sums = self.sums(values[0].astype(np.int64) - sources[0].zero_point)
        return Clamp().apply(_scaling(sources[0], result).apply(sums) + result.zero_point)

    def lower(self, sources: Sequence[Tensor], result: Tensor, target: Target) -> Layer:
        scaling = _scaling(sources[0], result)
        parameters = {
            **output_parameters(result, Clamp(), shifts_left=bool(scaling.exponent > 0)),
            SUM_ZERO: sources[0].zero_point + STORED_OFFSET,
            SUM_EXCLUSIVE: int(self.exclusive),
            SUM_REVERSE: int(self.reverse),
        }
        cycles = int(result.shape.size * target.cycles_per_value)
        record = scaling.records(0).tobytes()
        return Layer("cumulative_sum", parameters, record, in_place=True, cycles=cycles)


def _scaling(source: Tensor, result: Tensor) -> Scaling:
    """Below these limits every sum gives zero, and above them every other sum saturates."""
    return Scaling.of(np.clip(source.scale / result.scale, 2.0**-30, 512))
