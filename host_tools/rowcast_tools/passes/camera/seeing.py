"""Runs the camera's pipeline in numpy, which gives exactly the pixels that the kernels make."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ...ir.graph import Graph, Port
from ...ir.ops.frame_warp import FrameWarp
from ...ir.ops.pixels import stored
from ...ir.ops.row_warp import RowWarp
from ...ir.tensors import Int64Array, Shape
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
    end = Port("", len(nodes) - 1, (), "int8")
    graph = Graph(tuple(nodes), end, (end,))
    states = graph.initial_states()
    for frame in frames:
        yield stored(graph.evaluate(frame, states)[-1])
