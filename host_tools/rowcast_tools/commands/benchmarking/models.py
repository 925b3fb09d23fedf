"""RAM and cycles for a folder of models, beside other engines' figures."""

from __future__ import annotations

import csv
import re
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...errors import RowcastError
from ...ir.report import Report
from ...targets.boards import load_board
from ...targets.cores import CORES
from ..compile import compile_model
from ..profile import Profile, profile_bundle
from .parts import Request, Row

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


def _baselines(request: Request, name: str) -> list[dict[str, str]]:
    timings = CORES[load_board(request.options.board).core].timings
    return [row for row in _rows(request.corpus / "baselines" / name) if row["core"] == timings]


class _Measured(NamedTuple):
    report: Report
    profile: Profile
    compile_seconds: float


def _measured(request: Request) -> Iterator[tuple[Path, _Measured | RowcastError]]:
    """Each model with its figures, or else with the error that refuses it."""
    models = request.corpus / "models"
    paths = [
        path for path in models.glob("*") if path.suffix != ".tsv" and request.wants(path.name)
    ]
    if not paths:
        raise RowcastError(f"There are no such models in {models}. Check the folder.")
    for path in request.each(sorted(paths)):
        with tempfile.TemporaryDirectory() as folder:
            bundle, started = Path(folder, "model.rcb"), time.process_time()
            try:
                report = compile_model(path, bundle, request.options)
            except RowcastError as error:
                yield path, error
                continue
            seconds = time.process_time() - started
            yield path, _Measured(report, profile_bundle(bundle, worst_case=False), seconds)


def benchmark_models(request: Request) -> Iterator[Row]:
    """The corpus holds models/, and optionally models/index.tsv and baselines/models.tsv."""
    index = _rows(request.corpus / "models/index.tsv")
    arenas = {row["file"]: row["tflm_arena_total"] for row in index}
    baselines = {
        (row["engine"], row["model"]): int(row["cycles"])
        for row in _baselines(request, "models.tsv")
    }
    for path, found in _measured(request):
        if isinstance(found, RowcastError):
            yield {"model": path.stem, "error": str(found)}
            continue
        others = {key: baselines.get((engine, path.stem)) for key, engine in _ENGINES.items()}
        cmsis_nn, cycles = others["cmsis_nn_cycles"], found.profile["cycles"]
        yield {
            "model": path.stem,
            **{
                key: found.report[key]
                for key in ("macs", "bundle_bytes", "arena_bytes", "ram_bytes")
            },
            "tflm_arena_bytes": int(arenas.get(path.name) or 0) or None,
            "cycles": cycles,
            **others,
            "speedup": cmsis_nn and cmsis_nn / cycles,
            "compile_seconds": found.compile_seconds,
        }


def benchmark_layers(request: Request) -> Iterator[Row]:
    """For each model and op in baselines/cmsis_nn_layers.tsv, the range of speed-ups."""
    baselines = defaultdict(list)
    for row in _baselines(request, "cmsis_nn_layers.tsv"):
        if row["op"] in _LABELS and request.wants(row["model"]):
            baselines[row["model"]].append(row)
    speedups: dict[tuple[str, str], list[float]] = defaultdict(list)
    for path, found in _measured(request._replace(only=[*baselines])) if baselines else ():
        if isinstance(found, RowcastError):
            continue
        seen = Counter[tuple[str, int, int]]()
        for row in baselines[path.stem]:
            # The planner may reorder branches, so a layer is known by its kind, size and work.
            key = (_LABELS[row["op"]], int(row["output"].split("x")[-1]), int(row["MACs"]))
            alike = [
                layer["cycles"]
                for layer in found.profile["layers"]
                if re.match(key[0], layer["op"]) and (layer["shape"][-1], layer["macs"]) == key[1:]
            ]
            if seen[key] < len(alike):
                speedups[path.stem, row["op"]].append(int(row["cycles"]) / alike[seen[key]])
            seen[key] += 1
    for (model, op), each in speedups.items():
        extremes = {"least_speedup": min(each), "most_speedup": max(each)}
        yield {"model": model, "op": op, "layers": len(each), **extremes}
