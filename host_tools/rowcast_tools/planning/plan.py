"""What the planner is asked for, and what it decides."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(frozen=True)
class Rules:
    """What a plan must respect, besides its budget. Nodes are named by their graph index."""

    mapped: bool = False
    method: str = "auto"
    buffered: bool = False  # the frame is read from the caller's buffer, and has no ring
    by_rows: frozenset[int] = frozenset()  # outputs that a callback takes, which need no page
    rings_by_layer: bool = False  # bands at the same depth in the graph are equally tall
    band_rows: int = 0  # if set, the height of every band
    ring_rows: Mapping[int, int] = field(default_factory=dict)
    call_cycles: int = 1 << 60  # longer units are split by channels
    piece_bytes: int = 0  # if set, the arena comes in pieces no larger than this


class Segment(NamedTuple):
    """Nodes that run interleaved, row by row. A lone node may make several passes.

    `start` and `stop` are positions along a route.
    """

    start: int
    stop: int
    size: int  # bytes of arena in use while it runs
    cycles: int
    latency: int  # cycles until its last node's first row is whole
    pass_channels: int = 0  # 0 for a single pass
    over: int = -1  # the position of the page that its last node's page overwrites
    lead: int = 0  # how far below that page it starts
    tail: int = 0  # bytes of the last row of its page that the pool borrows until then


class Read(NamedTuple):
    """Fills the arena at `offset` with weights from the file."""

    offset: int
    data: bytes


class Move(NamedTuple):
    """Shifts a page within the arena, between segments."""

    source: int
    target: int
    size: int


class Part(NamedTuple):
    """One kernel call of the unit before it. It skips ahead from the previous call."""

    skipped_channels: int
    channels: int
    skipped_weights: int


class Call(NamedTuple):
    """Calls the node's hook, or hands over the row that the node has just made."""

    node: int
    delivers: bool = False


Step = int | Read | Move | Part | Call  # an int makes that node's next unit


@dataclass(frozen=True)
class Placement:
    """One node's buffers. `weights` is an arena offset only if they are read from a file."""

    ring: int
    ring_rows: int
    weights: int
    scratch: int
    pass_channels: int
    sources: tuple[int, ...]  # where each source's ring lies when this node runs


class Stage(NamedTuple):
    """A segment once it is laid out. An extent is a kind, a node or -1, an offset and a size."""

    segment: Segment
    nodes: list[int]
    extents: list[tuple[str, int, int, int]]


@dataclass(frozen=True)
class Plan:
    rules: Rules
    stages: tuple[Stage, ...]
    placements: tuple[Placement, ...]
    steps: tuple[Step, ...]
    outputs: Mapping[int, int]  # where each output's page lies at the end
    counters: int
    span: int  # the arena's offsets run up to this
    piece_spacing: int  # offsets per piece, or 0
    pieces: tuple[int, ...]  # the size of each piece
    cycles: int
    latency: int  # cycles until the last output's first row
    longest_call: tuple[int, int]  # its cycles and its node

    @property
    def arena_bytes(self) -> int:
        return sum(self.pieces)
