"""A bundle's two JSON sections: the manifest for the board, and the report for the host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ..boards import Board
from ..graph import STORED_OFFSET, Graph, Port
from ..layer import Layer
from ..planning import Plan
from .tables import Tables


def manifest_of(graph: Graph, plan: Plan, tables: Tables) -> dict[str, Any]:
    frame, ring = graph.nodes[0].tensor.shape, plan.placements[0]
    outputs = []
    for port in graph.outputs:
        tensor = graph.nodes[port.node].tensor
        place = (plan.placements[port.node].ring, tensor.shape.size)
        zero = tensor.zero_point + STORED_OFFSET
        outputs.append((*place, tensor.scale, zero, port.dtype, port.shape))
    return {
        "arena": plan.arena_bytes,
        "frame_bytes": frame.size,
        "frame_rows": [
            (ring.ring + slot * frame.row_bytes, frame.row_bytes) for slot in range(ring.ring_rows)
        ],
        "kernels": tables.kernels,
        "mapped": plan.mapped,
        "outputs": outputs,
        "windows": tables.windows,
    }


def report_of(
    graph: Graph,
    layers: Sequence[Layer],
    plan: Plan,
    rows_made: Sequence[int],
    board: Board,
    ram: Mapping[str, int],
) -> dict[str, Any]:
    described: list[dict[str, Any]] = [
        {
            "name": node.name,
            "op": node.op.label,
            "sources": node.sources,
            "shape": node.tensor.shape,
            "macs": node.op.macs(node.tensor) * rows // node.tensor.shape.height,
            "weight_bytes": len(layer.weights),
            "ring": (placement.ring, placement.ring_rows),
        }
        for node, layer, placement, rows in zip(
            graph.nodes, layers, plan.placements, rows_made, strict=True
        )
    ]
    return {
        "board": asdict(board),
        "weights": "mapped" if plan.mapped else "file",
        "arena_bytes": plan.arena_bytes,
        "ram_bytes": sum(ram.values()),
        "ram": ram,
        "macs": graph.macs,
        "macs_executed": sum(layer["macs"] for layer in described),
        "input": _port(graph, graph.input),
        "outputs": [_port(graph, port) for port in graph.outputs],
        "layers": described,
        "segments": [
            {
                "first": segment.nodes[0],
                "last": segment.nodes[-1],
                "bytes": segment.size,
                "pass_channels": segment.pass_channels,
                "working_space": extents,
            }
            for segment, extents in zip(plan.segments, plan.working_space, strict=True)
        ],
    }


def _port(graph: Graph, port: Port) -> dict[str, Any]:
    tensor = graph.nodes[port.node].tensor
    return {**asdict(port), "scale": tensor.scale, "zero_point": tensor.zero_point}
