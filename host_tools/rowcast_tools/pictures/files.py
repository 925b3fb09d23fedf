"""Ordinary picture files in and out, and the frame that a camera would send for a picture."""

from __future__ import annotations

import io
import math
import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ..errors import RowcastError
from ..files import PICTURE, write_whole
from ..options.camera import CameraOptions
from .formats import THERMAL_TYPES, Camera
from .geometry import Geometry
from .settings import pixels_of, thermal_range

Picture = Image.Image
_SHOWN_SIDE = 640
_JPEG_QUALITY = 90
_SAMPLINGS = {(1, 1), (1, 2), (2, 1), (2, 2)}
# Pillow's name for each kind of file. Others are never opened, whatever a file's name says.
_KINDS = {
    "AVIF": ".avif",
    "BMP": ".bmp",
    "GIF": ".gif",
    "JPEG": ".jfif .jpe .jpeg .jpg",
    "PNG": ".png",
    "PPM": ".pbm .pgm .pnm .ppm",
    "TIFF": ".tif .tiff",
    "WEBP": ".webp",
}
# Pillow cannot read these, but a folder of them should not pass for empty.
_PHONE_SUFFIXES = (".heic", ".heif")
PICTURE_SUFFIXES = (*" ".join(_KINDS.values()).split(), *_PHONE_SUFFIXES)


def open_picture(path: Path, enough: int | None = None) -> Picture:
    """Upright, 8-bit, and grey or RGB. What is transparent shows white, as in a viewer.

    A large JPEG is decoded at a smaller size, which is quicker, but with `enough` pixels a side.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        try:
            with Image.open(path, formats=list(_KINDS)) as opened:
                opened.draft(None, (enough, enough) if enough else None)
                picture = ImageOps.exif_transpose(opened)
        except UnidentifiedImageError:
            raise ValueError(f"it is none of {', '.join(_KINDS)}") from None
    return eight_bit_picture(picture)


def is_jpeg_frame(path: Path, camera: Camera) -> bool:
    """Whether a picture's file is one that the camera could have sent, to be run as it is."""
    try:
        with Image.open(path, formats=["JPEG"]) as opened:
            is_upright = opened.getexif().get(ExifTags.Base.Orientation, 1) == 1
            layers = [each[1:3] for each in getattr(opened, "layer", ())]
            is_rgb = opened.info.get("adobe_transform") == 0
            is_usual = set(layers[:1]) <= _SAMPLINGS and layers[1:] in ([], [(1, 1)] * 2)
            is_baseline = is_usual and not is_rgb and "progressive" not in opened.info
            return opened.size == (camera.width, camera.height) and is_upright and is_baseline
    except UnidentifiedImageError:
        return False


def eight_bit_picture(picture: Picture) -> Picture:
    if picture.mode == "F":
        raise RowcastError("the picture's values are floats, of no known range. Save it as a PNG.")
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
    write_whole(path, data.getvalue(), PICTURE)


def scene_of(picture: Picture, camera: Camera, geometry: Geometry) -> Picture:
    """The picture in the middle of a black frame: whole, if that covers what the model sees."""
    frame, axes = (camera.width, camera.height), (geometry.columns, geometry.rows)
    seen = []
    for side, axis in zip(frame, axes, strict=True):
        off_centre = abs(axis.start - (side - axis.length) // 2)
        seen.append(min(side, axis.length + 2 * (off_centre + camera.pixels.margin)))
    scale = max(min(np.divide(frame, picture.size)), *np.divide(seen, picture.size))
    width, height = map(min, frame, (math.ceil(side * scale - 1e-6) for side in picture.size))
    scene = Image.new(picture.mode, frame)
    shown = ImageOps.fit(picture, (width, height), Image.Resampling.BILINEAR)
    scene.paste(shown, ((camera.width - width) // 2, (camera.height - height) // 2))
    return scene


def encode_frame(picture: Picture, camera: Camera, options: CameraOptions) -> bytes:
    """The picture is of the camera's size."""
    pixels = pixels_of(camera, options)
    if camera.is_jpeg:
        file = io.BytesIO()
        picture.convert("RGB").save(file, "JPEG", quality=_JPEG_QUALITY, subsampling="4:2:2")
        return file.getvalue()
    if pixels.family == "gray":
        return picture.convert("L").tobytes()
    if pixels.family == "thermal":
        grey = np.asarray(picture.convert("L"))
        readings = np.interp(grey, (0, 255), thermal_range(camera, options))
        whole = readings if camera.format == "float32" else np.rint(readings)
        return bytes(whole.astype(THERMAL_TYPES[camera.format]).tobytes())
    colours = np.asarray(picture.convert("RGB"))
    frame = np.zeros(camera.shape, np.uint8)
    if pixels.family == "rgb888":
        frame[..., pixels.parts] = colours
    elif pixels.family == "rgb565":
        red, green, blue = (
            (colours[..., part].astype(np.uint16) * most + 127) // 255
            for part, most in enumerate((31, 63, 31))
        )
        frame[..., pixels.parts[0]] = red << 3 | green >> 3
        frame[..., pixels.parts[1]] = (green & 7) << 5 | blue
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
