"""Chooses how much of a JPEG frame to decode, and at what scale."""

from __future__ import annotations

from dataclasses import replace

from ...ir.layer import aligned
from ...ir.ops.jpeg import DecodeJpeg
from ...ir.tensors import Shape
from ...pictures.formats import Camera
from ...pictures.geometry import Axis, Geometry

_MOST_HALVINGS = 3


def decoder_of(
    camera: Camera, geometry: Geometry, channels: int
) -> tuple[DecodeJpeg, Shape, Geometry]:
    """Returns the decoder, its result's shape, and the geometry from that result to the model.

    It shrinks the frame as far as leaves a pixel for each of the model's.
    """
    ratio = min(axis.length // axis.count for axis in (geometry.rows, geometry.columns))
    shrink = min(max(ratio, 1).bit_length() - 1, _MOST_HALVINGS)

    def part(axis: Axis, multiple: int) -> tuple[int, int, Axis]:
        first = (axis.start >> shrink) // multiple * multiple
        stop = aligned(-(-(axis.start + axis.length) >> shrink), multiple)
        return (
            first,
            stop - first,
            replace(axis, start=axis.start - (first << shrink), shrink=shrink),
        )

    top, height, rows = part(geometry.rows, 1)
    left, width, columns = part(geometry.columns, 4 if shrink else 1)
    decoder = DecodeJpeg(camera.width, camera.height, shrink, left, top)
    return decoder, Shape(height, width, channels), replace(geometry, rows=rows, columns=columns)
