"""The one benchmark: every part that its arguments allow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ...errors import RowcastError
from ...options import Options
from ...targets.boards import load_board
from . import PARTS
from .board import benchmark_board
from .camera import benchmark_camera
from .decoders import benchmark_decoders
from .host import benchmark_host
from .models import benchmark_layers, benchmark_models
from .ops import benchmark_ops
from .planning import benchmark_planning
from .shapes import benchmark_shapes


def run_benchmark(
    corpus: str | Path | None = None,
    parts: Sequence[str] = (),
    options: Options | None = None,
    only: Sequence[str] = (),
    port: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Any]:
    """Each part's rows, under its name. `only` selects models, shapes and ops by name."""
    settings = options or Options()
    given = {None: True, "CORPUS": corpus, "--port": port}
    for part in parts:
        if part not in PARTS:
            raise RowcastError(f"There is no part called {part!r}. Choose from {', '.join(PARTS)}.")
        if not given[PARTS[part]]:
            raise RowcastError(f"The {part} part needs {PARTS[part]}. Give it one.")
    folder, board = Path(corpus or ""), load_board(settings.board)
    measures: dict[str, Callable[[], list[dict[str, Any]]]] = {
        "models": lambda: benchmark_models(folder, settings, only, progress),
        "layers": lambda: benchmark_layers(folder, settings, only, progress),
        "shapes": lambda: benchmark_shapes(only, progress),
        "ops": lambda: benchmark_ops(settings, only),
        "camera": lambda: benchmark_camera(board, progress),
        "host": lambda: benchmark_host(progress),
        "planning": lambda: benchmark_planning(progress),
        "runtime": lambda: benchmark_board(port, progress),
        "decoders": lambda: benchmark_decoders(port, progress),
    }
    chosen = parts or [part for part, need in PARTS.items() if given[need]]
    return {"board": board.name, **{part: measures[part]() for part in chosen}}
