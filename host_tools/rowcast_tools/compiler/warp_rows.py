"""Chooses how many of the frame's upper rows a warp keeps in the arena."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from rowcast import layout

from ..errors import RowcastError
from ..ir.program import Backend, Program
from ..options import Options
from ..options.declaration import parse_size
from ..passes.camera.attaching import attach_camera
from ..passes.rewriting.tailoring import select_outputs
from ..targets.boards import Board
from .candidates import lower
from .forms import Job, rewrite
from .search import choose_plan

_MARGIN_BYTES = 64  # for alignment, and the manifest's longer numbers


def choose_upper_rows(
    program: Program, backends: Sequence[Backend], board: Board, options: Options
) -> int:
    """The rows get what the network's default plan leaves of the budget, or half of the free heap.

    A frame that arrives in a buffer is read there, and needs none.
    """
    is_open = options.warp and options.warp_rows is None and options.source != "buffer"
    if not is_open or "min" in (options.ram, options.arena):
        return 0

    def state_bytes(rows: int) -> int:
        warp = attach_camera(program, options, rows).warp
        return warp.state_bytes if warp else 0

    rowless = select_outputs(attach_camera(program, options), options)
    endless_heap = replace(board, heap_bytes=layout.MAX_BUNDLE_BYTES)
    weights = options.weights or board.weights  # The rows come before any weights that are held.
    job = Job(rowless, endless_heap, replace(options, ram=None, arena=None, weights=weights))
    default, _ = choose_plan(lower(rewrite(job), backends))
    spares = [
        parse_size(cap, flag) - used
        for cap, flag, used in (
            (options.ram, "--ram", default.ram_bytes),
            (options.arena, "--arena", default.plan.arena_bytes),
        )
        if cap is not None
    ]
    spare = min(spares, default=(board.heap_bytes - default.ram_bytes) // 2) - _MARGIN_BYTES
    allowed, height = state_bytes(0) + spare, rowless.graph.frame_shape.height
    # With every row there is no cache, so the size does not rise all the way.
    rows = height
    if state_bytes(height) > allowed:
        rows = bisect_right(range(1, height), allowed, key=state_bytes)
    # Pieces grow unevenly with the rows, so there only a plan shows that they fit.
    while rows and options.pieces is not None:
        with suppress(RowcastError):
            warped = select_outputs(attach_camera(program, options, rows), options)
            choose_plan(lower(rewrite(Job(warped, board, options)), backends))
            break
        rows //= 2
    return rows
