"""Functions of 16-bit values, as tables between whose entries a kernel interpolates."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowcast.kernels.recurrent import ACTIVATION_BITS, CURVE_MIDDLE, GATE_BITS
from rowcast.kernels.wide_sums import WIDE_OFFSET

from ..tensors import Int64Array

ENTRIES = np.arange(-CURVE_MIDDLE, CURVE_MIDDLE + 2)
LOGISTIC_SPACING = 1 / 24  # between entries. The same table holds tanh(), at half this spacing.


def table_of(shares: NDArray[np.floating]) -> Int64Array:
    """For values from 0 to 1 at each of ENTRIES."""
    return np.asarray(np.rint(shares * 2 * WIDE_OFFSET).clip(1, 2 * WIDE_OFFSET - 1), np.int64)


def logistic_table() -> Int64Array:
    """TFLite Micro's. Each entry is moved by half of the error midway to the next."""
    here, midway, following = (
        1 / (1 + np.exp(-(np.abs(ENTRIES) + part) * LOGISTIC_SPACING)) for part in (0, 0.5, 1)
    )
    upper = np.where(
        np.abs(ENTRIES) < CURVE_MIDDLE, here - ((here + following) / 2 - midway) / 2, 1
    )
    return np.where(ENTRIES < 0, 2 * WIDE_OFFSET - table_of(upper), table_of(upper))


class Curve(NamedTuple):
    """A value's position in the table is `value * gain / 2**shift`."""

    table: Int64Array
    gain: int
    shift: int = 0

    @classmethod
    def of(cls, table: Int64Array, gain: int, power: int) -> Curve:
        """With a gain of `gain * 2**power`."""
        return cls(table, gain << max(power, 0), max(-power, 0))

    def gate(self, values: Int64Array, limit: int) -> Int64Array:
        """From 0 to 2**15."""
        position = values.clip(-1 - limit, limit) * self.gain
        return self._along(position, GATE_BITS) + (1 << GATE_BITS) >> GATE_BITS + 1

    def activation(self, values: Int64Array) -> Int64Array:
        """Between -2**15 and 2**15."""
        limit = CURVE_MIDDLE << ACTIVATION_BITS
        position = (values * self.gain + (1 << self.shift >> 1) >> self.shift).clip(-limit, limit)
        return (self._along(position, ACTIVATION_BITS) + 128 >> ACTIVATION_BITS) - WIDE_OFFSET

    def _along(self, position: Int64Array, bits: int) -> Int64Array:
        entry = (position >> bits) + CURVE_MIDDLE
        low, high = self.table[entry], self.table[entry + 1]
        return np.asarray((high - low) * (position % (1 << bits)) + (low << bits) - (position < 0))
