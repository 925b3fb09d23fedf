"""Puts a camera's pipeline in front of a model, and says in the bundle what frames it takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from rowcast.pictures import TAP

from ...compiler.warp_rows import with_upper_rows
from ...errors import RowcastError
from ...ir.graph import Graph, Node, Op, Shape, Tensor
from ...ir.ops import Lookup, Reshape
from ...ir.ops.elementwise import Planes
from ...ir.ops.frame_warp import FrameWarp
from ...ir.ops.pixels import levels
from ...ir.ops.tones import ColourLookup
from ...ir.program import Program
from ...options import Options
from ...options.camera import CameraOptions
from ...options.declaration import flag_of
from ...pictures.formats import Camera, parse_camera
from ...pictures.geometry import geometry_of
from ...pictures.tones import ASK_FOR_RANGE, Normalisation, describe_limits, normalisation_of
from .pipeline import picture_nodes

_NATIVE_FORMATS = {1: "gray", 3: "rgb888"}
# These describe the model, so they also say how the host turns a picture into its tensor.
_WITHOUT_CAMERA = ("pixel_range", "mean", "std", "channel_order", "framing", "scaler")


def attach_camera(program: Program, options: Options) -> Program:
    model = program.graph
    camera = None if options.camera is None else parse_camera(options.camera)
    tensor = _picture_tensor(model, camera)
    normalisation = normalisation_of(options, tensor) if tensor else None
    settings = _settings(options, camera)
    frames: dict[str, Any] = {
        "camera": camera and str(camera),
        "pixels": None,
        "pixel_range": normalisation and normalisation.pixel_range,
        "normalisation": normalisation and str(normalisation),
        "picture": tensor and tensor.shape,
        "planes": isinstance(model.nodes[model.input.node].op, Planes),
        "settings": settings,
    }
    if tensor and normalisation:
        height, width, channels = tensor.shape
        frames["pixels"] = f"{_NATIVE_FORMATS[channels]}:{width}x{height}"
    program = replace(program, report={**program.report, "frames": frames})
    if tensor and (attributes := _attributes(model, camera, tensor.shape, options)):
        program = replace(program, manifest={**program.manifest, "attributes": attributes})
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
    normalising = _normalising(normalisation, tensor)

    def attached(options: Options) -> Program:
        nodes = picture_nodes(camera, tensor.shape, options)
        nodes = _with_tap(nodes) if TAP in (*options.tap, *options.by_rows) else nodes
        joined = replace(program, graph=_joined(nodes, normalising, tensor, model))
        return _with_warp(joined, camera, tensor.shape) if options.warp else joined

    if not options.warp or options.warp_rows is not None:
        return attached(options)
    return with_upper_rows(
        lambda rows: attached(replace(options, warp_rows=rows)), camera.height, options
    )


def _attributes(
    model: Graph, camera: Camera | None, picture: Shape, options: Options
) -> dict[str, Any]:
    """What the board's decoders and `save_input` need to know. Most networks need none of it."""
    attributes: dict[str, Any] = {}
    if any(sum(side > 1 for side in port.shape) > 1 for port in model.outputs):
        view = geometry_of(camera, picture, options).view if camera else [1, 0, 0, 0, 1, 0]
        attributes["view"] = [picture.width, picture.height, *view]
    if TAP in options.tap and options.channel_order == "bgr":
        attributes["_bgr"] = True
    return attributes


def _with_tap(nodes: list[Node]) -> list[Node]:
    """Names the node that holds the picture before its normalisation."""
    if len(nodes) == 1:
        return [*nodes, Node(TAP, Reshape(), (0,), nodes[0].tensor)]
    return [*nodes[:-1], replace(nodes[-1], name=TAP)]


def _with_warp(program: Program, camera: Camera, picture: Shape) -> Program:
    warp = program.graph.nodes[1].op
    assert isinstance(warp, FrameWarp)
    plan = warp.plan(camera.shape, picture)
    # The sequencer's own rows are never used. A self-test reads from them whether to stream.
    upright = warp.view[4] > 0 and warp.cache_lines >= 2 * plan["row_slots"]
    streams = upright or warp.upper_rows == camera.height
    takes_streams = streams or warp.cache_lines
    manifest = {**program.manifest, "warp": plan, "frame_rows": [(0, 1)] * streams}
    split = {key: plan[key] for key in ("upper_rows", "state_bytes")}
    return replace(
        program,
        manifest=manifest,
        report={
            **program.report,
            "warp": {**split, "cache_lines": warp.cache_lines},
            "source": "buffer or stream" if takes_streams else "buffer",
        },
        modules=(*program.modules, "warp_store"),
    )


def _settings(options: Options, camera: Camera | None) -> dict[str, Any]:
    """The camera's options that were given, from which the host can rebuild the pipeline."""
    values = {field.name: getattr(options, field.name) for field in fields(CameraOptions)}
    given = {
        name: np.asarray(value).tolist()
        for name, value in values.items()
        if not np.array_equal(value, getattr(CameraOptions, name))
    }
    idle = [flag_of(name) for name in given if camera is None and name not in _WITHOUT_CAMERA]
    if idle:
        raise RowcastError(f"{idle[0]} works on a camera's frames. Describe them with --camera.")
    idle = [flag_of(name) for name in given if name.startswith("warp_") and not options.warp]
    if idle:
        raise RowcastError(f"{idle[0]} belongs to --warp. Add that, or leave it out.")
    return given


def _picture_tensor(model: Graph, camera: Camera | None) -> Tensor | None:
    """The model's input as rows of pixels, if it is a picture."""
    tensor = model.nodes[model.input.node].tensor
    if sum(side > 1 for side in model.input.shape) > 1:
        return tensor if tensor.shape.channels in _NATIVE_FORMATS else None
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
    """The camera's nodes take the place of the model's frame and input."""
    nodes, entry = list(camera), model.input.node
    wanted = model.nodes[entry]
    if normalising:
        nodes.append(Node("camera/normalise", normalising, (len(nodes) - 1,), picture))
    # Only the input's node may read the caller's buffer, which may be unaligned.
    if len(nodes) == 1 or picture.shape != wanted.tensor.shape:
        nodes.append(Node("camera/copy", Reshape(), (len(nodes) - 1,), wanted.tensor))
    nodes[-1] = replace(nodes[-1], tensor=wanted.tensor)
    shift = len(nodes) - 1 - entry
    nodes += [
        replace(node, sources=tuple(source + shift for source in node.sources))
        for node in model.nodes[entry + 1 :]
    ]
    ports = [replace(port, node=port.node + shift) for port in (model.input, *model.outputs)]
    return replace(model, nodes=tuple(nodes), input=ports[0], outputs=tuple(ports[1:]))
