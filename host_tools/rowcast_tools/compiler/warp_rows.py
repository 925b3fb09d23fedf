"""Chooses how many of the frame's upper rows a warp keeps in the arena."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace

from rowcast import layout

from ..ir.program import Backend, Program
from ..options.declaration import parse_size
from ..options.planning import PlanningOptions
from ..targets.boards import Board
from .search import Chooser

_MARGIN_BYTES = 64  # for alignment, and the manifest's longer numbers


def with_upper_rows(
    build: Callable[[int], Program],
    backends: Sequence[Backend],
    board: Board,
    options: PlanningOptions,
) -> Program:
    """`build` makes the program whose warp keeps that many rows.

    The rows get what the network's default plan leaves of the budget, or else half of the heap
    that it leaves. A frame that arrives in a buffer is read there, and needs none.
    """

    def state_bytes(program: Program) -> int:
        assert program.warp
        return program.warp.state_bytes

    smallest = build(0)
    if options.source == "buffer" or "min" in (options.ram, options.arena):
        return smallest
    endless_heap = replace(board, heap_bytes=layout.MAX_BUNDLE_BYTES)
    uncapped = replace(options, ram=None, arena=None)
    default = Chooser(smallest, backends, endless_heap, uncapped).choose()
    spares = [
        parse_size(cap, flag) - used
        for cap, flag, used in (
            (options.ram, "--ram", default.ram_bytes),
            (options.arena, "--arena", default.plan.arena_bytes),
        )
        if cap is not None
    ]
    spare = min(spares, default=(board.heap_bytes - default.ram_bytes) // 2) - _MARGIN_BYTES
    allowed, height = state_bytes(smallest) + spare, smallest.graph.nodes[0].tensor.shape.height
    # With every row there is no cache, so the size does not rise all the way.
    if state_bytes(whole := build(height)) <= allowed:
        return whole
    rows = bisect_right(range(1, height), allowed, key=lambda each: state_bytes(build(each)))
    return build(rows)
