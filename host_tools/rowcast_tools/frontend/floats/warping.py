"""The spatial transformer: an affine grid, sampled bilinearly."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ir.ops import warp
from ...ir.tensors import Shape
from ..int8.builder import GraphBuilder, Quantization, Value
from ..int8.layers import Result
from ..layouts import check_size, image_shape
from .steps import Floats, Operation
from .weighted import Reals


@dataclass(frozen=True, eq=False)
class Warp(Operation):
    """Its sources are a picture and features. The 2x3 matrix is `weights @ features + bias`."""

    height: int
    width: int
    align_corners: bool
    repeats_edge: bool
    weights: Reals
    bias: Reals

    def keeps_scale(self, is_stated: bool) -> bool:
        return True

    def _locator(self, source: Shape) -> warp.Locate:
        result = Shape(self.height, self.width, source.channels)
        check_size(result)
        return warp.Locate.of(source, result, self.align_corners, self.weights, self.bias)

    def evaluate(self, *values: Floats) -> Any:
        picture, features = values
        locator = self._locator(image_shape(picture.shape))
        matrix = (locator.weights @ features.ravel() + locator.bias).reshape(2, 3)
        rows, columns = np.indices((self.height, self.width))
        x, y = np.nan_to_num(np.tensordot(matrix, [columns, rows, np.ones_like(rows)], 1))
        ring = ((1, 1), (1, 1), (0, 0))
        padded = np.pad(picture[0], ring, "edge") if self.repeats_edge else np.pad(picture[0], ring)
        x, y = (x + 1).clip(0, padded.shape[1] - 1), (y + 1).clip(0, len(padded) - 1)
        return sum(
            padded[row.astype(int), column.astype(int)] * (down * across)[..., None]
            for row, down in ((np.floor(y), 1 - y % 1), (np.ceil(y), y % 1))
            for column, across in ((np.floor(x), 1 - x % 1), (np.ceil(x), x % 1))
        )[None]  # type: ignore[index]

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        shape = image_shape(sources[0].dimensions)
        picture, features = builder.held_as(sources[0], shape), builder.held(sources[1])
        locator, name = self._locator(shape), f"{result.name}/locate"
        transform = builder.add(name, locator, [features], warp.TRANSFORM_SHAPE, Quantization())
        op = warp.Warp(self.repeats_edge)
        return builder.add(
            result.name, op, [transform, picture], locator.result, result.quantization
        )
