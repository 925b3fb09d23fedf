"""Describes a planned program in JSON, for the board and for the host, and packs its bundle."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import zip_longest
from typing import Any, cast

import numpy as np

from rowcast import layout

from ..ir.backgrounds import maps_without_background
from ..ir.graph import CHANNELS_FIRST_AXES, CHANNELS_LAST_AXES, Graph, Port
from ..ir.layer import Layer
from ..ir.manifest import Manifest
from ..ir.program import Code, Program
from ..ir.report import (
    CodeReport,
    LayerReport,
    PlanReport,
    PortReport,
    RamReport,
    RegionReport,
    Report,
    WarpReport,
)
from ..ir.tensors import STORED_OFFSET
from ..planning import Plan
from ..targets.boards import Board
from . import nibbles
from .container import join_sections, json_section
from .tables import Tables, ring_rows


@dataclass(frozen=True)
class Contents:
    """All that goes into a bundle. `graph` is the program's, in the form that was planned."""

    program: Program
    board: Board
    graph: Graph
    layers: Sequence[Layer]
    code: Code
    plan: Plan
    tables: Tables
    manifest: Manifest
    ram: RamReport

    @property
    def ram_bytes(self) -> int:
        """The heap that must be free for `import rowcast`, `load` and `run`."""
        return sum(cast(dict[str, int], self.ram).values())


def pack_bundle(
    contents: Contents, units_made: Sequence[int], explained: PlanReport, identity: bytes
) -> bytes:
    rules, tables, manifest = contents.plan.rules, contents.tables, contents.manifest
    if (nibbles.HOOK,) in manifest["hooks"]:
        tables = nibbles.narrowed(tables)
        manifest = {**manifest, "windows": tables.weight_buffers}
    return join_sections(
        {
            layout.SECTION_MANIFEST: json_section({**manifest, "ram": contents.ram_bytes}),
            layout.SECTION_TABLES: contents.tables.data,
            layout.SECTION_LABELS: labels_section(contents.program),
            layout.SECTION_IDENTITY: identity,
            layout.SECTION_WEIGHTS: tables.weights,
            layout.SECTION_REPORT: json_section(_report(contents, units_made, explained)),
        },
        rules.alignment if rules.mapped or contents.tables.held_bytes else 4,
    )


def labels_section(program: Program) -> bytes:
    return "".join(f"{label}\n" for label in program.labels).encode()


def manifest_of(
    program: Program, graph: Graph, layers: Sequence[Layer], code: Code, plan: Plan, tables: Tables
) -> Manifest:
    """Its `ram` is 0 for now, since the heap that it counts depends on the manifest."""
    outputs = []
    for port, region in zip_longest(graph.outputs, program.regions):
        # An output that is not one page in one piece has no offset, so a hook finds it.
        is_page = port.node in plan.outputs and not plan.piece_spacing
        place = plan.outputs[port.node] if is_page else -1 - port.node
        outputs.append(output_record(graph, port, place, region))
    hooks: list[tuple[Any, ...]] = []
    if plan.piece_spacing:
        pages = [(n, at, graph.nodes[n].tensor.shape.row_bytes) for n, at in plan.outputs.items()]
        hooks.append(("pieces", *tables.piecing, pages))
    for node, delivers in tables.hooks:
        layer, shape = layers[node], graph.nodes[node].tensor.shape
        size = layer.scratch(shape.channels) * (layer.keeps_scratch == "always")
        places = [_places(port) for port in graph.outputs if port.node == node and port.is_map]
        hooks.append(
            ("rows", node, ring_rows(graph, plan, node), shape.height, *places)
            if delivers
            else (layer.hook, node, plan.placements[node].scratch, size)
        )
    if inputs := graph.input.places:
        hooks.append(("inputs", *((each.name, each.start, each.size) for each in inputs)))
    if nibbles.wants_nibbles(graph, tables):
        hooks.append((nibbles.HOOK,))
    if plan.rules.cores > 1:
        counters_end = plan.counters + layout.COUNTER_BYTES * len(layers)
        hooks.append(("second_core", -(-counters_end // layout.ADDRESS_BYTES)))
    manifest = Manifest(
        format=layout.FORMAT_VERSION,
        arena=plan.pieces[0],
        pieces=plan.pieces,
        ram=0,
        frame_bytes=graph.frame_shape.size,
        frame_rows=tables.frame_rows,
        hooks=hooks,
        kernels=tables.kernels,
        mapped=plan.rules.mapped,
        outputs=outputs,
        taps=program.taps,
        windows=tables.weight_buffers,
    )
    if program.warp:
        # A warp reads the frame itself. This only tells the self-test whether it may stream.
        manifest["frame_rows"] = [(0, 1)] * program.warp.reads_in_order
    if program.signal:
        manifest["steady_row"] = program.signal.steady_row
    optional = _without_empty(
        native=code.native and code.native | {"code_bytes": plan.largest_code_block},
        alignment=plan.rules.alignment > 4 and plan.rules.alignment,
        held=tables.held_bytes,
        state=tables.state and (*tables.state, int(graph.has_state), 0),
        self_test=program.self_test,
        warp=program.warp and program.warp.plan,
        view=program.view,
        decoder=program.decoder and program.decoder.stored(),
        no_background=maps_without_background(program.graph, program.labels),
        listener=program.frames and program.frames.get("listening"),
        camera_is_bgr=program.camera_is_bgr,
        hop_rows=program.signal and not program.slides and program.signal.hop_rows,
    )
    return cast(Manifest, manifest | optional)


def _without_empty(**entries: object) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if value}


def output_record(
    graph: Graph, port: Port, place: int, region: RegionReport | None
) -> tuple[Any, ...]:
    """Its fields are the `OUTPUT_` constants of `rowcast.layout`."""
    tensor = graph.nodes[port.node].tensor
    values = tensor.shape.size, tensor.scale, tensor.zero_point + STORED_OFFSET, port.dtype
    is_index = port.dtype in ("int32", "int64") and max(port.shape, default=1) == 1
    corner = region and list(region.values())
    return place, *values, port.shape, *_layout(port), corner, False, is_index


def _layout(port: Port) -> tuple[Any, ...]:
    """The step between classes, their count, and the grid if it is a map in another order."""
    axes, shape = port.axes, port.map_shape
    classes = port.step(axes.classes), port.size(axes.classes)
    if shape is None and len(port.shape) == 4 and axes.channels == CHANNELS_FIRST_AXES.channels:
        return _layout(replace(port, axes=CHANNELS_FIRST_AXES._replace(classes=axes.classes)))
    if shape is None or None in axes[:2] or axes[:3] == CHANNELS_LAST_AXES[:3]:
        return *classes, None
    others = [axis for axis in port.map_order[2:] if port.shape[axis] > 1]
    if others and port.size(others[0]) * port.step(others[0]) != shape.channels * port.step(
        others[-1]
    ):
        return *classes, None  # Its channels lie on both sides of its rows, so no step finds them.
    return *classes, (*shape, *map(port.step, axes[:3]))


def _places(port: Port) -> tuple[int, int, list[int]]:
    """Where the output has a map's values: a row's step, a column's, and each channel's offset."""
    assert port.map_shape
    positions = np.arange(port.map_shape.size).reshape(port.shape).transpose(port.map_order)
    offsets = positions.reshape(port.map_shape)[0, 0].tolist()
    return port.step(port.axes.rows), port.step(port.axes.columns), offsets


def _report(contents: Contents, units_made: Sequence[int], explained: PlanReport) -> Report:
    program, graph, plan, code = contents.program, contents.graph, contents.plan, contents.code
    described: list[LayerReport] = [
        {
            "number": node.number,
            "name": node.name,
            "op": node.op.label,
            "sources": node.sources,
            "shape": node.tensor.shape,
            "macs": node.op.macs(node.tensor) * made // graph.units(node),
            "units": made,
            "planned_cycles": layer.cycles * made // graph.units(node),
            "weight_bytes": len(layer.weights),
            "ring": (placement.ring, placement.ring_rows),
        }
        for node, layer, placement, made in zip(
            graph.nodes, contents.layers, plan.placements, units_made, strict=True
        )
    ]
    for entry, node, layer in zip(described, graph.nodes, contents.layers, strict=True):
        if layer.skips_zeros and (windows := graph.windows(node)):
            entry["skipping_rows"] = windows[0].rows.taps
    warp = program.warp
    streams = warp.reads_in_order or warp.cache_lines if warp else not plan.rules.buffered
    streams = streams or any(layer.hook == "jpeg" for layer in contents.layers)
    report = {
        "kernels": "native" if code.native else "viper",
        "macs": program.graph.macs,
        "plan": explained,
        "frames": program.frames,
        "inexact": program.inexact,
        "board": asdict(contents.board),
        "weights": "mapped" if plan.rules.mapped else "file",
        "arena_bytes": plan.arena_bytes,
        "ram_bytes": contents.ram_bytes,
        "ram": contents.ram,
        "pieces": plan.pieces,
        "span": plan.span,
        "source": "buffer or stream" if streams else "buffer",
        "planned_cycles": plan.cycles,
        "planned_latency": plan.latency,
        "longest_call": plan.longest_call._asdict(),
        "frame_bytes": graph.frame_shape.size,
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
                **_without_empty(strip_rows=segment.strip_rows),
            }
            for segment, nodes, extents in plan.segments
        ],
    }
    optional = _without_empty(
        quantization=program.quantization,
        code=code.native and _listing(contents),
        state_bytes=graph.has_state
        and (place := contents.tables.state)
        and place.stop - place.start,
        takes_sequences=graph.takes_sequences,
        stand_ins=contents.tables.stand_ins,
        taps=program.taps,
        by_rows=program.by_rows,
        decoder=program.decoder and program.decoder.name,
        region=program.regions,
        warp=warp and {key: getattr(warp, key) for key in WarpReport.__annotations__},
    )
    if program.signal:
        report |= {"hop_rows": program.signal.hop_rows, "slides": program.slides}
    return cast(Report, report | optional)


def _listing(contents: Contents) -> CodeReport:
    resident, tables = contents.plan.resident_code, contents.tables
    section = tables.data if resident else tables.weights
    routines = {layer.kernel: layer.code for layer in contents.layers if layer.code}
    return {
        "bytes": sum(map(len, routines.values())),
        "style": contents.code.style,
        "resident": resident,
        "routines": {name: (section.find(code), len(code)) for name, code in routines.items()},
        "layers": [layer.kernel for layer in contents.layers],
    }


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
