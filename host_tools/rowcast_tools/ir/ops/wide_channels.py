"""The channels of a convolution that the microkernels cannot do. An ordinary one computes the rest.

In old uint8 models, the few extreme weights of a layer need nine bits once their zero point is
taken off. And converters give a nearly dead channel a bias of up to 2**30.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rowcast.kernels import wide_channels as fields

from ..layer import Layer, Target
from ..scaling import Scaling, output_parameters, within_kernel_range
from ..tensors import Arrays, Int8Array, Int64Array, Tensor, Tensors
from .convolution import Convolution
from .windows import WindowOp

_SUM_LIMIT = 3 << 29  # it leaves room for the rounding


@dataclass(frozen=True, eq=False)
class WideChannels(WindowOp):
    """`channels` of the convolution `whole`. The second source has all the others."""

    whole: Convolution
    channels: Int64Array

    @property
    def label(self) -> str:
        return f"wide channels {self.window}"

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        exact = replace(self.whole, window=self.window).evaluate(values[:1], sources[:1], result)
        merged = values[1].copy()
        merged[..., self.channels] = exact[..., self.channels]
        return merged

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        whole, channels, source = self.whole, self.channels, sources[0]
        inputs = whole.weights.shape[3]
        weights = whole.weights[channels].reshape(len(channels), -1).astype(np.int64)
        reach = 255 * np.abs(weights).sum(axis=1)
        scaling, bias = within_kernel_range(
            Scaling.of(whole.factors[channels]),
            whole.bias[channels].astype(np.int64),
            -reach,
            reach,
            _SUM_LIMIT,
        )
        first_inputs = channels // (len(whole.weights) // whole.groups) * inputs
        halves = np.column_stack([channels, first_inputs, weights + fields.WEIGHT_OFFSET])
        halves = np.pad(halves, [(0, 0), (0, halves.shape[1] % 2)]).astype("<u2")
        records = np.hstack([scaling.records(bias), halves.view(np.uint8)])
        parameters = {
            **output_parameters(result, whole.clamp),
            **self.window_parameters(source.shape, result.shape, source.zero_point),
            fields.WIDE_COUNT: len(channels),
            fields.WIDE_INPUTS: inputs,
            fields.WIDE_RECORD_WORDS: records.shape[1] // 4,
        }
        per_pixel = len(channels) * self.window.taps * (3 * inputs + 8) + result.shape.channels
        pixels = result.shape.height * result.shape.width
        cycles = int(pixels * per_pixel * target.cycles_per_mac)
        return Layer("wide_channels", parameters, records.tobytes(), cycles=cycles)
