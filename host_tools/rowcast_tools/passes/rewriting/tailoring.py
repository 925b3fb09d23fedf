"""The options that change what a network takes and gives: its size, region, taps and source."""

from __future__ import annotations

import difflib
import re
from dataclasses import replace

from ...errors import RowcastError
from ...ir.axes import axes_of
from ...ir.graph import CHANNELS_LAST_AXES, Graph, Port
from ...ir.program import Program, Signal
from ...ir.report import RegionReport
from ...options.tailoring import TailoringOptions
from .endless import endless
from .maps import as_maps, in_order
from .ranges import Box, narrowed
from .resizing import not_a_map, port_at, resized

_LONGEST_SIDE = 4096
_MOST_VALUES = 1 << 25  # the self-test computes each map whole, in about 60 bytes a value


def resize_input(program: Program, options: TailoringOptions) -> Program:
    """Applies --input-size. This precedes the camera, which scales frames to the input's size."""
    if options.input_size is None:
        return program
    if program.graph.input.places:
        raise RowcastError("The model has several inputs, and --input-size is for one. Drop it.")
    match = re.fullmatch(r"(\d{1,9})[xX](\d{1,9})", options.input_size.strip())
    if not match or not all(0 < int(side) <= _LONGEST_SIDE for side in match.groups()):
        raise RowcastError(
            f"--input-size {options.input_size} is not a size. Write it like 320x240, "
            f"with sides of at most {_LONGEST_SIDE}."
        )
    graph = resized(program.graph, int(match[1]), int(match[2]))
    largest = max(graph.nodes, key=lambda node: node.tensor.shape.size)
    if largest.tensor.shape.size > _MOST_VALUES:
        raise RowcastError(
            f"At that size, layer {largest.name!r} would be {largest.tensor.shape}, and the limit "
            f"is {_MOST_VALUES:,} values. Give a smaller --input-size."
        )
    return replace(program, graph=graph)


def select_outputs(program: Program, options: TailoringOptions) -> Program:
    """Numbers the layers for the user, and then applies the options that change the outputs."""
    numbered = (replace(node, number=index) for index, node in enumerate(program.graph.nodes))
    graph, regions, signal = replace(program.graph, nodes=tuple(numbered)), program.regions, None
    taps: dict[str, int] = {}
    by_rows = []
    for name in (*options.tap, *options.by_rows):
        if name not in taps:
            graph, taps[name] = _with_output(graph, name)
        by_rows += [taps[name]] if name in options.by_rows else []
    is_endless = options.source == "endless"
    if options.region is not None or is_endless:
        graph = as_maps(graph)
    elif by_rows:
        graph = as_maps(graph, by_rows)
    if options.region is not None:
        graph, regions = _within(graph, options.region)
    if is_endless:
        graph, hop_rows, steady_row, slides = endless(graph)
        signal, by_rows = Signal(hop_rows, steady_row, slides), [0]
    graph, by_rows = in_order(graph, by_rows), sorted(set(by_rows))
    return replace(program, graph=graph, taps=taps, by_rows=by_rows, regions=regions, signal=signal)


def find_layer(graph: Graph, name: str, flag: str) -> int:
    names = [node.name for node in graph.nodes]
    ports = {f"output{index}": port.node for index, port in enumerate(graph.outputs)}
    ports |= {port.name: port.node for port in graph.outputs}
    if name in ports:
        return ports[name]
    if name in names:
        # An op may have become several nodes, of which the last holds its result.
        return len(names) - 1 - names[::-1].index(name)
    numbers = [node.number for node in graph.nodes]
    if re.fullmatch(r"[0-9]{1,9}", name) and int(name) in numbers:
        return numbers.index(int(name))
    close = difflib.get_close_matches(name, [*ports, *names], 1, 0.5)
    raise RowcastError(
        f"{flag}: there is no layer called {name!r}. "
        + (f"Did you mean {close[0]!r}? " if close else "")
        + "`rowcast inspect` lists their names and numbers."
    )


def _with_output(graph: Graph, name: str) -> tuple[Graph, int]:
    node = find_layer(graph, name, "--tap or --by-rows")
    if node == graph.frame:
        raise RowcastError("Layer 0 is the frame that you pass in. Name a later layer.")
    for index, port in enumerate(graph.outputs):
        if port.node == node:
            return graph, index
    shape, axes = (1, *graph.nodes[node].tensor.shape), CHANNELS_LAST_AXES
    if node > graph.input.node:
        axes = axes_of(graph.nodes, node, graph.input.node, shape, planar=False)
    port = Port(name, node, shape, "int8", axes)
    return replace(graph, outputs=(*graph.outputs, port)), len(graph.outputs)


def _within(graph: Graph, region: str) -> tuple[Graph, list[RegionReport]]:
    """Keeps the cells of each output that lie over the region, and says which those are."""
    picture = graph.nodes[graph.input.node].tensor.shape
    match = re.fullmatch(",".join([r" *([0-9]{1,9}) *"] * 4), region)
    left, top, width, height = map(int, match.groups()) if match else (0, 0, 0, 0)
    if not (0 < width <= picture.width - left and 0 < height <= picture.height - top):
        raise RowcastError(
            f"--region {region} is not a part of the model's {picture.width}x{picture.height} "
            "input. Write it as LEFT,TOP,WIDTH,HEIGHT in those pixels."
        )

    def cells(start: int, count: int, pixels: int, length: int) -> range:
        return range(start * length // pixels, -(-(start + count) * length // pixels))

    wanted, ports, described = {}, [], []
    for port in graph.outputs:
        shape = graph.nodes[port.node].tensor.shape
        box = wanted[port.node] = Box(
            cells(top, height, picture.height, shape.height),
            cells(left, width, picture.width, shape.width),
        )
        # A list of boxes may be held as one column, but its rows are not the picture's.
        if box != Box.of(shape) and any(
            axis is None and side > 1 for axis, side in zip(port.axes[:2], picture, strict=False)
        ):
            raise not_a_map(port)
        ports.append(port_at(port, shape, box.shape(shape.channels)))
        described.append(
            RegionReport(
                left=box.columns.start,
                top=box.rows.start,
                whole_width=shape.width,
                whole_height=shape.height,
            )
        )
    if all(box == Box(range(1), range(1)) for box in wanted.values()) and ports == [*graph.outputs]:
        raise RowcastError(
            "Every output depends on the whole picture, so --region would change nothing. "
            "To look at a part of the frame, crop it with the camera's options."
        )
    return narrowed(replace(graph, outputs=tuple(ports)), wanted), described
