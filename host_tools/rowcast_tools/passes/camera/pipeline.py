"""The chain of nodes from a camera's bytes to a picture of the model's size."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rowcast.kernels import jpeg_scaler

from ...errors import RowcastError
from ...ir.graph import Node
from ...ir.op import Op
from ...ir.ops.elementwise import Frame, Lookup, Reshape
from ...ir.ops.jpeg import DecodeJpeg, JpegFrame
from ...ir.ops.jpeg_scaler import ScalePlanes
from ...ir.ops.pixels import GRAY, RGB, Pixels, levels
from ...ir.ops.resample import Resample
from ...ir.ops.tones import AutoContrast, ScaleFloats, ScaleWords
from ...ir.tensors import Shape, Tensor
from ...options.camera import CameraOptions
from ...pictures.formats import THERMAL_TYPES, Camera
from ...pictures.geometry import Geometry, geometry_of
from ...pictures.settings import border_of, pixels_of, thermal_range
from ...pictures.tones import contrast_curve
from .decoding import decoder_of
from .warping import row_warp_of, warp_of

_Link = tuple[str, Op, Shape]  # a node's name, op and result


def picture_nodes(camera: Camera, picture: Shape, options: CameraOptions) -> list[Node]:
    """The first node is the frame. The last holds pixel values, in the model's colour order."""
    steps: list[_Link] = [("frame", JpegFrame() if camera.is_jpeg else Frame(), camera.shape)]
    pixels = pixels_of(camera, options)
    geometry = geometry_of(camera, picture, options)
    shown = (geometry.left, geometry.top, *geometry.size)
    if options.warp:
        steps += _warping(camera, picture, options)
        shown = (0, 0, picture.width, picture.height)
    elif camera.is_jpeg:
        steps += _decoding(camera, picture, geometry, options)
    elif pixels.family == "thermal":
        grey = camera.shape._replace(channels=1)
        steps.append(("thermal", _thermal(camera, options), grey))
        steps += _resampling(GRAY, grey, picture, geometry, options, in_buffer=False)
    else:
        in_buffer = options.source == "buffer"
        steps += _resampling(pixels, camera.shape, picture, geometry, options, in_buffer)
    if pixels.video_range and picture.channels == 1:
        steps.append(("video range", Lookup(levels(contrast_curve("levels:16,235"))), picture))
    if options.contrast == "auto":
        steps.append(("contrast", AutoContrast(*shown), picture))
    elif options.contrast is not None:
        steps.append(("contrast", Lookup(levels(contrast_curve(options.contrast))), picture))
    return [
        Node(f"camera/{name}" if index else name, op, (index - 1,) if index else (), Tensor(shape))
        for index, (name, op, shape) in enumerate(steps)
    ]


def _decoding(
    camera: Camera, picture: Shape, geometry: Geometry, options: CameraOptions
) -> list[_Link]:
    decoder, shape, geometry = decoder_of(camera, geometry, picture.channels)
    steps: list[_Link] = [("jpeg", decoder, shape)]
    if decoder.shrink:
        scaling, geometry = geometry.split()
        axes = (scaling.rows, scaling.columns)
        rows, columns = (axis.taps(options.scaler, jpeg_scaler.WEIGHT_BITS) for axis in axes)
        shape = Shape(len(rows), len(columns), picture.channels)
        steps.append(("scale", ScalePlanes(rows, columns, options.channel_order == "bgr"), shape))
        options = replace(options, scaler="nearest", channel_order="rgb")
    pixels = GRAY if picture.channels == 1 else RGB
    return steps + _resampling(pixels, shape, picture, geometry, options, in_buffer=False)


def _warping(camera: Camera, picture: Shape, options: CameraOptions) -> list[_Link]:
    if not camera.is_jpeg:
        return [("warp", warp_of(camera, picture, options), picture)]
    warp = row_warp_of(camera, picture, options)
    decoded = Shape(camera.height, camera.width, picture.channels)
    return [
        ("jpeg", DecodeJpeg(camera.width, camera.height, is_aimed=True), decoded),
        ("warp", warp, warp.shape),
        ("rows", Reshape(), picture),
    ]


def _thermal(camera: Camera, options: CameraOptions) -> Op:
    low, high = thermal_range(camera, options)
    if camera.format == "float32":
        return ScaleFloats(low, high)
    limits = np.iinfo(THERMAL_TYPES[camera.format])
    if low % 1 or high % 1 or low < limits.min or high > limits.max:
        raise RowcastError(
            f"--thermal-range is in the sensor's own units, which are {camera.format}. "
            f"Give whole numbers from {limits.min} to {limits.max}."
        )
    return ScaleWords(int(low), int(high), limits.min < 0)


def _resampling(
    pixels: Pixels,
    source: Shape,
    picture: Shape,
    geometry: Geometry,
    options: CameraOptions,
    in_buffer: bool,
) -> list[_Link]:
    swaps, border = options.channel_order == "bgr", border_of(options)
    if pixels.video_range and picture.channels == 1:
        # A later table stretches 16-235 to 0-255, border included, so this makes up for it.
        border = round(16 + border * (235 - 16) / 255)

    def op(pixels: Pixels, geometry: Geometry, scaler: str, swaps: bool) -> Resample:
        rows, columns = geometry.rows.taps(scaler), geometry.columns.taps(scaler)
        turned, left, top = geometry.turned, geometry.left, geometry.top
        return Resample(pixels, rows, columns, turned, left, top, border, swaps)

    whole = op(pixels, geometry, options.scaler, swaps)
    if source == picture and _changes_nothing(whole, picture):
        return []
    if not whole.needs_page:
        return [("resample", whole, picture)]
    if in_buffer:
        return [("resample", replace(whole, reads_anywhere=True), picture)]
    scaling, turning = geometry.split()
    scaled = Shape(scaling.rows.count, scaling.columns.count, picture.channels)
    return [
        ("resample", op(pixels, scaling, options.scaler, False), scaled),
        ("turn", op(GRAY if picture.channels == 1 else RGB, turning, "nearest", swaps), picture),
    ]


def _changes_nothing(op: Resample, picture: Shape) -> bool:
    in_order = op.pixels == GRAY or op.pixels.parts == RGB.parts[:: -1 if op.swaps_colours else 1]
    same_places = all(
        np.array_equal(used, np.arange(length))
        for taps, length in ((op.rows, picture.height), (op.columns, picture.width))
        for used in taps.used()
    )
    return in_order and same_places and not op.turned
