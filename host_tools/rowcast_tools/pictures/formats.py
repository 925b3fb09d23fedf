"""The frame formats, their names in each camera driver, and how `--camera` spells them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..errors import RowcastError
from ..ir.ops.pixels import GRAY, RGB, Pixels
from ..ir.tensors import Shape

MAX_SIDE = 4096
MAX_FRAME_BYTES = 32 << 20
_PIXELS_PER_JPEG_BYTE = 5

THERMAL_TYPES = {"int16": "<i2", "uint16": "<u2", "float32": "<f4"}
FORMATS = {
    "gray": GRAY,
    "rgb565be": Pixels("rgb565", 2, (0, 1)),
    "rgb565le": Pixels("rgb565", 2, (1, 0)),
    "rgb888": RGB,
    "bgr888": Pixels("rgb888", 3, (2, 1, 0)),
    "yuyv": Pixels("yuv", 2, (0, 1, 3)),
    "yvyu": Pixels("yuv", 2, (0, 3, 1)),
    "uyvy": Pixels("yuv", 2, (1, 0, 2)),
    "bayer-rggb": Pixels("bayer", 1, (0, 0)),
    "bayer-grbg": Pixels("bayer", 1, (1, 0)),
    "bayer-gbrg": Pixels("bayer", 1, (0, 1)),
    "bayer-bggr": Pixels("bayer", 1, (1, 1)),
    "int16": Pixels("thermal", 2, ()),
    "uint16": Pixels("thermal", 2, ()),
    "float32": Pixels("thermal", 4, ()),
    "jpeg": Pixels("jpeg", 1, ()),
}

# Most presets are a driver's name, followed by that driver's name for the format.
PRESETS = {
    "esp32-grayscale": "gray",
    "esp32-rgb565": "rgb565be",
    "esp32-yuv422": "yuyv",
    "esp32-jpeg": "jpeg",
    "openmv-grayscale": "gray",
    "openmv-rgb565": "rgb565le",
    # OpenMV's two names are the other way round.
    "openmv-yuv422": "yvyu",
    "openmv-yvu422": "yuyv",
    "openmv-jpeg": "jpeg",
    "arducam-mega-jpeg": "jpeg",
    "arducam-mega-jpg": "jpeg",
    "arducam-mega-yuv": "yuyv",
    "arducam-mini-jpeg": "jpeg",
    "arducam-mini-rgb565": "rgb565be",
    "ov7670-gray": "gray",
    "ov7670-rgb565": "rgb565be",
    "ov7670-yuv": "yuyv",
    "hm01b0": "bayer-rggb:324x244",
    "mlx90640": "float32:32x24",
    "grey": "gray",
    "grayscale": "gray",
    "yuy2": "yuyv",
    "jpg": "jpeg",
    "mjpeg": "jpeg",
}
SIZES = {"qqvga": "160x120", "qvga": "320x240", "vga": "640x480", "qcif": "176x144"}

_LOOK = "`rowcast preview FRAME --camera {}:WxH` shows a captured frame each way."
# Names that leave the order of bytes open.
AMBIGUOUS = {
    "rgb565": "rgb565",
    "arducam-mega-rgb565": "rgb565",
    "yuv": "yuv",
    "yuv422": "yuv",
    "bayer": "bayer",
    "openmv-bayer": "bayer",
    "rgb": "rgb888",
}


@dataclass(frozen=True)
class Camera:
    format: str
    width: int
    height: int

    @property
    def pixels(self) -> Pixels:
        return FORMATS[self.format]

    @property
    def is_jpeg(self) -> bool:
        return self.format == "jpeg"

    @property
    def shape(self) -> Shape:
        """A frame as rows of bytes. For JPEG it is the room for a usual frame, as one row."""
        if self.is_jpeg:
            return Shape(1, self.height, -(-self.width // _PIXELS_PER_JPEG_BYTE))
        return Shape(self.height, self.width, self.pixels.size)

    def __str__(self) -> str:
        return f"{self.format}:{self.width}x{self.height}"


def formats_like(name: str) -> list[str]:
    """Every order of bytes that a format, a preset or an ambiguous name might really have."""
    family = AMBIGUOUS.get(name) or FORMATS[_format_named(name)].family
    return [each for each, pixels in FORMATS.items() if pixels.family == family]


def split_camera(text: str) -> tuple[str, str]:
    """The name and the size, which a preset may supply."""
    name, _, size = text.strip().lower().replace("_", "-").partition(":")
    return name, size or PRESETS.get(name, "").partition(":")[2]


def _format_named(name: str) -> str:
    if name in AMBIGUOUS:
        raise RowcastError(
            f"--camera {name} leaves the order of bytes open, and a wrong guess fails silently. "
            f"Use {' or '.join(formats_like(name))}, or a driver's preset. {_LOOK.format(name)}"
        )
    format_ = PRESETS.get(name, name).partition(":")[0]
    if format_ not in FORMATS:
        raise RowcastError(
            f"--camera has no format {name!r}. The formats are {', '.join(FORMATS)}. "
            f"The presets are {', '.join(PRESETS)}."
        )
    return format_


def parse_camera(text: str) -> Camera:
    name, size = split_camera(text)
    format_ = _format_named(name)
    sides = re.fullmatch(r"(\d{1,9})x(\d{1,9})", SIZES.get(size, size))
    if not sides:
        raise RowcastError(f"--camera needs the frame's size. Write it like {name}:320x240.")
    camera = Camera(format_, int(sides[1]), int(sides[2]))
    least = 1 + camera.pixels.margin
    fits = all(least <= side <= MAX_SIDE for side in (camera.width, camera.height))
    if not fits or camera.shape.size > MAX_FRAME_BYTES:
        raise RowcastError(
            f"--camera {camera}: each side must be {least} to {MAX_SIDE:,} pixels, and a frame "
            f"at most {MAX_FRAME_BYTES >> 20} MB. Set the camera to such a size."
        )
    if camera.pixels.family == "yuv" and camera.width % 2:
        raise RowcastError(f"--camera {camera}: YUV pixels come in pairs. Give an even width.")
    return camera
