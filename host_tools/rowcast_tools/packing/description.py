"""A bundle's two JSON sections: the manifest for the board, and the report for the host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ..boards import Board
from ..graph import STORED_OFFSET, Graph, Port
from ..layer import Layer
from ..planning import Plan
from .tables import Tables, ring_rows


def manifest_of(
    graph: Graph, layers: Sequence[Layer], plan: Plan, tables: Tables
) -> dict[str, Any]:
    outputs = []
    for port in graph.outputs:
        tensor = graph.nodes[port.node].tensor
        # A hook finds the outputs that are not one plain page.
        plain = port.node in plan.outputs and not plan.piece_spacing
        place = (plan.outputs[port.node] if plain else -1 - port.node, tensor.shape.size)
        zero = tensor.zero_point + STORED_OFFSET
        outputs.append((*place, tensor.scale, zero, port.dtype, port.shape))
    hooks: list[tuple[Any, ...]] = []
    if plan.piece_spacing:
        pages = [(n, at, graph.nodes[n].tensor.shape.row_bytes) for n, at in plan.outputs.items()]
        hooks.append(("pieces", *tables.piecing, pages))
    for node, delivers in tables.hooks:
        layer, shape = layers[node], graph.nodes[node].tensor.shape
        state = layer.scratch(shape.channels) * (layer.keeps_scratch == "always")
        hooks.append(
            ("rows", node, ring_rows(graph, plan, node), shape.height)
            if delivers
            else (layer.hook or "hooks", node, plan.placements[node].scratch, state)
        )
    return {
        "arena": plan.pieces[0],
        "pieces": plan.pieces,
        "frame_bytes": graph.nodes[0].tensor.shape.size,
        "frame_rows": tables.frame_rows,
        "hooks": hooks,
        "kernels": tables.kernels,
        "mapped": plan.rules.mapped,
        "outputs": outputs,
        "taps": {},
        "windows": tables.windows,
    }


def report_of(
    graph: Graph,
    layers: Sequence[Layer],
    plan: Plan,
    units_made: Sequence[int],
    board: Board,
    ram: Mapping[str, int],
) -> dict[str, Any]:
    described: list[dict[str, Any]] = [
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
    return {
        "board": asdict(board),
        "weights": "mapped" if plan.rules.mapped else "file",
        "arena_bytes": plan.arena_bytes,
        "ram_bytes": sum(ram.values()),
        "ram": ram,
        "pieces": plan.pieces,
        "span": plan.span,
        "source": "buffer" if plan.rules.buffered else "buffer or stream",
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


def _port(graph: Graph, port: Port) -> dict[str, Any]:
    tensor = graph.nodes[port.node].tensor
    return {**asdict(port), "scale": tensor.scale, "zero_point": tensor.zero_point}
