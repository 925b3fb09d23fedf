"""Turns the planning options into a budget and into the planner's rules."""

from __future__ import annotations

import re
from typing import NamedTuple

from rowcast import layout

from ..bundle.nibbles import has_four_bits
from ..errors import RowcastError
from ..ir.graph import Graph
from ..ir.program import Program
from ..options.declaration import parse_size
from ..options.planning import PlanningOptions
from ..passes.rewriting.tailoring import find_layer
from ..planning import Plan, Rules
from ..targets.boards import Board
from ..targets.costs import costs_of

UNLIMITED = 1 << layout.REGION_SHIFT
_DEFAULT_TOLERANCE = 0.05
_LIGHT_TOLERANCE = 0.08  # A frame takes a few milliseconds, so time matters less than RAM.
_LIGHT_MACS = 1_000_000
_PSRAM_TOLERANCE = 0.01  # There is RAM to spare.
_EAGER_TOLERANCE = 0.02  # The user has asked for two cores, or the network never stops listening.
_DEFAULT_RAM_PRICE = 0.125
_BUDGET_TOLERANCE = 0.002  # the user offers this RAM, so even a small gain in speed may use it
CALLER_BYTES = 8192  # left for the user's own program
_ESTIMATE_MARGIN = 0.45  # some layers take twice their estimate
_LEAST_PIECE = 1024
_SHORT_WINDOW = 4  # a ring of this many rows is cheap, however short the frame


class Budget(NamedTuple):
    """Caps on all the heap and on the arena alone, and what to make least within them."""

    ram: int
    arena: int
    priority: str
    tolerance: float = 0  # the share of its speed that a plan may give up to be smaller
    block: int = UNLIMITED  # caps the arena and any weights in RAM, which may share one block
    ram_price: float = 0  # the share of the cycles that resident code must save, per share of RAM

    def cost(self, plan: Plan) -> int:
        return plan.latency if self.priority == "latency" else plan.cycles


def budgets_of(program: Program, board: Board, options: PlanningOptions) -> list[Budget]:
    """The budgets to try in turn. By default the first leaves room for the caller and a frame."""

    def cap(value: int | str | None, flag: str) -> int:
        return UNLIMITED if value is None or value == "min" else parse_size(value, flag)

    block = UNLIMITED if options.pieces else board.largest_block_bytes or UNLIMITED
    if options.ram is None and options.arena is None:
        tolerance = _PSRAM_TOLERANCE if board.psram_bytes else _DEFAULT_TOLERANCE
        if cores_of(board, options) > 1 or "microphone" in (program.frames or ()):
            tolerance = _EAGER_TOLERANCE
        price = _DEFAULT_RAM_PRICE * (tolerance == _DEFAULT_TOLERANCE)
        if tolerance == _DEFAULT_TOLERANCE and program.graph.macs < _LIGHT_MACS:
            tolerance = _LIGHT_TOLERANCE
        frame = program.graph.frame_shape.size * (options.source == "buffer")
        beside = block if block == UNLIMITED else board.block_beside(frame)
        roomy = board.heap_bytes - frame - CALLER_BYTES
        return [
            Budget(ram, each, options.priority, tolerance, each, price)
            for ram, each in ((roomy, beside), (board.heap_bytes, block))
        ]
    priority = "ram" if "min" in (options.ram, options.arena) else options.priority
    ram, arena = cap(options.ram, "--ram"), min(cap(options.arena, "--arena"), UNLIMITED)
    # A budget that the board's largest block cannot meet is still the user's to choose.
    blocks = dict.fromkeys((block, UNLIMITED))
    return [Budget(ram, min(arena, each), priority, _BUDGET_TOLERANCE, each) for each in blocks]


def most_code_bytes(board: Board) -> int:
    """The code buffer grows in steps and frees none, and Wi-Fi may need the same RAM."""
    return board.executable_bytes // 4 or UNLIMITED


def rules_of(program: Program, graph: Graph, board: Board, options: PlanningOptions) -> Rules:
    """`graph` is the program's, in the form that is to be planned."""
    if program.slides and options.method == "page":
        raise RowcastError("An endless source runs in bands. Leave --method out.")
    pieces = 0 if options.pieces is None else parse_size(options.pieces, "--pieces")
    if options.pieces is not None and pieces < _LEAST_PIECE:
        raise RowcastError(f"--pieces is the size of a piece. Give at least {_LEAST_PIECE} bytes.")
    milliseconds = _count(options.call_ms, "--call-ms", "a whole number of milliseconds")
    cores, band_rows = cores_of(board, options), 0
    for ring in options.rings:
        if not str(ring).rpartition("=")[0] and ring not in ("node", "layer"):
            band_rows = _count(ring, "--rings", "node, layer, ROWS or NAME=ROWS")
    return Rules(
        mapped=(options.weights or board.weights) == "mapped",
        method="band" if program.slides else options.method,
        buffered=any(node.op.reads_anywhere for node in graph.nodes)
        or (options.source == "buffer" and not _reads_in_order(graph)),
        by_rows=frozenset(graph.outputs[index].node for index in program.by_rows),
        rings_by_layer="layer" in options.rings,
        band_rows=band_rows,
        ring_rows=ring_rows_of(graph, options),
        call_cycles=int(1000 * board.clock_mhz * milliseconds * _ESTIMATE_MARGIN),
        piece_bytes=pieces,
        code_bytes=most_code_bytes(board),
        costs=costs_of(board).with_widening() if has_four_bits(graph) else costs_of(board),
        cores=cores,
        # Pairs need taller rings, and would hold a signal's row back until the next one came.
        pairs_rows=cores > 1 and not (program.slides or set(options.rings) - {"node", "layer"}),
    )


def cores_of(board: Board, options: PlanningOptions) -> int:
    if str(options.cores) not in ("1", "2"):
        raise RowcastError(f"--cores cannot be {options.cores}. Give 1 or 2.")
    if int(options.cores) > max(board.cores, 1):
        raise RowcastError(
            f"--cores 2 needs an RP2040 or RP2350, and {board.name} offers one core. Leave it "
            "out, or put `cores = 2` in the profile of such a board."
        )
    return int(options.cores)


def ring_rows_of(graph: Graph, options: PlanningOptions) -> dict[int, int]:
    """The nodes that --rings names, and the height that it gives each one's ring."""
    return {
        find_layer(graph, name, "--rings"): _count(rows, "--rings", "NAME=ROWS")
        for name, _, rows in (str(ring).rpartition("=") for ring in options.rings)
        if name
    }


def _count(text: int | str, flag: str, form: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", str(text)):
        raise RowcastError(f"{flag} cannot be {text}. Give {form}, counting from 1.")
    return int(text)


def _reads_in_order(graph: Graph) -> bool:
    """False if the frame's ring would have to be most of the frame."""
    tallest = max(
        span.extent
        for node in graph.nodes
        if graph.frame in node.sources
        for source, span in zip(node.sources, graph.row_spans(node), strict=True)
        if source == graph.frame
    )
    return tallest <= max(_SHORT_WINDOW, graph.frame_shape.height // 2)
