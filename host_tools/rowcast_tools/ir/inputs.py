"""A model's inputs. Where it has several, one frame holds them all."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .tensors import STORED_OFFSET


class InputPlace(NamedTuple):
    """One input, and the byte of the frame at which it starts."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    scale: float = 1.0
    zero_point: int = 0  # of its int8 values, which are a uint8 input's less 128
    start: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def _zero(self) -> int:
        return self.zero_point + STORED_OFFSET * (self.dtype == "uint8")

    def reals_in(self, frame: NDArray[np.uint8]) -> NDArray[np.float32]:
        tensor = frame[self.start : self.start + self.size].view(self.dtype).reshape(self.shape)
        reals = tensor.astype(np.float32)
        return reals if self.dtype == "float32" else (reals - self._zero) * np.float32(self.scale)

    def levels_of(self, reals: NDArray[np.floating]) -> NDArray[Any]:
        """What the caller passes for these values, before it is clipped to the input's type."""
        return reals if self.dtype == "float32" else np.rint(reals / self.scale) + self._zero
