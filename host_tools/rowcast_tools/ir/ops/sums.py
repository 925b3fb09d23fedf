"""Sums over a window."""

from ..graph import Tensor
from .pooling import Mean
from .scaling import Scaling


class Sum(Mean):
    """A mean that does not divide."""

    def _scaling(self, source: Tensor, result: Tensor) -> Scaling:
        return Scaling.of([min(source.scale / result.scale, 512)])
