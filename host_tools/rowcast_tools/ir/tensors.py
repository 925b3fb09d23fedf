"""The shape and quantisation of a node's result, and how the board stores its values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Int8Array = NDArray[np.int8]
Int64Array = NDArray[np.int64]


class Shape(NamedTuple):
    height: int
    width: int
    channels: int

    @property
    def row_bytes(self) -> int:
        return self.width * self.channels

    @property
    def size(self) -> int:
        return self.height * self.row_bytes

    def __str__(self) -> str:
        return "x".join(map(str, self))


@dataclass(frozen=True)
class Tensor:
    """A shape, and what its values mean: real value = scale * (int8 value - zero_point)."""

    shape: Shape
    scale: float = 1.0
    zero_point: int = 0


Tensors = Sequence[Tensor]
Arrays = Sequence[Int8Array]

# Viper loads bytes unsigned, so the board stores every int8 value plus 128.
STORED_OFFSET = 128


def to_stored(values: NDArray[np.integer]) -> bytes:
    return (values.astype(np.int16) + STORED_OFFSET).astype(np.uint8).tobytes()


def from_stored(data: bytes) -> Int8Array:
    return (np.frombuffer(data, np.uint8) ^ np.uint8(STORED_OFFSET)).view(np.int8)
