"""Options for reading the model, and for quantising it if it is in float."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .declaration import option
from .microphone import MicrophoneOptions
from .shared import PixelOptions


@dataclass(frozen=True, kw_only=True)
class CalibrationOptions(PixelOptions, MicrophoneOptions):
    calibrate: str | Path | Iterable[Any] | None = option(
        "A file or folder of typical pictures, sounds, tensors or CSV, to quantise a float model."
    )
    accept_poor: bool = option(
        "Use a quantised model even if it follows the original poorly, or scores near chance.",
        False,
    )


@dataclass(frozen=True, kw_only=True)
class ModelOptions(CalibrationOptions):
    labels: str | Path | Sequence[str] | None = option(
        "A text file with one class name per line, or none. By default, the model's own."
    )
    input_shape: str | Sequence[int] | None = option(
        "Sets the input's dimensions, symbolic ones included, such as 1x3x96x96."
    )
    output_tensor: Sequence[str] = option(
        "Ends the model at this tensor instead. Repeat it for more outputs.", ()
    )
    box_fractions: bool = option(
        "Give a float YOLO model's boxes as fractions of its input, not in pixels.", False
    )
