"""Every supported TFLite operator. docs/operators.md lists them from these definitions."""

from . import choosing, computing, convolving, moving
from .operands import Converter

CONVERTERS: dict[str, Converter] = dict(
    sorted(
        {
            **choosing.CONVERTERS,
            **computing.CONVERTERS,
            **convolving.CONVERTERS,
            **moving.CONVERTERS,
        }.items()
    )
)
