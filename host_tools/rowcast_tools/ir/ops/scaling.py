"""The former home of `ir.scaling`."""

from ..scaling import Scaling, rounded_shift
from ..tensors import Int64Array

__all__ = ["Int64Array", "Scaling", "rounded_shift"]
