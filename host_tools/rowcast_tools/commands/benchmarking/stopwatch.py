"""Times one expression on a board, for each of a list of networks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from ...bundle.container import open_bundle
from ...device.connection import connect
from ...device.detection import board_at
from ...device.scripts import call
from ...device.verification import bundle_on_board
from ...ir.graph import Graph
from ...ir.program import Program
from ...options import Options
from ..compile import temporary_bundle
from .parts import Request, Row

_CHUNK_BYTES = 768


class Case(NamedTuple):
    name: str
    graph: Graph
    frame: bytes
    timed: str  # an expression, with `net` loaded and the frame already run
    options: Options = Options()
    labels: tuple[str, ...] = ()


def time_cases(request: Request, cases: Iterable[Case]) -> Iterator[Row]:
    """A row for each case, in milliseconds. The board needs the runtime: `rowcast flash`."""
    with connect(request.port) as connection:
        board = board_at(connection)
        for name, graph, frame, timed, options, labels in request.each(cases):
            with (
                temporary_bundle(Program(graph, labels), replace(options, board=board)) as bundle,
                bundle_on_board(connection, open_bundle(bundle)) as path,
            ):
                connection.require("receiver", "answer_timing")
                timing = call("time_answer", path, len(frame), _CHUNK_BYTES, timed)
                printed = connection.feed(timing, frame, _CHUNK_BYTES)
            yield {"case": name, "ms": int(printed.split()[-1]) / 1000}
