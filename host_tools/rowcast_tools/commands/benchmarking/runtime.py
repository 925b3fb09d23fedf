"""Times the board's API on a board, for small and large networks and outputs."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.resources import files

import numpy as np

from ...frontend.tflite import import_tflite
from ...options import Options
from .camera import mirror
from .parts import Request, Row
from .stopwatch import Case, time_cases

_STEPPED = "net.start(buffer) or any(net.step(%d) for _ in range(1 << 20))"


def _cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    graph = import_tflite((files("rowcast_tools") / "data/finder.tflite").read_bytes()).graph
    for width, height in ((64, 48), (200, 152)):
        size, frame = f"{width}x{height}", rng.bytes(width * height)
        calls = {
            "load": "rowcast.load(path, net.arena).close()",
            "run, a buffer": "net.run(buffer)",
            "run, a stream": "net.run(stream)",
            "step(10) to the end": _STEPPED % 10,
            "step(0) to the end": _STEPPED % 0,
        }
        for name, timed in calls.items():
            yield Case(f"{name}: {size}", graph, frame, timed, Options(input_size=size))
    for count in (10, 1000, 10_000):
        graph, frame = mirror((2, count // 2, 1)), rng.bytes(count)
        for method in ("top", "raw", "output"):
            yield Case(f"{method}: {count:,} values", graph, frame, f"net.{method}()")


def benchmark_runtime(request: Request) -> Iterator[Row]:
    return time_cases(request, _cases())
