"""Ordinary picture files in and out, and the frame that a camera would send for a picture."""

from __future__ import annotations

import io
import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ..files import write_whole
from ..options import Options
from .formats import THERMAL_TYPES, Camera
from .settings import pixels_of, thermal_range

Picture = Image.Image
_SHOWN_SIDE = 640
PICTURE_SUFFIXES = (
    ".bmp",
    ".gif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
)


def open_picture(path: Path) -> Picture:
    """Upright, 8-bit, and grey or RGB. What is transparent shows white, as in a viewer."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        with Image.open(path) as opened:
            picture = ImageOps.exif_transpose(opened)
    if picture.mode.startswith("I"):
        return picture_of(np.rint(np.asarray(picture).clip(0, 0xFFFF) / 257))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture.convert("L" if picture.mode in ("1", "L") else "RGB")


def picture_of(values: NDArray[np.number]) -> Picture:
    """From rows of pixels with one or three channels."""
    pixels = np.atleast_3d(values).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def enlarged(picture: Picture) -> Picture:
    """By a whole factor, so that captions fit."""
    zoom = max(1, _SHOWN_SIDE // max(picture.size))
    return picture.resize((zoom * picture.width, zoom * picture.height), Image.Resampling.NEAREST)


def save_picture(path: str | Path, picture: Picture) -> None:
    data = io.BytesIO()
    picture.save(data, "PNG")
    write_whole(path, data.getvalue())


def encode_frame(picture: Picture, camera: Camera, options: Options) -> bytes:
    """The picture fills the camera's view, and loses its edges if the shapes differ."""
    picture = ImageOps.fit(picture, (camera.width, camera.height), Image.Resampling.BILINEAR)
    pixels = pixels_of(camera, options)
    if pixels.family == "gray":
        return picture.convert("L").tobytes()
    if pixels.family == "thermal":
        grey = np.asarray(picture.convert("L"))
        readings = np.interp(grey, (0, 255), thermal_range(camera, options))
        whole = readings if camera.format == "float32" else np.rint(readings)
        return bytes(whole.astype(THERMAL_TYPES[camera.format]).tobytes())
    colours = np.asarray(picture.convert("RGB"), np.int64)
    frame = np.zeros(camera.shape, np.uint8)
    if pixels.family == "rgb888":
        frame[..., pixels.parts] = colours
    elif pixels.family == "rgb565":
        word = (colours * (31, 63, 31) + 127) // 255 @ (1 << 11, 1 << 5, 1)
        frame[..., pixels.parts] = np.stack([word >> 8, word & 255], -1)
    elif pixels.family == "bayer":
        y, x = np.indices(colours.shape[:2])
        frame[..., 0] = colours[y, x, ((x ^ pixels.parts[0]) & 1) + ((y ^ pixels.parts[1]) & 1)]
    else:
        yuv = np.asarray(picture.convert("RGB").convert("YCbCr"), np.float64)
        if pixels.video_range:
            yuv = (yuv - (0, 128, 128)) * (219, 224, 224) / 255 + (16, 128, 128)
        frame[..., pixels.parts[0]] = np.rint(yuv[..., 0])
        shared = yuv[..., 1:].reshape(camera.height, -1, 2, 2).mean(2)
        frame.reshape(camera.height, -1, 4)[..., pixels.parts[1:]] = np.rint(shared)
    return frame.tobytes()
