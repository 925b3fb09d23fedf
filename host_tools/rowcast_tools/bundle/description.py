"""A bundle's two JSON sections: the manifest for the board, and the report for the host."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, cast

import numpy as np

from ..ir.graph import CHANNELS_FIRST_AXES, CHANNELS_LAST_AXES, STORED_OFFSET, Graph, Port
from ..ir.layer import Layer
from ..ir.manifest import Manifest
from ..ir.program import Code, Program
from ..ir.report import LayerReport, PlanReport, PortReport, RamReport, Report
from ..planning import Plan
from ..targets.boards import Board
from .tables import Tables, ring_rows


def manifest_of(
    program: Program, graph: Graph, layers: Sequence[Layer], code: Code, plan: Plan, tables: Tables
) -> Manifest:
    """`graph` is the program's, in the form that was planned. The caller fills in `ram`."""
    outputs = []
    for port in graph.outputs:
        tensor = graph.nodes[port.node].tensor
        # A hook finds the outputs that are not one plain page.
        plain = port.node in plan.outputs and not plan.piece_spacing
        place = (plan.outputs[port.node] if plain else -1 - port.node, tensor.shape.size)
        zero = tensor.zero_point + STORED_OFFSET
        outputs.append((*place, tensor.scale, zero, port.dtype, port.shape, *_layout(port)))
    hooks: list[tuple[Any, ...]] = []
    if plan.piece_spacing:
        pages = [(n, at, graph.nodes[n].tensor.shape.row_bytes) for n, at in plan.outputs.items()]
        hooks.append(("pieces", *tables.piecing, pages))
    for node, delivers in tables.hooks:
        layer, shape = layers[node], graph.nodes[node].tensor.shape
        state = layer.scratch(shape.channels) * (layer.keeps_scratch == "always")
        places = [_places(port) for port in graph.outputs if port.node == node and port.is_map]
        hooks.append(
            ("rows", node, ring_rows(graph, plan, node), shape.height, *places)
            if delivers
            else (layer.hook or "hooks", node, plan.placements[node].scratch, state)
        )
    manifest = Manifest(
        arena=plan.pieces[0],
        pieces=plan.pieces,
        ram=0,
        frame_bytes=graph.nodes[0].tensor.shape.size,
        frame_rows=tables.frame_rows,
        hooks=hooks,
        kernels=tables.kernels,
        mapped=plan.rules.mapped,
        outputs=outputs,
        taps=program.taps,
        windows=tables.windows,
    )
    if code.native:
        manifest["native"] = code.native
    if program.self_test:
        manifest["self_test"] = program.self_test
    if program.warp:
        manifest["warp"] = program.warp.plan
        # A warp reads the frame itself. This only tells the self-test whether it may stream.
        manifest["frame_rows"] = [(0, 1)] * program.warp.reads_in_order
    if program.signal:
        manifest["steady_row"] = program.signal.steady_row
        if not program.slides:
            manifest["hop_rows"] = program.signal.hop_rows
    if program.view:
        manifest["view"] = program.view
    if program.regions:
        manifest["regions"] = [
            [each["left"], each["top"], each["whole_width"], each["whole_height"]]
            for each in program.regions
        ]
    if program.camera_is_bgr:
        manifest["camera_is_bgr"] = True
    return manifest


def _layout(port: Port) -> tuple[Any, ...]:
    """The class step and count. Then, for a map that is not plainly channels-last, its grid."""
    axes, shape = port.axes, port.map_shape
    classes = port.step(axes.classes), port.size(axes.classes)
    if shape is None and len(port.shape) == 4 and axes.channels == CHANNELS_FIRST_AXES.channels:
        return _layout(replace(port, axes=CHANNELS_FIRST_AXES._replace(classes=axes.classes)))
    if shape is None or None in axes[:2] or axes[:3] == CHANNELS_LAST_AXES[:3]:
        return classes
    others = [axis for axis in port.map_order[2:] if port.shape[axis] > 1]
    if others and port.size(others[0]) * port.step(others[0]) != shape.channels * port.step(
        others[-1]
    ):
        return classes  # its channels lie on both sides of its rows, so no one step finds them
    return *classes, (*shape, *map(port.step, axes[:3]))


def _places(port: Port) -> tuple[int, int, list[int]]:
    """Where the output has a map's values: a row's step, a column's, and each channel's offset."""
    assert port.map_shape
    positions = np.arange(port.map_shape.size).reshape(port.shape).transpose(port.map_order)
    offsets = positions.reshape(port.map_shape)[0, 0].tolist()
    return port.step(port.axes.rows), port.step(port.axes.columns), offsets


def report_of(
    program: Program,
    graph: Graph,
    layers: Sequence[Layer],
    code: Code,
    plan: Plan,
    units_made: Sequence[int],
    board: Board,
    ram: RamReport,
    comparison: PlanReport,
) -> Report:
    described: list[LayerReport] = [
        {
            "name": node.name,
            "op": node.op.label,
            "sources": node.sources,
            "shape": node.tensor.shape,
            "macs": node.op.macs(node.tensor) * made // units,
            "units": made,
            "planned_cycles": layer.cycles * made // units,
            "weight_bytes": len(layer.weights),
            "ring": (placement.ring, placement.ring_rows),
        }
        for node, layer, placement, made in zip(
            graph.nodes, layers, plan.placements, units_made, strict=True
        )
        for units in [node.op.units(graph.source_tensors(node), node.tensor)]
    ]
    warp = program.warp
    streams = warp.reads_in_order or warp.cache_lines if warp else not plan.rules.buffered
    report = {
        "kernels": "native" if code.native else "viper",
        "macs": program.graph.macs,
        "plan": comparison,
        "frames": program.frames,
        "inexact": program.inexact,
        "board": asdict(board),
        "weights": "mapped" if plan.rules.mapped else "file",
        "arena_bytes": plan.arena_bytes,
        "ram_bytes": ram["arena"] + ram["code"] + ram["tables"],
        "ram": ram,
        "pieces": plan.pieces,
        "span": plan.span,
        "source": "buffer or stream" if streams else "buffer",
        "planned_cycles": plan.cycles,
        "planned_latency": plan.latency,
        "longest_call": dict(zip(("cycles", "layer"), plan.longest_call, strict=True)),
        "frame_bytes": graph.nodes[0].tensor.shape.size,
        "macs_executed": sum(layer["macs"] for layer in described),
        "input": _port(graph, graph.input),
        "outputs": [_port(graph, port) for port in graph.outputs],
        "layers": described,
        "segments": [
            {
                "first": nodes[0],
                "last": nodes[-1],
                "nodes": nodes,
                "bytes": segment.size,
                "planned_cycles": segment.cycles,
                "pass_channels": segment.pass_channels,
                "extents": extents,
            }
            for segment, nodes, extents in plan.stages
        ],
    }
    optional = {
        "quantization": program.quantization,
        "code": code.listing,
        "taps": program.taps,
        "by_rows": program.by_rows,
        "region": program.regions,
        "warp": warp
        and {key: getattr(warp, key) for key in ("upper_rows", "state_bytes", "cache_lines")},
    }
    if program.signal:
        report |= {"hop_rows": program.signal.hop_rows, "slides": program.slides}
    return cast(Report, report | {key: value for key, value in optional.items() if value})


def _port(graph: Graph, port: Port) -> PortReport:
    tensor = graph.nodes[port.node].tensor
    return {
        "name": port.name,
        "node": port.node,
        "shape": port.shape,
        "dtype": port.dtype,
        "axes": {
            role: None if axis is None or -axis > len(port.shape) else len(port.shape) + axis
            for role, axis in port.axes._asdict().items()
        },
        "scale": tensor.scale,
        "zero_point": tensor.zero_point,
    }
