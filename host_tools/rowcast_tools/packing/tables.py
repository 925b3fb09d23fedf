"""Packs the structure, sequence and buffer tables, and orders the weights."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass

from rowcast import layout

from ..errors import RowcastError
from ..graph import Graph, Node
from ..layer import Layer
from ..planning import Plan, Read
from ..planning.plan import Placement
from . import sequence


@dataclass(frozen=True)
class Tables:
    data: bytes
    weights: bytes
    kernels: list[str]
    windows: list[tuple[int, int]]  # the arena offset and size of each target of a file read


def node_fields(node: Node, layer: Layer) -> dict[int, int]:
    """The fields of a node's record that no plan changes."""
    shape = node.tensor.shape
    return {
        layout.NODE_SOURCES: len(node.sources),
        layout.NODE_ROWS: shape.height,
        layout.NODE_WIDTH: shape.width,
        layout.NODE_CHANNELS: shape.channels,
        **layer.parameters,
    }


def pack_tables(graph: Graph, layers: Sequence[Layer], plan: Plan) -> Tables:
    kernels = list(dict.fromkeys(layer.kernel for layer in layers[1:]))
    reads = [each for each in plan.steps if isinstance(each, Read)]
    windows = {(read.offset, len(read.data)): 0 for read in reads}
    windows = {window: index for index, window in enumerate(windows)}
    steps = [
        sequence.step(layout.STEP_READ, windows[each.offset, len(each.data)])
        if isinstance(each, Read)
        else sequence.step(layout.STEP_RUN, each)
        for each in plan.steps
    ]

    buffers_at = 4 * layout.TABLES_HEADER_WORDS
    records_at = buffers_at + 4 * layout.BUFFER_WORDS * len(layers)
    buffers, records = bytearray(), bytearray()
    weights = bytearray().join(read.data for read in reads)
    for node, layer, placement in zip(graph.nodes, layers, plan.placements, strict=True):
        records += _source_records(graph, node)
        entry = {
            layout.BUFFER_RECORD: records_at + len(records),
            layout.BUFFER_RING: placement.ring,
            layout.BUFFER_WEIGHTS: placement.weights,
            layout.BUFFER_SCRATCH: placement.scratch,
        }
        if plan.mapped:
            region = layout.REGION_WEIGHTS << layout.REGION_SHIFT
            entry[layout.BUFFER_WEIGHTS] = region | len(weights)
            weights += layer.padded_weights
        buffers += _pack(node, "I", entry)
        records += _node_record(node, layer, placement, kernels)
    header = {
        layout.TABLES_NODES: len(layers),
        layout.TABLES_SEQUENCE: records_at + len(records),
        layout.TABLES_BUFFERS: buffers_at,
        layout.TABLES_COUNTERS: plan.counters,
    }
    fields = sequence.encode(steps)
    order = struct.pack(f"<{len(fields)}H", *fields)
    data = _pack(graph.nodes[0], "I", header) + buffers + records + order
    return Tables(data, bytes(weights), kernels, list(windows))


def _node_record(node: Node, layer: Layer, placement: Placement, kernels: list[str]) -> bytes:
    planned = {
        layout.NODE_KERNEL: kernels.index(layer.kernel) if layer.kernel else 0,
        layout.NODE_RING_ROWS: placement.ring_rows,
        layout.NODE_PASS_CHANNELS: placement.pass_channels,
    }
    return _pack(node, "H", {**node_fields(node, layer), **planned})


def _source_records(graph: Graph, node: Node) -> bytes:
    spans = node.op.row_spans(graph.source_tensors(node), node.tensor)
    records = (
        {
            layout.SOURCE_NODE: source,
            layout.SOURCE_TAPS: span.taps,
            layout.SOURCE_STRIDE: span.stride,
            layout.SOURCE_DILATION: span.dilation,
            layout.SOURCE_PADDING: span.padding + layout.PADDING_BIAS,
            layout.SOURCE_DIVISOR: span.divisor,
        }
        for source, span in zip(node.sources, spans, strict=True)
    )
    return b"".join(_pack(node, "H", record) for record in records)


def _pack(node: Node, kind: str, fields: dict[int, int]) -> bytes:
    values = [fields.get(index, 0) for index in range(max(fields) + 1)]
    try:
        return struct.pack(f"<{len(values)}{kind}", *values)
    except struct.error:
        raise RowcastError(
            f"Layer {node.name!r} has a size of {max(values):,}, and a bundle's limit on any "
            "dimension, or on the inputs to one output, is 65,535. Make that layer smaller."
        ) from None
