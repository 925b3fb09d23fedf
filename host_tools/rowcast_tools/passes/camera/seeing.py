"""Runs the camera's pipeline in numpy, which gives exactly the pixels that the kernels make."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ...ir.ops.pixels import stored
from ...ir.ops.tones import AutoContrast
from ...ir.tensors import Int64Array, Shape, from_stored
from ...options.camera import CameraOptions
from ...pictures.formats import Camera
from .pipeline import picture_nodes


def pixels_seen(
    frames: Iterable[bytes], camera: Camera, picture: Shape, options: CameraOptions
) -> Iterator[Int64Array]:
    """For each frame in turn, the model's pixels before its normalisation."""
    nodes = picture_nodes(camera, picture, options)
    for frame in frames:
        values = nodes[0].op.evaluate([from_stored(frame)], [], nodes[0].tensor)
        for index, node in enumerate(nodes[1:], 1):
            given, source = values, nodes[index - 1].tensor
            values = node.op.evaluate([given], [source], node.tensor)
            if isinstance(node.op, AutoContrast):
                nodes[index] = replace(node, op=node.op.after(given))
        yield stored(values)
