"""The classic feature plane, which reads its own subset of the planes before it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...ir.ops.planes import PlaneSum, plane_sum
from ...ir.tensors import Shape
from ..int8.builder import GraphBuilder, Value
from ..int8.layers import Result
from ..layouts import Dimensions, check_size, image_shape
from .steps import Floats
from .weighted import Weighted


@dataclass(frozen=True, eq=False)
class Plane(Weighted):
    """`weights` is 1 x sources x rows x columns. Sources of different sizes share their centre."""

    fills_border: bool

    def _geometry(self, sources: Sequence[Dimensions]) -> tuple[Shape, tuple[tuple[int, int], ...]]:
        """The result's shape, and each source's pixel under the first tap."""
        sizes = np.array([image_shape(each)[:2] for each in sources])
        window = np.array(self.weights.shape[2:])
        size = sizes.min(axis=0) - (window - 1) * (not self.fills_border)
        corners = (sizes - sizes.min(axis=0)) // 2 - (window - 1) // 2 * self.fills_border
        shape = Shape(int(size[0]), int(size[1]), 1)
        check_size(shape)
        return shape, tuple((top, left) for top, left in corners.tolist())

    def evaluate(self, *values: Floats) -> Any:
        shape, corners = self._geometry([each.shape for each in values])
        images = [each[0] for each in values]
        return plane_sum(images, self.weights[0], corners, shape[:2])[None] + self.bias

    def lower(self, builder: GraphBuilder, sources: Sequence[Value], result: Result) -> Value:
        shape, corners = self._geometry([source.dimensions for source in sources])
        scales = np.array([source.quantization.scale for source in sources])[:, None, None]
        weights, bias, factors = replace(self, weights=self.weights * scales).filters(1.0, result)
        op = PlaneSum(
            weights[0].astype(np.int8), int(bias[0]), float(factors[0]), corners, result.clamp
        )
        held = [builder.held_as(source, image_shape(source.dimensions)) for source in sources]
        return builder.add(result.name, op, held, shape, result.quantization)
