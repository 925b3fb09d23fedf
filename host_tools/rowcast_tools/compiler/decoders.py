"""Settles the decoder that a bundle holds, and tries it, so that a mistake shows when compiling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import rowcast
from rowcast import layout
from rowcast.detections import PIXEL_SCALE

from ..bundle.description import output_record
from ..errors import RowcastError
from ..ir.graph import Graph
from ..ir.ops.elementwise import Lookup, Reshape
from ..ir.ops.movement import Gather, Join
from ..ir.program import Program
from ..ir.report import FramesReport
from ..ir.tensors import Shape
from ..options.camera import CameraOptions
from ..options.decoding import DecodingOptions, decoder_of
from ..pictures.formats import parse_camera
from ..pictures.geometry import geometry_of


def attach_decoder(program: Program, options: DecodingOptions) -> Program:
    decoder = decoder_of(options, program.decoder)
    if decoder is None:
        return program
    if decoder.name in ("yolov5", "yolov8") and _has_percentages(program.graph):
        decoder = decoder._replace(settings={**decoder.settings, "full_score": 100})
    assert program.frames
    program = replace(program, decoder=decoder, view=view_of(program.frames))
    try:
        _Blank(program).objects()
    except rowcast.Error as error:
        raise RowcastError(f"Cannot decode as {decoder.name}: {error}.") from None
    return program


def view_of(frames: FramesReport) -> Sequence[float]:
    """The picture's size, then its affine map to the frame. It is empty if there is no picture."""
    if not frames["picture"]:
        return ()
    picture, view = Shape(*frames["picture"]), [1.0, 0, 0, 0, 1, 0]
    if frames["camera"]:
        options = CameraOptions(**frames["settings"])
        view = list(geometry_of(parse_camera(frames["camera"]), picture, options).view)
    return [picture.width, picture.height, *view]


class _Blank(rowcast.Network):
    """A network whose outputs all hold their least value."""

    def __init__(self, program: Program) -> None:
        assert program.decoder
        graph, self._by_rows = program.graph, program.by_rows
        pairs = zip_longest(graph.outputs, program.regions)
        self.outputs = [output_record(graph, port, 0, region) for port, region in pairs]
        self.decoder, self.labels = program.decoder.stored(), b""
        if program.view:
            self.view = program.view

    def stored(self, index: int) -> bytes:
        if index in self._by_rows:
            raise rowcast.Error(f"--by-rows does not keep output {index}: leave one option out")
        return bytes(self.outputs[index][layout.OUTPUT_BYTES])


def _has_percentages(graph: Graph) -> bool:
    """Whether the first output is a list in pixels, joined from a part that runs from 0 to 100."""
    waiting = [graph.outputs[0].node]
    if graph.nodes[waiting[0]].tensor.scale <= PIXEL_SCALE:
        return False
    seen = set(waiting)
    while waiting:
        node = graph.nodes[waiting.pop()]
        if node.tensor.zero_point == -128 and 99 < 255 * node.tensor.scale < 101:
            return True
        if isinstance(node.op, Join | Gather | Reshape | Lookup):
            waiting += set(node.sources) - seen
            seen.update(node.sources)
    return False
