"""Requantisation after a ReLU in two multiplications, for a core with no long product.

Over the sums that are not clamped, TFLite Micro's result is a staircase along a straight line.
The host looks for a line of fewer bits that steps at exactly the same sums, and checks it on both
sides of every step. Both staircases only rise, so they are then equal everywhere.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from rowcast import layout
from rowcast.kernels.scaling import Output, factor_of, requantize_by

from ....ir.layer import ConvolutionSpec
from ....ir.ops.scaling import Int64Array
from ...expansion import tree
from ...expansion.builder import Builder
from ...expansion.tree import Expression, Operation, Variable
from ..library import intrinsic

# From a sum, and four times that sum, to its stored byte.
Requantizer = Callable[[Expression, Expression], Expression]

LINE_BYTES = 20  # a record: the bias, the slope's two parts, the offset, and the first clamped sum
_POINT, _FINE_BITS = 24, 13
_LONGEST_SHIFT = 22


def fit_lines(spec: ConvolutionSpec) -> Int64Array | None:
    """Channels x the four words after the bias, or None unless every channel has a line."""
    zero, lowest, highest = (
        spec.parameters[field] for field in (layout.OUT_ZERO, layout.OUT_LOWEST, layout.OUT_HIGHEST)
    )
    multiplier, shift = spec.scaling.multiplier[:, None], -spec.scaling.exponent[:, None]
    if not zero == lowest < highest or not 0 < shift.min() <= shift.max() <= _LONGEST_SHIFT:
        return None
    # The least sum that gives each level.
    levels = np.arange(zero, highest + 1)
    needed = (levels - zero << 31 + shift) - (1 << 30) - (1 << 30 + shift)
    steps = np.maximum(-(-needed // np.maximum(multiplier, 1)), 0)
    reach = spec.bias + 255 * spec.weights.clip(min=0).sum(axis=1)
    limit = np.minimum(steps[:, -1], np.maximum(reach, 0) + 1)[:, None]
    if limit.max() > 1 << 32 - _FINE_BITS:
        return None
    steps, lines = np.minimum(steps, limit), np.full((len(steps), 4), -1)
    for nudge in (0, 1, -1, 2, -2, 3):
        slope = np.maximum((multiplier << _POINT + _FINE_BITS - 31 >> shift) + nudge, 0)
        coarse, fine = np.divmod(slope, 1 << _FINE_BITS)
        at, before = (
            (levels << _POINT) - sums * coarse - (sums * fine >> _FINE_BITS)
            for sums in (steps, steps - 1)
        )
        offset = np.where(steps < limit, at, 0).max(axis=1, keepdims=True)
        exact = (offset < before[:, 1:]).all(axis=1)
        lines[exact] = np.hstack([coarse, fine, offset, limit])[exact]
        if lines.min() >= 0:
            return lines
    return None


def line_records(lines: Int64Array, bias: Int64Array) -> NDArray[np.uint8]:
    words = np.column_stack([bias.ravel(), lines.reshape(-1, 4)])
    return np.ascontiguousarray(words, "<i4").view(np.uint8)


def requantizer(code: Builder, record: Expression, output: Output, by_line: bool) -> Requantizer:
    """Loads a channel's scaling once for all its pixels. What goes unused costs nothing."""

    def kept(parts: list[Expression]) -> list[Variable]:
        return [code.assign(Variable("factor"), part) for part in parts]

    if not by_line:
        factor = (record, *kept(code.call(factor_of, record)[1:]))
        return lambda total, quadruple: code.call(requantize_by, total, quadruple, factor, output)
    coarse, fine, offset, limit = kept([tree.load(4, record, word) for word in range(1, 5)])
    _, lowest, highest, _, _ = output

    def along_line(total: Expression, _quadruple: Expression) -> Expression:
        result = code.variable(total)
        with code.when(Operation(">=u", (result, limit))):
            rises = result >> 31 ^ -1
            whole_byte = (lowest, highest) == (0, 255)
            code.assign(result, rises if whole_byte else (rises & highest - lowest) + lowest)
        with code.otherwise():
            small = code.settle(intrinsic(">>>", fine * result, _FINE_BITS))
            code.assign(result, result * coarse + small + offset >> _POINT)
        return result

    return along_line
