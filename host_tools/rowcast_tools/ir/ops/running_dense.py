"""A dense layer over a whole map that takes it one row per unit, and keeps only its sums."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rowcast import layout

from ..graph import Int8Array, Op, Shape, Tensor, to_stored
from ..layer import ConvolutionSpec, Layer, Target
from .convolution import Convolution


@dataclass(frozen=True, eq=False)
class RunningDense(Op):
    whole: Convolution

    @staticmethod
    def suits(op: Convolution, source: Shape, result: Shape) -> bool:
        covers = op.weights.shape[1:] == source and not any(map(any, op.padding(source, result)))
        return (
            covers and result[:2] == (1, 1) and 4 * result.channels < source.size - source.row_bytes
        )

    @property
    def label(self) -> str:
        return "dense by rows"

    def units(self, sources: Sequence[Tensor], result: Tensor) -> int:
        return sources[0].shape.height

    def macs(self, result: Tensor) -> int:
        return self.whole.macs(result)

    def evaluate(
        self, values: Sequence[Int8Array], sources: Sequence[Tensor], result: Tensor
    ) -> Int8Array:
        return self.whole.evaluate(values, sources, result)

    def lower(self, sources: Sequence[Tensor], result: Tensor, target: Target) -> Layer:
        return self.whole.lower(
            sources, result, _ByRows(target.cycles_per_mac, target.cycles_per_value)
        )


@dataclass(frozen=True)
class _ByRows:
    """A target that packs the scaling records, then each source row's weights for every output."""

    cycles_per_mac: float
    cycles_per_value: float

    def convolution(self, spec: ConvolutionSpec) -> Layer:
        outputs, rows = spec.result.channels, spec.source.height
        weights = spec.weights.reshape(outputs, rows, -1).swapaxes(0, 1)
        return Layer(
            "running_dense",
            {**spec.parameters, layout.NODE_ROWS: rows},
            spec.scaling.records(spec.bias).tobytes() + to_stored(weights),
            scratch_bytes=4 * outputs,
            keeps_scratch="frame",
            cycles=int(4 * weights.size * self.cycles_per_mac + outputs * self.cycles_per_value),
        )

    depthwise = convolution
