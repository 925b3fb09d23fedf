"""Options that change what the network takes and gives."""

from __future__ import annotations

from dataclasses import dataclass

from .declaration import option
from .shared import SourceOptions, TapOptions


@dataclass(frozen=True, kw_only=True)
class TailoringOptions(TapOptions, SourceOptions):
    input_size: str | None = option("Run a fully convolutional model at this size, WxH.")
    region: str | None = option("Compute only the outputs over LEFT,TOP,WIDTH,HEIGHT of the input.")
