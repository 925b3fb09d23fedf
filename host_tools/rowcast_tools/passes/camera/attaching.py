"""Puts a camera's pipeline in front of a model, and says in the bundle what frames it takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from rowcast.pictures import TAP

from ...errors import RowcastError
from ...ir.graph import Graph, Node
from ...ir.op import Op
from ...ir.ops.elementwise import Lookup, Planes, Reshape
from ...ir.ops.features import QuantizeFeatures
from ...ir.ops.frame_warp import FrameWarp
from ...ir.ops.pixels import levels
from ...ir.ops.row_warp import RowWarp
from ...ir.ops.tones import ColourLookup
from ...ir.program import Program, Warp
from ...ir.report import FramesReport
from ...ir.tensors import Shape, Tensor
from ...options.camera import CameraOptions
from ...options.declaration import flag_of
from ...options.shared import PixelOptions, SourceOptions, TapOptions
from ...pictures.formats import Camera, parse_camera
from ...pictures.geometry import geometry_of
from ...pictures.tones import (
    ASK_FOR_RANGE,
    Normalisation,
    describe_limits,
    normalisation_of,
    with_own_pixels,
)
from .pipeline import picture_nodes

_NATIVE_FORMATS = {1: "gray", 3: "rgb888"}


def attach_camera(program: Program, options: CameraOptions, upper_rows: int = 0) -> Program:
    """A warp keeps `upper_rows` of the frame in the arena, unless the options say how many."""
    model, options = program.graph, with_own_pixels(options, program.own_pixels)
    camera = None if options.camera is None else parse_camera(options.camera)
    if model.input.places and (camera or options.source == "endless"):
        raise RowcastError(
            "The model has several inputs, and --camera and --source endless are for one. "
            "Leave them out, and pass each input's tensor."
        )
    tensor = None if model.input.places else _picture_tensor(model, camera)
    normalisation = normalisation_of(options, tensor) if tensor else None
    frames = FramesReport(
        camera=str(camera) if camera else None,
        pixels=None,
        pixel_range=normalisation.pixel_range if normalisation else None,
        normalisation=str(normalisation) if normalisation else None,
        picture=tensor.shape if tensor else None,
        planes=isinstance(model.nodes[model.input.node].op, Planes),
        settings=_settings(options, camera),
    )
    if model.input.places:
        frames["inputs"] = model.input.places
    if tensor and normalisation:
        height, width, channels = tensor.shape
        frames["pixels"] = f"{_NATIVE_FORMATS[channels]}:{width}x{height}"
    program = replace(program, frames=frames)
    if tensor:
        is_bgr = TAP in options.tap and options.channel_order == "bgr"
        view = _view(model, camera, tensor.shape, options)
        program = replace(program, view=view, camera_is_bgr=is_bgr)
    if camera is None:
        return program
    if tensor is None:
        raise RowcastError(
            f"The model's input, of shape {model.input.shape}, is not a grey or colour picture. "
            "Leave --camera out, and pass its tensor."
        )
    if normalisation is None:
        raise RowcastError(
            f"The model does not show what range of pixels it takes: {describe_limits(tensor)}. "
            + ASK_FOR_RANGE
        )
    if options.warp_rows is None and not camera.is_jpeg:
        options = replace(options, warp_rows=upper_rows)
    nodes = picture_nodes(camera, tensor.shape, options)
    nodes = _with_tap(nodes) if TAP in (*options.tap, *options.by_rows) else nodes
    graph = _joined(nodes, _normalising(normalisation, tensor), tensor, model)
    warp = _warp(nodes, camera, tensor.shape) if options.warp else None
    return replace(program, graph=graph, warp=warp)


def _view(
    model: Graph, camera: Camera | None, picture: Shape, options: CameraOptions
) -> Sequence[float]:
    """With this the board's decoders find boxes in the frame. A classifier has no use for it."""
    if all(sum(side > 1 for side in port.shape) <= 1 for port in model.outputs):
        return ()
    view = geometry_of(camera, picture, options).view if camera else [1, 0, 0, 0, 1, 0]
    return [picture.width, picture.height, *view]


def _with_tap(nodes: list[Node]) -> list[Node]:
    """Names the node that holds the picture before its normalisation."""
    if len(nodes) == 1:
        return [*nodes, Node(TAP, Reshape(), (0,), nodes[0].tensor)]
    return [*nodes[:-1], replace(nodes[-1], name=TAP)]


def _warp(nodes: Sequence[Node], camera: Camera, picture: Shape) -> Warp:
    op = next(node.op for node in nodes if isinstance(node.op, (FrameWarp, RowWarp)))
    if isinstance(op, RowWarp):
        return Warp(op.plan(nodes[1].tensor.shape), 0, 0, 0, True)
    plan = op.plan(camera.shape, picture)
    goes_down = op.view[4] > 0 and op.cache_lines >= 2 * plan["row_slots"]
    in_order = goes_down or op.upper_rows == camera.height
    return Warp(plan, op.upper_rows, op.cache_lines, plan["state_bytes"], in_order)


def _settings(options: CameraOptions, camera: Camera | None) -> dict[str, Any]:
    """The camera's options that were given, from which the host can rebuild the pipeline."""
    names = _names(CameraOptions) - _names(SourceOptions) - _names(TapOptions)
    given = {
        name: np.asarray(getattr(options, name)).tolist()
        for name in sorted(names)
        if not np.array_equal(getattr(options, name), getattr(CameraOptions, name))
    }
    idle = [flag_of(name) for name in given if camera is None and name not in _names(PixelOptions)]
    if idle:
        raise RowcastError(f"{idle[0]} works on a camera's frames. Describe them with --camera.")
    idle = [flag_of(name) for name in given if name.startswith("warp_") and not options.warp]
    if idle:
        raise RowcastError(f"{idle[0]} belongs to --warp. Add that, or leave it out.")
    return given


def _names(options: type) -> set[str]:
    return {field.name for field in fields(options)}


def _picture_tensor(model: Graph, camera: Camera | None) -> Tensor | None:
    """The model's input as rows of pixels, if it is a picture."""
    tensor = model.nodes[model.input.node].tensor
    if isinstance(model.nodes[model.input.node].op, QuantizeFeatures):
        return None
    if sum(side > 1 for side in model.input.shape) > 1:
        if tensor.shape.channels in _NATIVE_FORMATS:
            return tensor
        # Its first reader may have reshaped it, as a dense or a recurrent layer does.
        batch, *sides = model.input.shape
        is_picture = batch == 1 and len(sides) == 3 and sides[2] in _NATIVE_FORMATS
        is_planar = isinstance(model.nodes[model.input.node].op, Planes)
        return (
            replace(tensor, shape=Shape(*sides))
            if camera and is_picture and not is_planar
            else None
        )
    if tensor.shape.height > 1 and tensor.shape.channels in _NATIVE_FORMATS:
        return tensor
    # A flat input has no sides of its own, so it takes the camera's.
    for channels in _NATIVE_FORMATS:
        if camera and camera.width * camera.height * channels == tensor.shape.size:
            return replace(tensor, shape=Shape(camera.height, camera.width, channels))
    return None


def _normalising(normalisation: Normalisation, tensor: Tensor) -> Op | None:
    tables = normalisation.tables(tensor)
    if (tables != tables[0]).any():
        return ColourLookup(tables)
    return None if np.array_equal(tables[0], levels(np.arange(256))) else Lookup(tables[0])


def _joined(camera: Sequence[Node], normalising: Op | None, picture: Tensor, model: Graph) -> Graph:
    """Replaces the nodes that make the model's input with the camera's nodes."""
    nodes, wanted = list(camera), model.nodes[model.input.node]
    if normalising:
        nodes.append(Node("camera/normalise", normalising, (len(nodes) - 1,), picture))
    # Only the input's node may read the caller's buffer, which may be unaligned.
    if len(nodes) == 1 or picture.shape != wanted.tensor.shape:
        nodes.append(Node("camera/copy", Reshape(), (len(nodes) - 1,), wanted.tensor))
    nodes[-1] = replace(nodes[-1], tensor=wanted.tensor)
    return model.after(nodes)
