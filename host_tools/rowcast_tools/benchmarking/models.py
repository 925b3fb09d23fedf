"""RAM and cycles for a folder of models, beside other engines' figures."""

from __future__ import annotations

import csv
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..boards import CORES, load_board
from ..compiler import compile_model
from ..errors import RowcastError
from ..options import Options
from ..profiling import profile_bundle

_ENGINES = {"cmsis_nn_cycles": "CMSIS-NN", "emlearn_cycles": "emlearn-micropython"}


def _rows(path: Path) -> list[dict[str, str]]:
    lines = path.read_text(encoding="utf-8-sig").splitlines() if path.is_file() else []
    return list(csv.DictReader(lines, delimiter="\t"))


def benchmark_models(
    corpus: str | Path,
    options: Options | None = None,
    only: Sequence[str] = (),
    progress: Callable[[int, int], None] | None = None,
) -> dict[str, Any]:
    """`corpus` holds models/, and optionally models/index.tsv and baselines/models.tsv."""
    options, corpus = options or Options(), Path(corpus)
    board = load_board(options.board)
    paths = sorted(path for path in corpus.glob("models/*") if path.suffix != ".tsv")
    paths = [path for path in paths if not only or any(part in path.name for part in only)]
    if not paths:
        raise RowcastError(f"There are no such models in {corpus / 'models'}. Check the folder.")
    arenas = {row["file"]: row["tflm_arena_total"] for row in _rows(corpus / "models/index.tsv")}
    baselines = {
        (row["engine"], row["model"]): int(row["cycles"])
        for row in _rows(corpus / "baselines/models.tsv")
        if row["core"] == CORES[board.core].timings
    }
    models = []
    for done, path in enumerate(paths):
        if progress:
            progress(done, len(paths))
        others = {key: baselines.get((engine, path.stem)) for key, engine in _ENGINES.items()}
        others["tflm_arena_bytes"] = int(arenas.get(path.name) or 0) or None
        models.append({"model": path.stem, **_measure(path, options), **others})
    return {"board": board.name, "models": models}


def _measure(model: Path, options: Options) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        bundle, started = Path(folder, "model.rcb"), time.perf_counter()
        try:
            report = compile_model(model, bundle, options)
        except RowcastError as error:
            return {"error": str(error)}
        seconds = time.perf_counter() - started
        profile = profile_bundle(bundle)
    figures = {key: report[key] for key in ("arena_bytes", "ram_bytes", "bundle_bytes", "macs")}
    return {**figures, "compile_seconds": seconds, "cycles": profile["cycles"]}
