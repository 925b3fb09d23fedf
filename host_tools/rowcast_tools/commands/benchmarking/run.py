"""Runs the parts of the benchmark that were asked for, or all that the arguments allow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, cast

from ...errors import RowcastError
from ...options import Options
from ..boards import load_board
from .camera import benchmark_camera
from .decoders import benchmark_decoders
from .host import benchmark_host
from .jpeg import benchmark_jpeg
from .models import benchmark_layers, benchmark_models
from .ops import benchmark_ops
from .parts import PARTS, Request, Row
from .planning import benchmark_planning
from .recurrent import benchmark_recurrent
from .runtime import benchmark_runtime
from .shapes import benchmark_shapes
from .sound import benchmark_sound
from .state import benchmark_state

_MEASURES = {
    "models": benchmark_models,
    "layers": benchmark_layers,
    "shapes": benchmark_shapes,
    "ops": benchmark_ops,
    "recurrent": benchmark_recurrent,
    "state": benchmark_state,
    "camera": benchmark_camera,
    "jpeg": benchmark_jpeg,
    "sound": benchmark_sound,
    "host": benchmark_host,
    "planning": benchmark_planning,
    "runtime": benchmark_runtime,
    "decoders": benchmark_decoders,
}


class Benchmark(TypedDict, total=False):
    board: str
    models: list[Row]
    layers: list[Row]
    shapes: list[Row]
    ops: list[Row]
    recurrent: list[Row]
    state: list[Row]
    camera: list[Row]
    jpeg: list[Row]
    sound: list[Row]
    host: list[Row]
    planning: list[Row]
    runtime: list[Row]
    decoders: list[Row]


def run_benchmark(
    corpus: str | Path | None = None,
    parts: Sequence[str] = (),
    options: Options | None = None,
    only: Sequence[str] = (),
    port: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Benchmark:
    """Each part's rows, under its name. `only` selects models, shapes and ops by name."""
    options = options or Options()
    given = {None: True, "CORPUS": corpus, "--port": port}
    for part in parts:
        if part not in PARTS:
            raise RowcastError(f"There is no part called {part!r}. Choose from {', '.join(PARTS)}.")
        if not given[PARTS[part]]:
            raise RowcastError(f"The {part} part needs {PARTS[part]}. Give it one.")
    board = load_board(options.board)
    request = Request(Path(corpus or ""), replace(options, board=board), only, port, progress)
    chosen = parts or [part for part, need in PARTS.items() if given[need]]
    rows = {part: list(_MEASURES[part](request)) for part in chosen}
    return cast(Benchmark, {"board": board.name, **rows})
