"""Fills in the zeros of a tensor that a pruned model stores sparse."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..layouts import Dimensions, check_size


class Compressed(NamedTuple):
    """Entry `i` of the level above has the `indices` from `segments[i]` to `segments[i + 1]`."""

    segments: NDArray[Any]
    indices: NDArray[Any]


class Sparsity(NamedTuple):
    """How a sparse tensor is indexed, with one level for each axis.

    The levels take the axes in `order`, where each of the `blocked` axes appears a second time, for
    the place within a block. A level that stores every index is given by its size.
    """

    order: Sequence[int]
    blocked: Sequence[int]
    levels: Sequence[int | Compressed]

    def filled(self, values: NDArray[Any], dimensions: Dimensions) -> NDArray[Any]:
        """Raises ValueError or IndexError if the levels do not suit the values."""
        places = np.zeros((len(dimensions), 1), np.int64)
        axes = [*range(len(dimensions)), *self.blocked]
        for index, level in zip(self.order, self.levels, strict=True):
            axis, count = axes[index], places.shape[1]
            if isinstance(level, Compressed):
                counts = np.asarray(np.diff(level.segments), np.int64)
                indices, block = level.indices, 0
                check_size((int(counts.sum()) + 1,))
            else:
                check_size((count, level))
                counts, indices, block = np.full(count, level), np.tile(range(level), count), level
            places = places.repeat(counts, axis=1)
            places[axis] = places[axis] * block + indices
        dense = np.zeros(dimensions, values.dtype)
        dense[*places] = values
        return dense
