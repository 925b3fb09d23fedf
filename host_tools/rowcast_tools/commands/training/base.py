"""Reads a base, quantises it on the user's photos, and cuts off its last layer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from ...errors import RowcastError
from ...frontend.floats.steps import Network
from ...frontend.quantizer.programs import samples_needed
from ...frontend.quantizer.samples import evenly, picture_shape
from ...frontend.reading import Source, program_from, read_source
from ...ir.graph import Graph, Node, Port
from ...ir.ops.convolution import Convolution
from ...ir.ops.elementwise import Lookup
from ...ir.ops.pooling import Mean
from ...ir.ops.wide_channels import WideChannels
from ...ir.program import Program
from ...ir.spans import Span, Window
from ...ir.tensors import Tensor
from ...options.model import ModelOptions
from ...passes.rewriting.resizing import resized
from ...pictures.files import picture_of
from ...pictures.inputs import fitted
from ...pictures.tones import ASK_FOR_RANGE, normalisation_of, with_own_pixels
from . import default_base
from .photos import Photo

_CALIBRATION_PHOTOS = 60


class Base(NamedTuple):
    """The first node is the picture, from 0 to 1, and the last holds the features."""

    nodes: list[Node]
    is_bgr: bool


def load_base(
    path: Path | None, side: int | None, options: ModelOptions, photos: Sequence[Photo]
) -> Base:
    """Without a path it is the default base. A float base is quantised on the photos."""
    with TemporaryDirectory() as name:
        if path is None:
            path, weights = Path(name, "base.onnx"), default_base.fetch_weights()
            path.write_bytes(default_base.mobilenet(weights, side or default_base.SIDE))
            options = ModelOptions(mean=default_base.MEAN, std=default_base.STD)
        program = _quantized(_source(path, side, options), options, photos, Path(name))
    graph, options = program.graph, with_own_pixels(options, program.own_pixels)
    if side and graph.nodes[graph.input.node].tensor.shape[:2] != (side, side):
        with _at_size(path, side):
            graph = resized(graph, side, side)
    graph = _without_head(graph, path)
    entry = graph.input.node
    tensor = graph.nodes[entry].tensor
    if not (normalisation := normalisation_of(options, tensor)):
        raise RowcastError(f"{path} does not show what range of pixels it takes. {ASK_FOR_RANGE}")
    picture = replace(graph.nodes[0], tensor=Tensor(tensor.shape, 1 / 255, -128))
    nodes = [picture, Node("normalise", Lookup(normalisation.tables(tensor)), (0,), tensor)]
    for node in graph.nodes[entry + 1 :]:
        nodes.append(replace(node, sources=tuple(each + 1 - entry for each in node.sources)))
    return Base(nodes, options.channel_order == "bgr")


@contextmanager
def _at_size(path: Path, side: int) -> Iterator[None]:
    try:
        yield
    except RowcastError:
        raise RowcastError(
            f"{path} has a layer that cannot run at --size {side}. Leave --size out."
        ) from None


def _source(path: Path, side: int | None, options: ModelOptions) -> Source:
    """A model in the float form takes its new size now, so that it is quantised at that size."""
    source = read_source(path, options)
    shape = picture_shape(source.model) if isinstance(source.model, Network) else None
    if not (side and shape) or shape[:2] == (side, side):
        return source
    assert isinstance(source.model, Network)
    is_first = source.model.given.channels_first
    sizes = (1, shape.channels, side, side) if is_first else (1, side, side, shape.channels)
    with _at_size(path, side):
        return read_source(path, replace(options, input_shape=sizes))


def _quantized(
    source: Source, options: ModelOptions, photos: Sequence[Photo], folder: Path
) -> Program:
    if isinstance(source.model, Network) and samples_needed(source.model):
        if not (shape := picture_shape(source.model)):
            raise _not_a_classifier(source.name)
        for number, photo in enumerate(evenly(photos, _CALIBRATION_PHOTOS)):
            pixels = fitted(photo.open(2 * max(shape)), shape, options)
            picture_of(pixels).save(folder / f"{number}.bmp")
        # How well the old last layer does is no concern. The new one is scored after quantising.
        options = replace(options, calibrate=folder, accept_poor=True)
    return program_from(source, options)


def _without_head(graph: Graph, path: Path) -> Graph:
    """Ends the graph at what its last layer with weights reads."""
    graph = replace(graph, nodes=tuple(map(_whole, graph.nodes))).pruned()
    layers = [node for node in graph.nodes if isinstance(node.op, Convolution)]
    picture = graph.nodes[graph.input.node].tensor.shape
    if len(layers) < 2 or picture.channels not in (1, 3) or min(picture[:2]) == 1:
        raise _not_a_classifier(path)
    nodes, (end,) = graph.nodes, layers[-1].sources
    tensor = nodes[end].tensor
    if np.prod(layers[-1].tensor.shape[:2]) > 1:
        # Some classifiers score each pixel, and then average. Averaging first is the same.
        mean = Mean(Window(Span(tensor.shape.height), Span(tensor.shape.width)))
        tensor = replace(tensor, shape=tensor.shape._replace(height=1, width=1))
        nodes, end = (*nodes, Node("features", mean, (end,), tensor)), len(nodes)
    return Graph(nodes, graph.input, (Port("features", end, (1, *tensor.shape), "int8"),)).pruned()


def _whole(node: Node) -> Node:
    """A convolution that takes two nodes on the board is one in a model's file."""
    if not isinstance(node.op, WideChannels):
        return node
    return replace(node, op=node.op.whole, sources=node.sources[:1])


def _not_a_classifier(path: str | Path) -> RowcastError:
    return RowcastError(
        f"{path} cannot be a base. Give --base a classifier of pictures that has two layers with "
        "weights or more, or leave it out."
    )
