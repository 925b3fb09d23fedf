"""An independent model of the camera's path, written from the manual's reference pages."""

import math
from fractions import Fraction

import numpy as np
from PIL import Image

import rowcast
from model_making.flow import Flow
from rowcast_tools import Options, compile_model
from support.cameras import PIXEL_BYTES, decoded, scaled, warped
from support.jpegs import by_pillow, encoded
from support.mixed_cases import THERMAL

_GEOMETRY = ("camera", "crop", "rotate", "flip", "framing", "scaler", "border", "warp")
_COLOURS = ("yuv_range", "thermal_range", "channel_order")
# Thermal readings and video's grey are rounded twice.
_MOST_ERROR = 1.1
# A JPEG that is decoded at a smaller scale has lost detail, which shows at the edges of a crop.
_MOST_JPEG_ERROR = 8


def numbers(text):
    return [int(each) for each in text.split(",")]


def draw_bytes(rng, count):
    """Each frame gets noise of another brightness, so automatic contrast must adapt."""
    darkest = rng.integers(0, 120)
    return rng.integers(darkest, darkest + rng.integers(60, 136), count, np.uint8)


def draw_frame(rng, case):
    if case.is_jpeg:
        colours = Image.fromarray(draw_bytes(rng, (2, 2, 3)))
        picture = colours.resize(case.frame_size, Image.Resampling.BILINEAR)
        return encoded(picture, str(rng.choice(["gray", "4:4:4", "4:2:2", "4:2:0"])), quality=95)
    pixels = math.prod(case.frame_size)
    if case.format in THERMAL:
        readings = np.interp(draw_bytes(rng, pixels), (20, 235), case.thermal_range)
        return readings.astype(case.format).tobytes()
    return draw_bytes(rng, pixels * PIXEL_BYTES.get(case.format.partition("-")[0], 2)).tobytes()


class ReferenceCamera:
    """Takes a case's frames in order, and gives the pixels that the model should see."""

    def __init__(self, case, folder):
        self._case, self._aim, self._levels = case, None, (0, 255)
        self._quarters = int(case.rotate or 0) // 90
        self._kept, self._shown = self._framed()
        self._bare = _bare_bundle(case, folder)

    def pixels(self, frame, view):
        """The docs leave the scaler's rounding open, so a bundle of the scaler alone settles it."""
        self._aim = view or self._aim
        floats = self._in_floats(frame)
        with rowcast.load(self._bare) as net:
            if self._aim:
                net.warp.crop(*self._aim)
            net.run(frame)
            picture = np.reshape(net.raw(), floats.shape).astype(int) + 128
        most = _MOST_JPEG_ERROR if self._case.is_jpeg else _MOST_ERROR
        np.testing.assert_allclose(picture, floats, atol=most, err_msg="the scaler alone")
        return self._with_contrast(picture)

    def in_frame(self, x, y):
        """Returns where a point of the model's input lies in the latest frame."""
        if self._aim:
            (*middle, width, height, angle), size = self._aim, self._case.wanted_size
            point = (x / size[0] - 0.5) * width + 1j * (y / size[1] - 0.5) * height
            point = point * np.exp(1j * math.radians(angle)) + complex(*middle)
            return point.real, point.imag
        left, top, width, height = self._shown
        x, y = (x - left) / width, (y - top) / height
        x = 1 - x if self._case.flip in ("horizontal", "both") else x
        y = 1 - y if self._case.flip in ("vertical", "both") else y
        for _ in range(self._quarters):
            x, y = y, 1 - x
        left, top, width, height = self._kept
        return left + x * width, top + y * height

    def _framed(self):
        """Returns the part of the frame that is kept, and where it lies in the model's input."""
        case, order = self._case, -1 if self._quarters % 2 else 1
        box = np.array(numbers(case.crop) if case.crop else (0, 0, *case.frame_size))
        sides, wanted = box[2:].tolist(), case.wanted_size[::order]
        kept, shown, ratios = sides, wanted, list(map(Fraction, sides, wanted))
        if case.framing is None:
            kept = [max(1, round(side * min(ratios))) for side in wanted]
        elif case.framing == "fit":
            shown = [max(1, round(side / max(ratios))) for side in sides]
        margins = np.subtract(case.wanted_size, shown[::order]) // 2
        return (*box[:2] + (box[2:] - kept) // 2, *kept), (*margins, *shown[::order])

    def _in_floats(self, frame):
        case, (width, height) = self._case, self._case.wanted_size
        source = self._decoded(frame)
        if case.warp:
            x, y = self.in_frame(*np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5))
            border = None if case.border == "edge" else case.border or 0
            picture = warped(source, x - 0.5, y - 0.5, border)
        else:
            picture = np.full((height, width, case.channels), case.border or 0, float)
            size = self._shown[2:][:: -1 if self._quarters % 2 else 1]
            part = scaled(source[_slices(self._kept)], *size, case.scaler or "bilinear")
            axes = {None: (), "horizontal": 1, "vertical": 0, "both": (0, 1)}[case.flip]
            picture[_slices(self._shown)] = np.flip(np.rot90(part, -self._quarters), axes)
        return picture.clip(0, 255)[..., :: -1 if case.channel_order == "bgr" else 1]

    def _decoded(self, frame):
        case = self._case
        if case.format in THERMAL:
            readings = np.frombuffer(frame, case.format).reshape(*case.frame_size[::-1], 1)
            return np.interp(readings, case.thermal_range, (0, 255)).repeat(case.channels, 2)
        if case.is_jpeg:
            return by_pillow(frame, case.channels).astype(float)
        video = case.yuv_range == "video"
        return decoded(frame, case.format, *case.frame_size, case.channels, video)

    def _with_contrast(self, picture):
        kind, _, text = (self._case.contrast or "").partition(":")
        if kind == "auto":
            self._stretch(picture if self._case.warp else picture[_slices(self._shown)])
        elif kind == "gamma":
            picture = 255 * (picture / 255) ** (1 / float(text))
        elif kind == "levels":
            picture = np.interp(picture, numbers(text), (0, 255))
        elif kind == "curve":
            picture = np.interp(picture, np.linspace(0, 255, len(numbers(text))), numbers(text))
        return np.rint(picture).astype(int)

    def _stretch(self, picture):
        """Stretches contrast in place by the last frame's levels, in 16.16 fixed point."""
        ordered, (black, span) = np.sort(picture, axis=None), self._levels
        picture[:] = np.floor((picture - black) * (255 * 65536 // span) / 65536 + 0.5).clip(0, 255)
        black, white = ordered[len(ordered) // 100], ordered[-1 - len(ordered) // 100]
        span = max(white - black, 32)
        self._levels = np.clip(black - (span - (white - black)) // 2, 0, 255 - span), span


def normalised(case, pixels):
    """Turns pixels into the model's int8 input, which by default spans black to white."""
    if not (case.pixel_range or case.mean or case.std):
        return pixels - 128
    reals = np.interp(pixels, (0, 255), case.pixel_range or (0, 1))
    reals = (reals - (case.mean or 0)) / (case.std or 1)
    scale, zero = case.quantization
    return (np.rint(reals / float(np.float32(scale))) + zero).clip(-128, 127)


def _slices(box):
    left, top, width, height = box
    return slice(top, top + height), slice(left, left + width)


def _bare_bundle(case, folder):
    """Compiles only the camera's part, with the simplest plan and a `mirror` model."""
    shape = (1, *case.wanted_size[::-1], case.channels)
    model = Flow.start(np.zeros((1, *shape)), quantization=(1 / 255, -128)).pool("MAX", 1)
    (folder / "bare.tflite").write_bytes(model.to_bytes())
    options = {name: value for name, value in case.options.items() if name in _GEOMETRY + _COLOURS}
    options = Options(**options, method="page", kernels="viper")
    compile_model(folder / "bare.tflite", folder / "bare.rcb", options)
    return folder / "bare.rcb"
