"""Times one expression on a board, for each of a list of networks."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ...bundle.container import open_bundle
from ...compiler.pipeline import compile_program
from ...device.connection import connect
from ...device.detection import board_at
from ...device.scripts import call
from ...device.verification import bundle_on_board
from ...ir.graph import Graph
from ...ir.program import Program
from ...options import Options

_CHUNK_BYTES = 768


class Case(NamedTuple):
    name: str
    graph: Graph
    frame: bytes
    timed: str  # an expression, with `net` loaded and the frame already run
    options: Options = Options()
    labels: tuple[str, ...] = ()


def time_cases(
    port: str | None, cases: Sequence[Case], progress: Callable[[int, int], None]
) -> list[dict[str, Any]]:
    """A row for each case, in milliseconds. The board needs the runtime: `rowcast flash`."""
    rows = []
    with connect(port) as connection, tempfile.TemporaryDirectory() as folder:
        board, bundle = board_at(connection), Path(folder, "benchmark.rcb")
        for name, graph, frame, timed, options, labels in cases:
            program = Program(graph, labels)
            bundle.write_bytes(compile_program(program, replace(options, board=board)))
            with bundle_on_board(connection, open_bundle(bundle)) as path:
                connection.require("receiver", "answer_timing")
                timing = call("time_answer", path, len(frame), _CHUNK_BYTES, timed)
                printed = connection.feed(timing, frame, _CHUNK_BYTES)
            rows.append({"case": name, "ms": int(printed.split()[-1]) / 1000})
            progress(len(rows), len(cases))
    return rows
