"""RAM and cycles for a folder of models, beside other engines' figures."""

from __future__ import annotations

import csv
import re
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ...compiler.pipeline import compile_model
from ...errors import RowcastError
from ...options import Options
from ...targets.boards import CORES, load_board
from ..profile import profile_bundle

Progress = Callable[[int, int], None]
_ENGINES = {"cmsis_nn_cycles": "CMSIS-NN", "emlearn_cycles": "emlearn-micropython"}
# How our layers' labels begin, for each op of the baselines that does any work.
_LABELS = {
    "CONV_2D": "conv",
    "FULLY_CONNECTED": "conv",
    "DEPTHWISE_CONV_2D": "conv|depthwise",
    "ADD": "add",
    "AVERAGE_POOL_2D": "average",
    "MAX_POOL_2D": "max",
    "SOFTMAX": "softmax",
}


def _rows(path: Path) -> list[dict[str, str]]:
    lines = path.read_text(encoding="utf-8-sig").splitlines() if path.is_file() else []
    return list(csv.DictReader(lines, delimiter="\t"))


def _baselines(corpus: Path, name: str, options: Options) -> list[dict[str, str]]:
    timings = CORES[load_board(options.board).core].timings
    return [row for row in _rows(corpus / "baselines" / name) if row["core"] == timings]


def _measured(
    corpus: Path, options: Options, only: Sequence[str], progress: Progress
) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each model with its report and its profile, or else with the error that refuses it."""
    paths = sorted(path for path in corpus.glob("models/*") if path.suffix != ".tsv")
    paths = [path for path in paths if not only or any(part in path.name for part in only)]
    if not paths:
        raise RowcastError(f"There are no such models in {corpus / 'models'}. Check the folder.")
    for done, path in enumerate(paths):
        progress(done, len(paths))
        with tempfile.TemporaryDirectory() as folder:
            bundle, started = Path(folder, "model.rcb"), time.process_time()
            try:
                report = compile_model(path, bundle, options)
            except RowcastError as error:
                yield path, {"error": str(error)}
                continue
            report["compile_seconds"] = time.process_time() - started
            yield path, report | profile_bundle(bundle)


def benchmark_models(
    corpus: Path, options: Options, only: Sequence[str], progress: Progress
) -> list[dict[str, Any]]:
    """`corpus` holds models/, and optionally models/index.tsv and baselines/models.tsv."""
    arenas = {row["file"]: row["tflm_arena_total"] for row in _rows(corpus / "models/index.tsv")}
    baselines = {
        (row["engine"], row["model"]): int(row["cycles"])
        for row in _baselines(corpus, "models.tsv", options)
    }
    rows = []
    for path, found in _measured(corpus, options, only, progress):
        if "error" in found:
            rows.append({"model": path.stem, **found})
            continue
        others = {key: baselines.get((engine, path.stem)) for key, engine in _ENGINES.items()}
        cmsis_nn = others["cmsis_nn_cycles"]
        rows.append(
            {
                "model": path.stem,
                **{key: found[key] for key in ("macs", "bundle_bytes", "arena_bytes", "ram_bytes")},
                "tflm_arena_bytes": int(arenas.get(path.name) or 0) or None,
                "cycles": found["cycles"],
                **others,
                "speedup": cmsis_nn and cmsis_nn / found["cycles"],
                "compile_seconds": found["compile_seconds"],
            }
        )
    return rows


def benchmark_layers(
    corpus: Path, options: Options, only: Sequence[str], progress: Progress
) -> list[dict[str, Any]]:
    """For each model and op in baselines/cmsis_nn_layers.tsv, the range of speed-ups."""
    baselines = defaultdict(list)
    for row in _baselines(corpus, "cmsis_nn_layers.tsv", options):
        if row["op"] in _LABELS and (not only or any(part in row["model"] for part in only)):
            baselines[row["model"]].append(row)
    speedups: dict[tuple[str, str], list[float]] = defaultdict(list)
    for path, found in _measured(corpus, options, [*baselines], progress) if baselines else ():
        seen = Counter[tuple[str, int, int]]()
        for row in baselines[path.stem] if "error" not in found else ():
            # The planner may reorder branches, so a layer is known by its kind, size and work.
            key = (_LABELS[row["op"]], int(row["output"].split("x")[-1]), int(row["MACs"]))
            alike = [
                layer["cycles"]
                for layer in found["layers"]
                if re.match(key[0], layer["op"]) and (layer["shape"][-1], layer["macs"]) == key[1:]
            ]
            if seen[key] < len(alike):
                speedups[path.stem, row["op"]].append(int(row["cycles"]) / alike[seen[key]])
            seen[key] += 1
    return [
        {
            "model": model,
            "op": op,
            "layers": len(each),
            "least_speedup": min(each),
            "most_speedup": max(each),
        }
        for (model, op), each in speedups.items()
    ]
