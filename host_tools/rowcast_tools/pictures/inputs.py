"""Finds a user's input files, reads raw frames, and fits pictures to a model's size."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Mapping
from os.path import realpath
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ..errors import RowcastError
from ..ir.tensors import Shape
from ..options.shared import PixelOptions
from .files import PICTURE_SUFFIXES, Picture
from .formats import MAX_FRAME_BYTES, Camera

INPUT_SUFFIXES = (*PICTURE_SUFFIXES, ".npy", ".raw")
_JPEG_START = b"\xff\xd8\xff"
_RESAMPLING = {
    "nearest": Image.Resampling.NEAREST,
    "bilinear": Image.Resampling.BILINEAR,
    "area": Image.Resampling.BOX,
}


def files_in(folder: Path, suffixes: Collection[str] = INPUT_SUFFIXES) -> list[Path]:
    """Lists the pictures, tensors and raw frames at any depth, in order, except hidden ones.

    Links are followed, but no folder is read twice, and none that `folder` itself lies in.
    """
    files, pending, seen = [], deque([folder]), set(Path(realpath(folder)).parents)
    while pending:
        current = pending.popleft()
        if (real := Path(realpath(current))) in seen:
            continue
        seen.add(real)
        try:
            for path in sorted(each for each in current.iterdir() if each.name[0] != "."):
                # Unlike is_dir, this raises for a broken link, which may stand for a whole class.
                mode = path.stat().st_mode
                if S_ISDIR(mode):
                    # Links are read last, so that a folder is found by its own name first.
                    (pending.append if path.is_symlink() else pending.appendleft)(path)
                elif S_ISREG(mode) and path.suffix.lower() in suffixes:
                    files.append(path)
        except OSError as error:
            raise RowcastError(
                f"Cannot read {error.filename}: {error.strerror}. Check the path, and mend or "
                "remove any broken link."
            ) from None
    return sorted(files)


def fitted(picture: Picture, shape: Shape, options: PixelOptions) -> NDArray[np.uint8]:
    """Returns the picture's grey or RGB pixels at the model's size."""
    height, width, channels = shape
    picture = picture.convert("L" if channels == 1 else "RGB")
    framings: dict[str, Any] = {
        "crop": ImageOps.fit,
        "fit": ImageOps.pad,
        "stretch": Image.Image.resize,
    }
    return np.atleast_3d(
        framings[options.framing](picture, (width, height), _RESAMPLING[options.scaler])
    )


def read_frame(path: Path, camera: Camera) -> bytes:
    """Reads a file that holds a frame as the camera sent it."""
    if not camera.is_jpeg:
        return read_raw_frame(path, {camera.shape.size: str(camera)})
    with path.open("rb") as file:
        data = file.read(MAX_FRAME_BYTES + 1)
    if len(data) > MAX_FRAME_BYTES:
        raise RowcastError(f"the frame has over {MAX_FRAME_BYTES >> 20} MB. Give one JPEG a file.")
    return data


def read_raw_frame(path: Path, sizes: Mapping[int, str]) -> bytes:
    """`sizes` maps each acceptable number of bytes to a description, for the error message."""
    with path.open("rb") as file:
        data = file.read(max(sizes) + 1)
    if len(data) in sizes:
        return data
    if data.startswith(_JPEG_START):
        raise RowcastError(
            "the frame is a JPEG. Use --camera jpeg:WxH for such frames, or name the file .jpg "
            "to run it as a picture."
        )
    expected = " and ".join(f"{name} takes {size:,}" for size, name in sizes.items())
    raise RowcastError(
        f"the frame has {path.stat().st_size:,} bytes, but {expected}. Check its size and format."
    )
