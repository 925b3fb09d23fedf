"""Runs the camera's pipeline in numpy, which gives exactly the pixels that the kernels make."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..graph import Shape, from_stored
from ..ops.pixels import Integers, stored
from ..options import Options
from .formats import Camera
from .pipeline import picture_nodes


def pixels_seen(
    frames: Iterable[bytes], camera: Camera, picture: Shape, options: Options
) -> Iterator[Integers]:
    """For each frame in turn, the model's pixels before its normalisation."""
    nodes = picture_nodes(camera, picture, options)
    for frame in frames:
        values = [from_stored(frame).reshape(camera.shape)]
        for node in nodes[1:]:
            sources = [nodes[index].tensor for index in node.sources]
            inputs = [values[index] for index in node.sources]
            values.append(node.op.evaluate(inputs, sources, node.tensor))
        yield stored(values[-1])
