"""Packs a plan into the tables that the board follows, and puts the weights in reading order."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from rowcast import layout

from ..errors import RowcastError
from ..ir.graph import Graph
from ..ir.layer import Layer, aligned, padded
from ..planning import Call, CodeBlock, Errand, Move, Pair, Part, Plan, Read
from ..planning.plan import WORTH_A_SEEK
from ..planning.workload import MOST_PIECES
from . import sequence
from .state import StateImage, StatePlace
from .structure import StructurePacker, pack_fields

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
    image = StateImage.of(graph, plan.rules.alignment)
    runs = padded(image.runs(), 2)
    packer = StructurePacker(graph, layers, plan, kernels)
    structure = packer.pack(records_at, image, 0)
    runs_at = records_at + len(structure.data) + len(order)
    state_at = aligned(runs_at + len(runs), plan.rules.alignment)
    if image.offsets:  # The records name the state, whose place depends on their size.
        structure = packer.pack(records_at, image, state_at)
    entries = []
    for index, (layer, placement) in enumerate(zip(layers, plan.placements, strict=True)):
        entry = {
            layout.BUFFER_RING: structure.rings_in_state.get(index, placement.ring),
            layout.BUFFER_WEIGHTS: placement.weights,
            layout.BUFFER_SCRATCH: placement.scratch,
        }
        if mapped or layer.is_held:
            position = held[stored[index]] if layer.is_held else weights.position(stored[index])
            entry[layout.BUFFER_WEIGHTS] = layout.REGION_WEIGHTS << layout.REGION_SHIFT | position
        entries.append(entry)
    for index, first_channel, _ in plan.stand_ins:
        entries.append(
            entries[index] | {layout.BUFFER_RING: plan.placements[index].ring + first_channel}
        )
    for entry, start in zip(entries, structure.starts, strict=True):
        entry[layout.BUFFER_RECORD] = start
    buffers = b"".join(pack_fields(graph.nodes[graph.frame], "I", entry) for entry in entries)
    slot = plan.counters // layout.ADDRESS_BYTES - MOST_PIECES if plan.piece_spacing else 0
    header = {
        layout.TABLES_NODES: count,
        layout.TABLES_SEQUENCE: records_at + len(structure.data),
        layout.TABLES_BUFFERS: buffers_at,
        layout.TABLES_COUNTERS: plan.counters,
        layout.TABLES_PIECE_BYTES: plan.piece_spacing,
        layout.TABLES_PIECES: slot,
    }
    data = pack_fields(graph.nodes[graph.frame], "I", header)
    data += resident + buffers + structure.data + order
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
