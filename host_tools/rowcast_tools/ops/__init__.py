"""Every op, each defined once: its row geometry, its exact arithmetic and its kernel."""

from .add import Add
from .convolution import Convolution
from .elementwise import Frame, Lookup, QuantizeFloats, Reshape
from .pooling import AveragePool, MaxPool, Mean
from .scaling import Clamp
from .softmax import Softmax

__all__ = [
    "Add",
    "AveragePool",
    "Clamp",
    "Convolution",
    "Frame",
    "Lookup",
    "MaxPool",
    "Mean",
    "QuantizeFloats",
    "Reshape",
    "Softmax",
]
