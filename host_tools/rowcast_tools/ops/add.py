"""The sum of two tensors of one shape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rowcast import layout

from ..errors import RowcastError
from ..graph import STORED_OFFSET, Int8Array, Op, Tensor
from ..layer import Layer, Target
from .scaling import Clamp, Int64Array, Scaling, output_parameters


def _scalings(sources: Sequence[Tensor], result: Tensor) -> list[Scaling]:
    common = 2 * max(source.scale for source in sources)
    last = common / ((1 << layout.ADD_INPUT_SHIFT) * result.scale)
    return [Scaling.of(factor) for factor in (*(each.scale / common for each in sources), last)]


def _unclamped(
    values: Sequence[Int8Array], sources: Sequence[Tensor], result: Tensor
) -> Int64Array:
    *inner, last = _scalings(sources, result)
    first, second = (
        scaling.apply((value.astype(np.int64) - source.zero_point) << layout.ADD_INPUT_SHIFT)
        for scaling, value, source in zip(inner, values, sources, strict=True)
    )
    return last.apply(first + second) + result.zero_point


def _estimate(sources: Sequence[Tensor], result: Tensor) -> list[int]:
    """The kernel's shortcut: `(a * first + b * second + offset) >> shift`, and its doubt.

    The estimate stands when its fraction is at least `doubt`, which is set by trying every
    pair of bytes.
    """
    ratios = [source.scale / result.scale for source in sources]
    shift = 30 - int(256 * (sum(ratios) + 2)).bit_length()
    first, second = (round(ratio * 2**shift) for ratio in ratios)
    every = np.arange(-128, 128, dtype=np.int8)
    exact = _unclamped([every[:, None], every], sources, result) + STORED_OFFSET
    stored = np.arange(256)
    linear = stored[:, None] * first + stored * second
    # The least offset that never underestimates: then only small fractions can be wrong.
    offset = int(((exact << shift) - linear).max())
    estimate = linear + offset
    excess = estimate[estimate >> shift != exact] - (
        (exact[estimate >> shift != exact] + 1) << shift
    )
    return [first, second, offset, shift, int(excess.max(initial=-1)) + 1]


@dataclass(frozen=True)
class Add(Op):
    clamp: Clamp = field(default_factory=Clamp)

    def evaluate(
        self, values: Sequence[Int8Array], sources: Sequence[Tensor], result: Tensor
    ) -> Int8Array:
        return self.clamp.apply(_unclamped(values, sources, result))

    def lower(self, sources: Sequence[Tensor], result: Tensor, target: Target) -> Layer:
        scalings = _scalings(sources, result)
        if scalings[-1].exponent > 0:
            raise RowcastError(
                "its result's scale is over 500,000 times finer than its sources'. "
                "Quantise the model again with representative samples."
            )
        biases = [-(source.zero_point + STORED_OFFSET) for source in sources]
        records = b"".join(
            _shift_in_range(scaling).records(bias).tobytes()
            for scaling, bias in zip(scalings, [*biases, 0], strict=True)
        )
        return Layer(
            "add",
            output_parameters(result, self.clamp),
            records + np.array(_estimate(sources, result), "<i4").tobytes(),
            in_place=True,
            cycles=int(result.shape.size * target.cycles_per_value),
        )


def _shift_in_range(scaling: Scaling) -> Scaling:
    """A shift of 31 leaves nothing of these sums, and neither does a multiplier of 0."""
    return Scaling.of(0.0) if scaling.exponent < -30 else scaling
