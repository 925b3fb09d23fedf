"""A table for each channel, where many channels have the same one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..layer import Layer, Target
from ..op import PixelOp
from ..tensors import Arrays, Int8Array, Tensor, Tensors, to_stored


@dataclass(frozen=True, eq=False)
class GroupedLookup(PixelOp):
    """Value `v` of channel `c` becomes `tables[groups[c], v + 128]`."""

    tables: Int8Array
    groups: NDArray[np.uint8]
    label = "lookup"

    def evaluate(self, values: Arrays, sources: Tensors, result: Tensor) -> Int8Array:
        return self.tables[self.groups, values[0].astype(np.intp) + 128]

    def lower(self, sources: Tensors, result: Tensor, target: Target) -> Layer:
        weights = self.groups.tobytes() + to_stored(self.tables)
        cycles = int(3 * result.shape.size * target.cycles_per_mac)
        return Layer("look_up_groups", weights=weights, in_place=True, cycles=cycles)
