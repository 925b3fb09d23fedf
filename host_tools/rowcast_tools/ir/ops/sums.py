"""Sums over a window."""

from ..scaling import Scaling
from ..tensors import Tensor
from .pooling import Mean


class Sum(Mean):
    """A mean that does not divide."""

    def _scaling(self, source: Tensor, result: Tensor) -> Scaling:
        return Scaling.of([min(source.scale / result.scale, 512)])
