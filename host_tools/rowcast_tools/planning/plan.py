"""What the planner is asked for, and what it decides."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from ..targets.costs import REFERENCE, Costs

WORTH_A_SEEK = 512  # shorter weights are stored twice, which costs less than a seek


@dataclass(frozen=True)
class Rules:
    """What a plan must respect, besides its budget. Nodes are named by their graph index."""

    mapped: bool = False  # the weights are used where they lie, and take no room in the arena
    method: str = "auto"
    buffered: bool = False  # the frame is read from the caller's buffer, and has no ring
    by_rows: frozenset[int] = frozenset()  # outputs that a callback takes, which need no page
    rings_by_layer: bool = False  # bands at the same depth in the graph are equally tall
    band_rows: int = 0  # if set, the height of every band
    ring_rows: Mapping[int, int] = field(default_factory=dict)
    call_cycles: int = 1 << 60  # longer units are split by channels
    piece_bytes: int = 0  # if set, the arena comes in pieces no larger than this
    code_bytes: int = 1 << 60  # the most that several layers' routines may take in one block
    costs: Costs = REFERENCE
    alignment: int = 4  # every buffer starts at a multiple of this; the planner asks the layers
    cores: int = 1
    pairs_rows: bool = False  # rows are made two at a time, so that each core can take one
    rereads: bool = False  # a layer may run in strips, each of which reads its weights again


class Segment(NamedTuple):
    """Nodes that run interleaved, row by row. A node on its own may make several passes.

    `start`, `stop` and `overwrites` are positions along a route. The pool is one stretch of the
    arena that all its nodes share, for their scratch and for rows that the next unit uses up.
    """

    start: int
    stop: int
    size: int  # bytes of arena in use while it runs
    cycles: int
    latency: int  # cycles until its last node's first row is whole
    pass_channels: int = 0  # 0 for a single pass
    overwrites: int = -1  # the page that its last node's page is written over, if any
    head_start: int = 0  # how far below that page it starts, so that it never catches up
    borrowed: int = 0  # bytes of its page's last row that the pool uses until that row is made
    strip_rows: int = 0  # if set, it makes all its passes over so many rows, and then the next


class StandIn(NamedTuple):
    """A further node in the tables, which makes one pass of a layer that runs in strips.

    The sequencer counts each node's rows, so every such pass needs a node to count its own.
    """

    node: int
    first_channel: int
    channels: int


class Read(NamedTuple):
    """Fills the arena at `offset` with weights or code from the file."""

    offset: int
    data: bytes
    is_code: bool = False
    is_repeat: bool = False  # an earlier strip has read the same


class CodeBlock(NamedTuple):
    """The routines that the next units call. Unless weights are mapped, a read has brought them."""

    offset: int | None  # in the arena, or None if they are resident in the tables
    data: bytes


class Move(NamedTuple):
    """Shifts a page within the arena, between segments."""

    source: int
    target: int
    size: int


class Part(NamedTuple):
    """One of several kernel calls that make a long unit. It skips on from the call before."""

    skipped_channels: int
    channels: int
    skipped_weights: int


class Call(NamedTuple):
    """Calls the node's hook, or hands over the row that the node has just made."""

    node: int
    delivers: bool = False


class Pair(NamedTuple):
    """The next two calls run at once. They are two units of one node, or two parts of one unit.

    Reads may lie between two parts. The first core makes them before its own call.
    """


class Errand(Enum):
    """The worker prepares the next unit of the node that has just made one, while others run."""

    START = auto()
    WAIT = auto()


# An int makes that node's next unit. Stand-ins are numbered after the graph's nodes.
Step = int | Read | CodeBlock | Move | Part | Call | Pair | Errand


@dataclass(frozen=True)
class Placement:
    """One node's buffers. `weights` is an arena offset only if they are read from a file."""

    ring: int
    ring_rows: int
    weights: int
    scratch: int
    pass_channels: int
    sources: tuple[int, ...]  # where each source's ring lies when this node runs
    routine: int = 0  # where its routine starts in the code block


class Extent(NamedTuple):
    """A stretch of the arena, for `rowcast inspect` to draw."""

    kind: str
    node: int  # -1 if it belongs to no one node
    offset: int
    size: int


class PlacedSegment(NamedTuple):
    """A segment whose buffers have their offsets."""

    segment: Segment
    nodes: list[int]
    extents: list[Extent]


class LongestCall(NamedTuple):
    cycles: int
    layer: int


@dataclass(frozen=True)
class Plan:
    rules: Rules
    segments: tuple[PlacedSegment, ...]
    placements: tuple[Placement, ...]
    steps: tuple[Step, ...]
    outputs: Mapping[int, int]  # where each output's page lies at the end
    counters: int  # the offset of the nodes' row counters
    span: int  # the arena's offsets run up to this
    piece_spacing: int  # each piece answers for this many offsets; 0 if the arena is whole
    pieces: tuple[int, ...]  # the size of each piece
    cycles: int
    latency: int  # cycles until the last output's first row
    longest_call: LongestCall
    stand_ins: tuple[StandIn, ...] = ()

    @property
    def arena_bytes(self) -> int:
        return sum(self.pieces)

    @cached_property
    def code_blocks(self) -> list[CodeBlock]:
        return [step for step in self.steps if isinstance(step, CodeBlock)]

    @property
    def resident_code(self) -> bool:
        return any(block.offset is None for block in self.code_blocks)

    @property
    def largest_code_block(self) -> int:
        return max((len(block.data) for block in self.code_blocks), default=0)
