"""Chooses how many of a warp's source rows stay in the arena."""

from __future__ import annotations

import json
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace

from rowcast import layout
from rowcast.bundle import Bundle

from ..codegen.backends import backends_for
from ..ir.program import Program
from ..options import Options
from ..options.declaration import parse_size
from ..passes.rewriting.tailoring import select_outputs
from ..targets.boards import load_board
from .budgeting import make_bundle

_MARGIN_BYTES = 64  # for alignment, and the manifest's longer numbers


def with_upper_rows(build: Callable[[int], Program], height: int, options: Options) -> Program:
    """The rows get what the network's default plan leaves of the budget, or half of the heap.

    A frame that arrives in a buffer is read there, and needs none.
    """
    smallest = build(0)
    if options.source == "buffer" or "min" in (options.ram, options.arena):
        return smallest
    board = load_board(options.board)
    roomy = replace(board, heap_bytes=layout.MAX_BUNDLE_BYTES)
    unlimited = replace(options, ram=None, arena=None)
    whole_network = select_outputs(smallest, options)
    bundle = Bundle(
        make_bundle(whole_network, backends_for(board, options.kernels), roomy, unlimited)
    )
    report = json.loads(bytes(bundle.section(layout.SECTION_REPORT)))
    spares = [
        parse_size(cap, flag) - report[key]
        for cap, flag, key in (
            (options.ram, "--ram", "ram_bytes"),
            (options.arena, "--arena", "arena_bytes"),
        )
        if cap is not None
    ]
    spare = min(spares, default=(board.heap_bytes - report["ram_bytes"]) // 2) - _MARGIN_BYTES
    allowed = _state_bytes(smallest) + spare
    # With every row there is no cache, so the size does not rise all the way.
    if _state_bytes(whole := build(height)) <= allowed:
        return whole
    rows = bisect_right(range(1, height), allowed, key=lambda each: _state_bytes(build(each)))
    return build(rows)


def _state_bytes(program: Program) -> int:
    return int(program.manifest["warp"]["state_bytes"])
