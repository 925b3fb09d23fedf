"""Runs the camera's pipeline in numpy, which gives exactly the pixels that the kernels make."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ...ir.ops.frame_warp import FrameWarp
from ...ir.ops.pixels import stored
from ...ir.ops.row_warp import RowWarp
from ...ir.ops.tones import AutoContrast
from ...ir.tensors import Int64Array, Shape, from_stored
from ...options.camera import CameraOptions
from ...pictures.formats import Camera
from .pipeline import picture_nodes


def pixels_seen(
    frames: Iterable[bytes],
    camera: Camera,
    picture: Shape,
    options: CameraOptions,
    aim: Sequence[float] | None = None,
) -> Iterator[Int64Array]:
    """For each frame, the model's pixels before its normalisation. `aim` is a warp's map."""
    nodes = picture_nodes(camera, picture, options)
    for index, node in enumerate(nodes):
        if aim and isinstance(node.op, FrameWarp | RowWarp):
            nodes[index] = replace(node, op=replace(node.op, view=tuple(aim)))
    for frame in frames:
        values = nodes[0].op.evaluate([from_stored(frame)], [], nodes[0].tensor)
        for index, node in enumerate(nodes[1:], 1):
            given, source = values, nodes[index - 1].tensor
            values = node.op.evaluate([given], [source], node.tensor)
            if isinstance(node.op, AutoContrast):
                nodes[index] = replace(node, op=node.op.after(given))
        yield stored(values)
