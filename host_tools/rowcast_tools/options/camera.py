"""Options that describe the frames, and how they become the model's input."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .declaration import option
from .shared import Numbers, PixelOptions, SourceOptions, TapOptions


@dataclass(frozen=True, kw_only=True)
class CameraOptions(PixelOptions, TapOptions, SourceOptions):
    camera: str | None = option(
        "The frames that will arrive, such as rgb565be:320x240 or esp32-rgb565:qvga. "
        "By default, the model's own input."
    )
    crop: Numbers = option("Use only this part of the frame: X,Y,WIDTH,HEIGHT.")
    rotate: str = option("Turn the frame clockwise.", "0", ("0", "90", "180", "270"))
    flip: str | None = option(
        "Mirror the frame, after any turn.", choices=("horizontal", "vertical", "both")
    )
    border: int | str | None = option(
        "The pixel value outside the frame, 0 by default; for --warp, also edge."
    )
    contrast: str | Sequence[int] | None = option(
        "auto (from the previous frame), gamma:G, levels:BLACK,WHITE or curve:V0,V1,..."
    )
    yuv_range: str = option("Whether Y spans 0 to 255, or 16 to 235.", "full", ("full", "video"))
    thermal_range: Numbers = option("The thermal readings that become black and white: LOW,HIGH.")
    warp: bool = option("Let the caller crop, zoom and rotate at run time, by net.warp.", False)
    warp_rows: int | str | None = option(
        "The frame's upper rows that --warp keeps in the arena. By default, as the budget allows."
    )
    warp_layout: str = option("How those rows are stored.", "rows", ("rows", "banks"))
    warp_cache: int | str | None = option("The lines of 32 pixels that --warp caches from a file.")
