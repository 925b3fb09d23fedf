"""The first node of a pipeline that the caller aims at run time."""

from __future__ import annotations

from dataclasses import replace

from PIL import Image

from rowcast.aiming import REACH, within_reach

from ...errors import RowcastError
from ...ir.ops.frame_warp import FrameWarp, row_slots
from ...ir.ops.row_warp import RowWarp
from ...ir.ops.warp import check_sides
from ...ir.tensors import Shape
from ...options.camera import CameraOptions
from ...options.numbers import parse_whole
from ...pictures.files import encode_frame
from ...pictures.formats import Camera
from ...pictures.geometry import geometry_of
from ...pictures.settings import border_of, pixels_of

_READERS = ("gray", "rgb888", "rgb888_gray", "rgb565", "rgb565_gray")
_CACHE_LINES = 64
_MOST_CACHE_LINES = 1024


def warp_of(camera: Camera, picture: Shape, options: CameraOptions) -> FrameWarp:
    """Until the caller aims it, it shows what the crop, the turn and the framing ask for."""
    pixels = pixels_of(camera, options)
    if pixels.reader(picture.channels) not in _READERS:
        raise RowcastError(
            f"--warp cannot read {camera.format} for this model. Set the camera to grey, JPEG, "
            "RGB565 or RGB888, or to YUV for a grey model."
        )
    view = _first_view(camera, picture, options)
    border = None
    if options.border != "edge":
        pair = replace(camera, width=2, height=1)
        border = encode_frame(Image.new("L", (2, 1), border_of(options)), pair, options)
    rows = parse_whole(options.warp_rows or 0, "--warp-rows", 0, camera.height)
    return FrameWarp(
        pixels,
        view,
        border and border[: pixels.size],
        rows,
        options.warp_layout == "banks",
        _cache_lines(camera, options) * (rows < camera.height),
        options.channel_order == "bgr",
    )


def row_warp_of(camera: Camera, picture: Shape, options: CameraOptions) -> RowWarp:
    """The same for a JPEG frame, whose pixels are never all at hand."""
    if options.warp_rows or options.warp_cache or options.warp_layout != "rows":
        raise RowcastError(
            "A warp keeps no rows of a JPEG frame. Leave out --warp-rows, --warp-cache and "
            "--warp-layout."
        )
    border = None if options.border == "edge" else border_of(options)
    view = _first_view(camera, picture, options)
    return RowWarp(picture, view, border, options.channel_order == "bgr")


def _first_view(camera: Camera, picture: Shape, options: CameraOptions) -> tuple[float, ...]:
    if options.scaler != "bilinear":
        raise RowcastError("--warp always samples bilinearly. Leave --scaler out.")
    check_sides(Shape(camera.height, camera.width, 1), picture)
    view = tuple(geometry_of(camera, picture, options).view)
    if not within_reach(picture.width, picture.height, *view):
        raise RowcastError(
            f"--framing fit would show more than {REACH:,} pixels of border. Use crop or stretch."
        )
    return view


def _cache_lines(camera: Camera, options: CameraOptions) -> int:
    if options.warp_cache is not None:
        lines = parse_whole(options.warp_cache, "--warp-cache", 1, _MOST_CACHE_LINES)
    elif options.source == "stream":
        # A stream that cannot seek needs room for two whole rows.
        lines = max(_CACHE_LINES, 2 * row_slots(camera.width))
    else:
        return 0
    return 1 << (lines - 1).bit_length()
