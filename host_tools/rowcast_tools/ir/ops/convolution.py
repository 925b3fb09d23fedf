"""Convolution. Depthwise and dense layers are special cases of it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from rowcast import layout

from ..layer import ConvolutionSpec, Layer, Target
from ..scaling import Clamp, Scaling, Sums, output_parameters, within_kernel_range
from ..tensors import (
    STORED_OFFSET,
    Arrays,
    Int8Array,
    Int64Array,
    Shape,
    Tensor,
    Tensors,
    to_stored,
)
from .windows import WindowOp


@dataclass(frozen=True, eq=False)
class Convolution(WindowOp):
    """`weights` is outputs x rows x columns x inputs per group. Padding reads as real zero.

    `factors` is source scale * weight scale / result scale, per output channel.
    """

    weights: Int8Array
    bias: NDArray[np.int32]
    factors: NDArray[np.float64]
    groups: int = 1
    clamp: Clamp = field(default_factory=Clamp)
    zero_share: float = 0  # of its inputs in a typical frame, if a microkernel could skip them
    accumulates_slowly = True

    @property
    def label(self) -> str:
        if self.accumulates:
            return "dense by rows"
        return f"{'depthwise' if self._is_depthwise else 'conv'} {self.window}"

    @property
    def has_alike_channels(self) -> bool:
        return self.groups == 1

    @property
    def _is_depthwise(self) -> bool:
        return 1 < self.groups == len(self.weights) and self.weights.shape[3] == 1

    def macs(self, result: Tensor) -> int:
        return result.shape.size * int(self.weights[0].size)

    def can_accumulate(self, source: Shape, result: Shape) -> bool:
        """Whether it is a dense layer over the whole map, whose sums take less RAM than the map."""
        covers = self.weights.shape[1:] == source and not np.any(self.padding(source, result))
        is_smaller = 4 * result.channels < source.size - source.row_bytes
        return covers and result[:2] == (1, 1) and is_smaller

    def transposed(self) -> Convolution:
        return replace(
            self, window=super().transposed().window, weights=self.weights.swapaxes(1, 2)
        )

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        pixels, inputs = result.shape.height * result.shape.width, self.weights.shape[3]
        # Doubles hold these sums exactly, and multiply far faster than integers.
        weights = self.weights.reshape(self.groups, -1, self.window.taps, inputs).astype(float)
        centred = values[0].astype(np.int64) - sources[0].zero_point
        sums = np.zeros((self.groups, weights.shape[1], pixels))
        for tap, under in enumerate(self.taps(centred, result.shape, 0)):
            sums += weights[:, :, tap] @ under.reshape(pixels, self.groups, -1).transpose(1, 2, 0)
        totals = sums.reshape(-1, pixels).T.astype(np.int64) + self.bias
        scaled = Scaling.of(self.factors).apply(totals) + result.zero_point
        return self.clamp.apply(scaled).reshape(result.shape)

    def _sums(self, source: Tensor, result: Tensor) -> tuple[Int64Array, Sums]:
        """The weights as the kernels take them, and what each channel's sums can be."""
        weights = self.weights.reshape(len(self.weights), -1).astype(np.int64)
        # The kernels multiply stored bytes, so the zero point moves into the bias.
        bias = self.bias - (source.zero_point + STORED_OFFSET) * weights.sum(axis=1)
        least, most = 255 * weights.clip(max=0).sum(axis=1), 255 * weights.clip(min=0).sum(axis=1)
        scaling = Scaling.of(self.factors)
        # A dead channel always gives one value, and its huge bias would rule out the fastest code.
        # So it gets no weights, and a small bias that gives the same value.
        low, high = (
            self.clamp.apply(scaling.apply(each + bias) + result.zero_point)
            for each in (least, most)
        )
        live = low != high
        weights, least, most = weights * live[:, None], least * live, most * live
        bias = np.where(live, bias, 4 * (low.astype(np.int64) - result.zero_point))
        scaling = Scaling.of(np.where(live, self.factors, 1 / 4))
        return weights, Sums(scaling, bias, least, most)

    def oversized(self, source: Tensor, result: Tensor) -> list[int]:
        """The channels whose sums are too large for the microkernels to scale."""
        return self._sums(source, result)[1].oversized()

    def spec(self, source: Tensor, result: Tensor) -> ConvolutionSpec:
        weights, sums = self._sums(source, result)
        scaling, bias = within_kernel_range(*sums)
        parameters = {
            **output_parameters(result, self.clamp, bool((scaling.exponent >= 0).any())),
            **self.window_parameters(source.shape, result.shape, source.zero_point),
        }
        return ConvolutionSpec(
            weights,
            scaling,
            bias,
            self.groups,
            self.window,
            source.shape,
            result.shape,
            parameters,
            self.zero_share,
        )

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        spec = self.spec(sources[0], result)
        if self.accumulates:
            return _dense_by_rows(spec, target)
        return target.depthwise(spec) if self._is_depthwise else target.convolution(spec)


def _dense_by_rows(spec: ConvolutionSpec, target: Target) -> Layer:
    """Packs the scaling records, then each source row's weights for every output."""
    outputs, rows = spec.result.channels, spec.source.height
    weights = spec.weights.reshape(outputs, rows, -1).swapaxes(0, 1)
    return Layer(
        "running_dense",
        {**spec.parameters, layout.NODE_ROWS: rows},
        spec.scaling.records(spec.bias).tobytes() + to_stored(weights),
        scratch_bytes=4 * outputs,
        keeps_scratch="frame",
        cycles=int(4 * weights.size * target.cycles_per_mac + outputs * target.cycles_per_value),
    )
