"""Every op, each defined once: its row geometry, its exact arithmetic and its kernel."""

from ..scaling import Clamp
from .arg_max import ArgMax
from .convolution import Convolution
from .elementwise import Frame, Literal, Lookup, Planes, QuantizeFloats, Reshape
from .movement import Gather, Join
from .pairwise import Add, Divide, Maximum, Minimum, Multiply, Prelu, SquaredDifference
from .pooling import AveragePool, MaxPool, Mean, Sum
from .resize import ResizeBilinear
from .softmax import LogSoftmax, Softmax
from .unit_length import UnitLength
from .wide_channels import WideChannels

__all__ = [
    "Add",
    "ArgMax",
    "AveragePool",
    "Clamp",
    "Convolution",
    "Divide",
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
    "SquaredDifference",
    "Sum",
    "UnitLength",
    "WideChannels",
]
