"""Packs a plan into the tables that the board follows, and puts the weights in reading order."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from rowcast import layout

from ..errors import RowcastError
from ..ir.graph import Graph, Node
from ..ir.layer import Layer, aligned, padded
from ..planning import Call, CodeBlock, Errand, Move, Pair, Part, Placement, Plan, Read
from ..planning.plan import WORTH_A_SEEK
from ..planning.workload import MOST_PIECES
from . import sequence
from .state import StateImage, StatePlace

_CODE_AT = 4 * layout.TABLES_HEADER_WORDS  # where resident code lies in the tables


@dataclass(frozen=True)
class Tables:
    data: bytes
    weights: bytes
    kernels: list[str]  # the viper ones
    # The arena offset and size of each target of a file read. A size of 0 seeks in the weights.
    weight_buffers: list[tuple[int, int]]
    hooks: list[Call]
    outputs: dict[int, int]  # each output page's final offset
    frame_rows: list[tuple[int, int]]  # where a stream's rows go; none if it needs a buffer
    piecing: tuple[int, int]  # the pieces' spacing, and the first one's address slot
    held_bytes: int = 0  # the start of `weights`, which stays in RAM while the rest is read
    cores: int = 1
    state: StatePlace | None = None
    stand_ins: tuple[int, ...] = ()  # the layer of each node that follows the graph's own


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


class _Weights:
    """Tiles of one layer have the same weights, which are stored once."""

    def __init__(self, least_shared: int) -> None:
        self.data = bytearray()
        self._least_shared = least_shared
        self._stored: dict[bytes, int] = {}

    def shares(self, weights: bytes) -> bool:
        return weights in self._stored and len(weights) >= self._least_shared

    def position(self, weights: bytes, expected: int = -1, may_share: bool = True) -> int:
        if expected >= 0 and self.data.startswith(weights, expected):
            return expected
        if not (may_share and self.shares(weights)):
            self._stored[weights] = len(self.data)
            self.data += weights
        return self._stored[weights]

    def find(self, weights: bytes, expected: int) -> int:
        """Where some weights lie that have been stored before, however short they are."""
        return expected if self.data.startswith(weights, expected) else self.data.find(weights)


def pack_tables(graph: Graph, layers: Sequence[Layer], plan: Plan) -> Tables:
    kernels = list(
        dict.fromkeys(layer.kernel for layer in layers if layer.kernel and not layer.code)
    )
    mapped = plan.rules.mapped
    weights = _Weights(0 if mapped else WORTH_A_SEEK)
    stored = [padded(layer.weights, plan.rules.alignment) for layer in layers]
    held_weights = dict.fromkeys(stored[n] for n, layer in enumerate(layers) if layer.is_held)
    held = {data: weights.position(data) for data in held_weights}
    held_bytes = len(weights.data)
    hooks = [Call(n) for n, x in enumerate(layers) if x.hook]
    hooks += [Call(node, delivers=True) for node in sorted(plan.rules.by_rows)]
    weight_buffers: dict[tuple[int, int], int] = {}
    resident = b"".join(block.data for block in plan.code_blocks if block.offset is None)
    steps = list(_steps(plan, weights, weight_buffers, hooks))
    count = len(layers) + len(plan.stand_ins)
    if count >> layout.STEP_SHIFT or len(weight_buffers) >> layout.STEP_SHIFT - layout.ACTION_SHIFT:
        raise RowcastError(
            "The plan has more than 16,383 layers or 4,095 weight buffers. "
            "Use --weights mapped, a larger budget or a smaller model."
        )

    buffers_at = _CODE_AT + len(resident)
    records_at = buffers_at + 4 * layout.BUFFER_WORDS * count
    fields = sequence.encode(steps)
    order = struct.pack(f"<{len(fields)}H", *fields)
    nodes = list(zip(graph.nodes, layers, plan.placements, strict=True))
    in_strips = {each.node for each in plan.stand_ins}
    own_records = [
        _node_record(*each, kernels, plan.rules.cores, index in in_strips)
        for index, each in enumerate(nodes)
    ]
    # A stand-in shares its layer's record, unless its pass is narrower than the others.
    narrow_records = {}
    for index, _, channels in plan.stand_ins:
        node, layer, placement = nodes[index]
        if channels < placement.pass_channels:
            narrow = replace(placement, pass_channels=channels)
            narrow_records[index] = _node_record(node, layer, narrow, kernels, 1, True)
    image = StateImage.of(graph, plan.rules.alignment)
    runs = padded(image.runs(), 2)
    sources = sum(len(node.sources) for node in graph.nodes) + len(narrow_records)
    runs_at = records_at + sum(map(len, [*own_records, *narrow_records.values()])) + len(order)
    runs_at += 2 * (layout.SOURCE_FIELDS * sources + layout.STATE_FIELDS * len(image.offsets))
    state_at = aligned(runs_at + len(runs), plan.rules.alignment)
    rings = {
        index: layout.REGION_TABLES << layout.REGION_SHIFT | state_at + offset
        for index, offset in image.offsets.items()
        if graph.nodes[index].op.lies_in_state
    }
    entries, records = [], bytearray()
    for index, ((node, layer, placement), data) in enumerate(zip(nodes, stored, strict=True)):
        before = _source_records(graph, node, placement, rings)
        if index in image.offsets:
            record_at = records_at + len(records) + 2 * layout.STATE_FIELDS + len(before)
            records += struct.pack("<I", state_at + image.offsets[index] - record_at)
        records += before
        entry = {
            layout.BUFFER_RECORD: records_at + len(records),
            layout.BUFFER_RING: rings.get(index, placement.ring),
            layout.BUFFER_WEIGHTS: placement.weights,
            layout.BUFFER_SCRATCH: placement.scratch,
        }
        if mapped or layer.is_held:
            position = held[data] if layer.is_held else weights.position(data)
            entry[layout.BUFFER_WEIGHTS] = layout.REGION_WEIGHTS << layout.REGION_SHIFT | position
        entries.append(entry)
        records += own_records[index]
    for index, first_channel, channels in plan.stand_ins:
        node, _, placement = nodes[index]
        entry = entries[index] | {layout.BUFFER_RING: placement.ring + first_channel}
        if channels < placement.pass_channels:
            records += _source_records(graph, node, placement, rings)
            entry[layout.BUFFER_RECORD] = records_at + len(records)
            records += narrow_records[index]
        entries.append(entry)
    buffers = b"".join(_pack(graph.nodes[graph.frame], "I", entry) for entry in entries)
    slot = plan.counters // layout.ADDRESS_BYTES - MOST_PIECES if plan.piece_spacing else 0
    header = {
        layout.TABLES_NODES: count,
        layout.TABLES_SEQUENCE: records_at + len(records),
        layout.TABLES_BUFFERS: buffers_at,
        layout.TABLES_COUNTERS: plan.counters,
        layout.TABLES_PIECE_BYTES: plan.piece_spacing,
        layout.TABLES_PIECES: slot,
    }
    data = _pack(graph.nodes[graph.frame], "I", header) + resident + buffers + records + order
    frame_rows = [] if plan.rules.buffered else ring_rows(graph, plan, graph.frame)
    return Tables(
        data + runs,
        bytes(weights.data),
        kernels,
        list(weight_buffers),
        hooks,
        dict(plan.outputs),
        frame_rows,
        (plan.piece_spacing, slot),
        held_bytes,
        plan.rules.cores,
        StatePlace(runs_at, state_at, state_at + len(image.data)) if image.offsets else None,
        tuple(each.node for each in plan.stand_ins),
    )


def ring_rows(graph: Graph, plan: Plan, node: int) -> list[tuple[int, int]]:
    """The offset and size of each row of a node's ring."""
    size, placement = graph.nodes[node].tensor.shape.row_bytes, plan.placements[node]
    return [(placement.ring + slot * size, size) for slot in range(placement.ring_rows)]


def _steps(
    plan: Plan, weights: _Weights, weight_buffers: dict[tuple[int, int], int], hooks: list[Call]
) -> Iterator[tuple[int, ...]]:
    def read(offset: int, size: int) -> tuple[int, ...]:
        return sequence.act(
            layout.ACTION_READ, weight_buffers.setdefault((offset, size), len(weight_buffers))
        )

    position = -1
    unit: tuple[int, ...] = ()
    start = size = 0  # a read that may yet grow
    for step, following in pairwise((*plan.steps, None)):
        wanted = -1
        if isinstance(step, Read) and step.is_repeat:
            wanted = weights.find(step.data, position)
        elif isinstance(step, Read):
            # Code is shared only along with the weights after it, which need a seek anyway.
            seeks = isinstance(following, Read) and weights.shares(following.data)
            wanted = weights.position(step.data, position, seeks or not step.is_code)
        joins = isinstance(step, Read) and (step.offset, wanted) == (start + size, position)
        if size and (plan.piece_spacing or not joins):
            yield read(start, size)
            size = 0
        match step:
            case int() if isinstance(following, Part):
                # The sequencer looks just past a unit for its first part, so no loop may end there.
                unit = (sequence.step(layout.STEP_RUN, step),)
            case int():
                yield (sequence.step(layout.STEP_RUN, step),)
            case Read(offset, data):
                if wanted != position:
                    yield read(wanted, 0)
                start, size = start if size else offset, size + len(data)
                position = wanted + len(data)
            case CodeBlock(target, data):
                if target is None:
                    source = target = layout.REGION_TABLES << layout.REGION_SHIFT | _CODE_AT
                elif plan.rules.mapped:
                    source = layout.REGION_WEIGHTS << layout.REGION_SHIFT | weights.position(data)
                else:
                    source = target
                yield sequence.long_step(layout.LONG_CODE, source, target, len(data))
            case Move(source, target, length) if target < source:
                yield sequence.long_step(layout.LONG_MOVE_DOWN, source, target, length)
            case Move(source, target, length):
                last = length - 4
                yield sequence.long_step(layout.LONG_MOVE_UP, source + last, target + last, length)
            case Part():
                yield unit + sequence.long_step(layout.LONG_PART, *step)
                unit = ()
            case Pair():
                yield (sequence.step(layout.STEP_ACT, layout.ACTION_PAIR),)
            case Errand.START:
                yield (sequence.step(layout.STEP_ACT, layout.ACTION_ERRAND),)
            case Errand.WAIT:
                yield (sequence.step(layout.STEP_ACT, layout.ACTION_WAIT),)
            case Call():
                number = 1 + bool(plan.piece_spacing) + hooks.index(step)
                yield sequence.act(layout.ACTION_END, number)


def _node_record(
    node: Node, layer: Layer, placement: Placement, kernels: list[str], cores: int, in_strips: bool
) -> bytes:
    planned = {
        layout.NODE_KERNEL: kernels.index(layer.kernel)
        if layer.kernel in kernels
        else placement.routine // 4,
        layout.NODE_RING_ROWS: placement.ring_rows,
        layout.NODE_PASS_CHANNELS: placement.pass_channels,
    }
    if in_strips:  # The sequencer must never see a pass end, or it would start the next itself.
        planned[layout.NODE_ROWS] = 0
    if cores > 1 and (not layer.carries_scratch or node.op.bursts(node.tensor)):
        planned[layout.NODE_SECOND_SCRATCH] = _second_scratch(layer, placement)
    return _pack(node, "H", {**node_fields(node, layer), **planned})


def _second_scratch(layer: Layer, placement: Placement) -> int:
    """The words from a scratch to the second core's, or to an errand's record, just after it."""
    return 0 if layer.only_reads_scratch else layer.scratch(placement.pass_channels) // 4


def _source_records(
    graph: Graph, node: Node, placement: Placement, in_state: Mapping[int, int]
) -> bytes:
    spans = graph.row_spans(node)
    records = (
        {
            layout.SOURCE_NODE: source,
            layout.SOURCE_TAPS: span.taps,
            layout.SOURCE_STRIDE: span.stride,
            layout.SOURCE_DILATION: span.dilation,
            layout.SOURCE_PADDING: span.padding + layout.PADDING_BIAS,
            layout.SOURCE_DIVISOR: span.divisor,
            layout.SOURCE_ROWS: graph.nodes[source].tensor.shape.height,
            **dict(enumerate(sequence.halves(in_state.get(source, ring)), layout.SOURCE_RING)),
        }
        for source, span, ring in zip(node.sources, spans, placement.sources, strict=True)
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
