"""Shows a captured frame in every order of bytes that it might have."""

from __future__ import annotations

from pathlib import Path
from typing import TypedDict

import numpy as np
from PIL import Image, ImageDraw

from ..errors import RowcastError
from ..files import PICTURE, guard
from ..ir.tensors import Shape
from ..options import Options
from ..passes.camera.seeing import pixels_seen
from ..pictures.files import Picture, enlarged, picture_of, save_picture
from ..pictures.formats import THERMAL_TYPES, Camera, formats_like, parse_camera, split_camera
from ..pictures.inputs import read_frame

_CAPTION_HEIGHT = 20
_GAP = 8


class Preview(TypedDict):
    picture: str
    roughness: dict[str, float]  # for each format, the mean difference between neighbouring pixels


def frame_picture(frame: bytes, camera: Camera, options: Options) -> Picture:
    """Decodes the whole frame, with no cropping or scaling."""
    colours = Options(yuv_range=options.yuv_range, thermal_range=options.thermal_range)
    whole = Shape(camera.height, camera.width, 3)
    return picture_of(next(pixels_seen([frame], camera, whole, colours)))


def preview_frame(frame: str | Path, camera: str, output: str | Path) -> Preview:
    """Writes the candidates side by side, in one picture.

    Swapped bytes make a picture rough. Swapped colours do not, so those need a look.
    """
    name, size = split_camera(camera)
    cameras = [parse_camera(f"{each}:{size}") for each in formats_like(name)]
    if cameras[0].format in THERMAL_TYPES:
        raise RowcastError("Thermal frames have one order. Use `rowcast run --save-input`.")
    guard(PICTURE, output, inputs=[frame])
    try:
        data = read_frame(Path(frame), cameras[0])
        pictures = {each.format: frame_picture(data, each, Options()) for each in cameras}
    except OSError as error:
        raise RowcastError(f"Cannot read {frame}: {error.strerror}. Give a raw frame.") from None
    except RowcastError as error:
        raise RowcastError(f"{frame}: {error}") from None
    width, height = enlarged(pictures[cameras[0].format]).size
    sheet = Image.new("RGB", ((width + _GAP) * len(pictures) - _GAP, height + _CAPTION_HEIGHT))
    for index, (format_, picture) in enumerate(pictures.items()):
        sheet.paste(enlarged(picture), (index * (width + _GAP), _CAPTION_HEIGHT))
        ImageDraw.Draw(sheet).text((index * (width + _GAP) + 4, 2), format_, font_size=14)
    save_picture(output, sheet)
    roughness = {format_: _roughness(picture) for format_, picture in pictures.items()}
    return {"picture": str(output), "roughness": roughness}


def _roughness(picture: Picture) -> float:
    pixels = np.asarray(picture, np.int16).reshape(-1, 3)
    return round(float(np.abs(np.diff(pixels, axis=0, prepend=pixels[:1])).mean()), 2)
