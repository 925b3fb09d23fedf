"""Times on a board what the emulator cannot count: the decoders, and the warp."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...ir.graph import Port
from ...options import Options
from .camera import SIDE, mirror
from .parts import Request, Row
from .stopwatch import Case, time_cases

_OBJECTS = 4
_ANCHORS = [[(10, 14), (23, 27), (37, 58)]]
_LOGIT_SCALE = 0.06


def _head(name: str, stored: NDArray[Any], timed: str, scale: float = 1 / 256) -> Case:
    """A network that takes a picture, and whose output is the frame's bytes in that shape."""
    graph = mirror((2, stored.size // 2, 1), scale, -128 * (scale != _LOGIT_SCALE))
    graph = replace(graph, outputs=(Port("", 1, (1, *stored.shape), "int8"),))
    return Case(name, graph, stored.astype(np.uint8).tobytes(), timed)


def _decoders() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    classes = _head("top_k: 5 of 1,000", rng.integers(0, 256, 1000), "top_k(net)")
    yield classes
    yield classes._replace(name="top_k: 5 of 1,000, with labels", labels=("a class",) * 1000)
    for call in ("raw", "output"):
        yield _head(f"{call}: 1,000 values", rng.integers(0, 256, 1000), f"net.{call}()")
    for side in (12, 40):
        heat = rng.integers(0, 60, (side, side, 3))
        for place in range(0, 3 * _OBJECTS, 3):
            heat[place : place + 2, place : place + 2, 1 + place % 2] = 220
        yield _head(f"centroids: {side}x{side}x3", heat, "centroids(net)")
    # The network proposes three boxes for each object, of which the decoder keeps one.
    grid, listed = rng.integers(60, 90, (12, 12, 3, 8)), rng.integers(0, 30, (756, 8))
    for place in range(0, 3 * _OBJECTS, 3):
        grid[place, place] = (128, 128, 128, 128, 200, 200, 60, 60)
        listed[place : place + 3] = (20 + 20 * place, 128, 40, 40, 230, 200, 0, 0)
    for head in ("yolov3", "yolov5"):
        timed = f"boxes(net, {head!r}, {_ANCHORS})"
        yield _head(
            f"{head}: 12x12 cells, 3 anchors", grid.reshape(12, 12, 24), timed, _LOGIT_SCALE
        )
    yield _head("yolov5: a list of 756", listed, "boxes(net, 'yolov5')")
    yield _head("yolov8: a list of 756", np.delete(listed, 4, 1).T, "boxes(net, 'yolov8')")


def _warps() -> Iterator[Case]:
    graph, frame = mirror((SIDE, SIDE, 1)), np.random.default_rng(0).bytes(160 * 120)
    for angle in (0, 30):
        for source, rows in (("buffer", 0), ("stream", 120), ("stream", 60), ("stream", 0)):
            options = Options(camera="gray:160x120", warp=True, warp_rows=rows, source=source)
            held = "a buffer" if source == "buffer" else f"a stream, {rows} rows in the arena"
            timed = f"net.warp.crop(80, 60, 80, angle={angle}) or net.run({source})"
            yield Case(f"warp at {angle} degrees: {held}", graph, frame, timed, options)


def benchmark_decoders(request: Request) -> Iterator[Row]:
    return time_cases(request, [*_decoders(), *_warps()])
