"""TFLite's SVDF with 16-bit state. With int8 state, it is made of ordinary ops."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowcast.kernels import wide_svdf as fields

from ..layer import Layer, Target, aligned
from ..scaling import Clamp, Scaling, output_parameters, rounded_product, rounded_shift
from ..state import State, StateBytes, StatefulOp
from ..tensors import STORED_OFFSET, Arrays, Int8Array, Int64Array, Tensor, Tensors


@dataclass(frozen=True, eq=False)
class WideSvdf(StatefulOp):
    """Each filter weighs the source, and then its own latest results. A unit adds up a few.

    Its state has each filter's earlier results, oldest first. They are stored with an offset.
    """

    features: Int8Array  # filters x inputs
    times: NDArray[np.int16]  # filters x steps
    bias: NDArray[np.int32]  # for each unit
    state_factor: float
    result_factor: float
    label = "svdf"

    def macs(self, result: Tensor) -> int:
        return self.features.size + self.times.size

    def state(self, sources: Tensors, result: Tensor) -> State:
        return State(np.full(self.times.shape, fields.HALF_OFFSET, "<u2").tobytes())

    def advance(
        self, values: Arrays, sources: Tensors, result: Tensor, state: StateBytes
    ) -> Int8Array:
        sums = self.features @ (values[0].ravel().astype(np.int64) - sources[0].zero_point)
        latest = _scaled(sums, self.state_factor).clip(-fields.HALF_OFFSET, fields.HALF_OFFSET - 1)
        stored = state.view("<u2").reshape(self.times.shape)
        stored[:] = np.column_stack([stored[:, 1:], latest + fields.HALF_OFFSET])
        products = self.times * (stored.astype(np.int64) - fields.HALF_OFFSET)
        totals = products.reshape(len(self.bias), -1).sum(axis=1) + self.bias
        levels = _scaled(totals, self.result_factor) + result.zero_point
        return Clamp().apply(levels).reshape(result.shape)

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        (filters, inputs), units = self.features.shape, len(self.bias)
        # The kernel multiplies stored bytes, and takes the weights' offset off afterwards.
        zero = sources[0].zero_point + STORED_OFFSET
        each_filter = np.hstack(
            [
                Scaling.of(self.state_factor).records(-zero * self.features.sum(1, np.int64)),
                _in_words(self.features.view(np.uint8) ^ np.uint8(STORED_OFFSET)),
                _in_words(self.times.astype("<i2").view("<u2") ^ np.uint16(fields.HALF_OFFSET)),
            ]
        )
        records = Scaling.of(self.result_factor).records(self.bias)
        blocks = np.hstack([records, each_filter.reshape(units, -1)])
        parameters = {
            **output_parameters(result, Clamp()),
            fields.SVDF_RANK: filters // units,
            fields.SVDF_INPUTS: inputs,
            fields.SVDF_STEPS: self.times.shape[1],
        }
        work = 2 * self.features.size + 4 * self.times.size
        cycles = int(work * target.cycles_per_mac + 2 * (filters + units) * target.cycles_per_value)
        return Layer(
            "wide_svdf",
            parameters,
            blocks.tobytes(),
            block_channels=1,
            block_bytes=blocks.shape[1],
            cycles=cycles,
        )


def _scaled(sums: Int64Array, factor: float) -> Int64Array:
    """A sum wraps around at 32 bits, as it does in TFLite Micro."""
    multiplier, exponent = Scaling.of(factor)
    wrapped = (sums << np.maximum(exponent, 0)).astype(np.int32)
    return rounded_shift(rounded_product(wrapped, multiplier), np.maximum(-exponent, 0))


def _in_words(rows: NDArray[Any]) -> NDArray[np.uint8]:
    data = np.ascontiguousarray(rows).view(np.uint8)
    return np.pad(data, [(0, 0), (0, aligned(data.shape[1]) - data.shape[1])])
