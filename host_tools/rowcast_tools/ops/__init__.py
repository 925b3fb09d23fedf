"""Every op, each defined once: its row geometry, its exact arithmetic and its kernel."""

from .arg_max import ArgMax
from .convolution import Convolution
from .elementwise import Frame, Literal, Lookup, Planes, QuantizeFloats, Reshape
from .movement import Gather, Join
from .pairwise import Add, Maximum, Minimum, Multiply, Prelu
from .pooling import AveragePool, MaxPool, Mean
from .resize import ResizeBilinear
from .scaling import Clamp
from .softmax import LogSoftmax, Softmax
from .sums import Sum
from .wide_channels import WideChannels

__all__ = [
    "Add",
    "ArgMax",
    "AveragePool",
    "Clamp",
    "Convolution",
    "Frame",
    "Gather",
    "Join",
    "Literal",
    "LogSoftmax",
    "Lookup",
    "MaxPool",
    "Maximum",
    "Mean",
    "Minimum",
    "Multiply",
    "Planes",
    "Prelu",
    "QuantizeFloats",
    "Reshape",
    "ResizeBilinear",
    "Softmax",
    "Sum",
    "WideChannels",
]
