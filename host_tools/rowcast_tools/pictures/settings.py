"""Reads the camera's options that several parts of the path need."""

from __future__ import annotations

from ..errors import RowcastError
from ..ir.ops.pixels import Pixels
from ..options.camera import CameraOptions
from ..options.numbers import parse_range, parse_whole
from .formats import Camera


def pixels_of(camera: Camera, options: CameraOptions) -> Pixels:
    pixels = camera.pixels
    video_range = pixels.family == "yuv" and options.yuv_range == "video"
    return Pixels(pixels.family, pixels.size, pixels.parts, video_range)


def border_of(options: CameraOptions) -> int:
    return parse_whole(options.border or 0, "--border", 0, 255)


def thermal_range(camera: Camera, options: CameraOptions) -> tuple[float, float]:
    if options.thermal_range is None:
        raise RowcastError(
            f"{camera.format} frames hold readings, not pixels. Say which become black and "
            "white, as in --thermal-range 15,40."
        )
    return parse_range(options.thermal_range, "--thermal-range", "15,40")
